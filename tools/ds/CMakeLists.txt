add_executable(ds
  Completion.cpp
  DoctorCommand.cpp
  FolderCommands.cpp
  InitCommand.cpp
  Main.cpp
  PipelineCommands.cpp
  RecordQueryCommand.cpp
  ServiceCommands.cpp
  SteeringCommands.cpp
  WatchingCommands.cpp)
target_link_libraries(ds PRIVATE DSCollective DSCommandLine DSConvert DSJob DSReport)
add_dependencies(ds ds-stage-manager ds-stage-worker)
ds_precompile(ds tools/ds/Commands.h)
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
