add_executable(ds-compile-worker Main.cpp)
target_link_libraries(ds-compile-worker PRIVATE DSCompiler DSNet)
set_target_properties(ds-compile-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${DS_LIBEXEC_DIR})
install(TARGETS ds-compile-worker DESTINATION ${DS_LIBEXEC_DIR})
