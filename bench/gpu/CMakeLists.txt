add_executable(bench-gpu Main.cpp KernelAlone.cpp)
target_compile_options(bench-gpu PRIVATE -O1)
target_link_libraries(bench-gpu PRIVATE DataServices::tap ds-read DSExec DSDeviceTestSupport)

# For scripts/gpu-check, whose bundle has no room for all of LLVM and MLIR.
add_executable(bundled-compile-worker EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/tools/ds-compile-worker/Main.cpp)
target_link_libraries(bundled-compile-worker PRIVATE DSCompiler DSNet)
add_executable(bundled-differential EXCLUDE_FROM_ALL)
target_link_libraries(bundled-differential PRIVATE DSDeviceCheck DSJitStatic)
set_target_properties(bundled-compile-worker bundled-differential PROPERTIES
  DS_STATIC_LLVM ON EXPORT_COMPILE_COMMANDS OFF)
