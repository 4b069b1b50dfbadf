add_executable(ds-stage-manager Main.cpp)
target_link_libraries(ds-stage-manager PRIVATE DSPipeline)
set_target_properties(ds-stage-manager PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${DS_LIBEXEC_DIR})
install(TARGETS ds-stage-manager DESTINATION ${DS_LIBEXEC_DIR})
