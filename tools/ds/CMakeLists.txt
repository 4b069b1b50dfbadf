add_subdirectory(report)
ds_add_library(DSTerminal CONTROL IN terminal USES DSLaunch)
target_link_libraries(DSTerminal PRIVATE DSMpiCalls)

add_executable(ds)
ds_add_sources(ds)
target_link_libraries(ds PRIVATE DSCollective DSCommandLine DSReport DSTerminal)
add_dependencies(ds ds-stage-manager ds-stage-worker)
install(TARGETS ds DESTINATION bin)

# Each script also goes where its shell looks.
function(ds_add_completion shell folder name)
  set(script completion/ds.${shell})
  configure_file(${script} ${PROJECT_BINARY_DIR}/share/dataservices/${script} COPYONLY)
  install(FILES ${script} DESTINATION share/dataservices/completion)
  install(FILES ${script} DESTINATION share/${folder} RENAME ${name})
endfunction()
ds_add_completion(bash bash-completion/completions ds)
ds_add_completion(fish fish/vendor_completions.d ds.fish)
ds_add_completion(zsh zsh/site-functions _ds)
# Under /usr, Debian's zsh looks only here.
install(FILES completion/ds.zsh DESTINATION share/zsh/vendor-completions RENAME _ds)
