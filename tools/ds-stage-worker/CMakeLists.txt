add_executable(ds-stage-worker Main.cpp)
target_link_libraries(ds-stage-worker PRIVATE DSStageWorker)
set_target_properties(ds-stage-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${DS_LIBEXEC_DIR})
install(TARGETS ds-stage-worker DESTINATION ${DS_LIBEXEC_DIR})
