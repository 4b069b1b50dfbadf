# A program that links this finds it in the build folder. Elsewhere it gets the real driver.
add_library(cuda-stand-in SHARED)
ds_add_sources(cuda-stand-in IN emulator)
target_include_directories(cuda-stand-in PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(cuda-stand-in PRIVATE -O2 -fno-semantic-interposition)
set_target_properties(cuda-stand-in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(DSDeviceTestSupport STATIC TestGpu.cpp)
target_link_libraries(DSDeviceTestSupport PUBLIC DSDevice cuda-stand-in)

add_library(DSDeviceCheck OBJECT)
ds_add_sources(DSDeviceCheck IN check)
target_link_libraries(DSDeviceCheck PUBLIC DSDifferential DSDeviceTestSupport)
target_include_directories(DSDeviceCheck SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
add_executable(gpu-differential)
target_link_libraries(gpu-differential PRIVATE DSDeviceCheck)
