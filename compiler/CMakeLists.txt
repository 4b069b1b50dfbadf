add_subdirectory(frontend)

ds_tablegen(lower/Passes.td lower/Passes.h.inc -gen-pass-decls -name Lowering)
add_custom_target(DSCompilerGenerated DEPENDS ${generated})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/compiler/lower)

ds_add_library(DSCompiler CONTROL FOLDERS irgen lower device ALONE device/Nvidia.cpp
  USES DSFrontend DSDialect)
add_dependencies(DSCompiler DSCompilerGenerated)

# LLVM reads only the bitcode of its own clang, or of an older one.
find_program(DS_DEVICE_CLANG NAMES clang-${LLVM_VERSION_MAJOR})
if(DS_DEVICE_CLANG AND NVPTX IN_LIST LLVM_TARGETS_TO_BUILD)
  set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/nvidia.bc)
  add_custom_command(OUTPUT ${bitcode}
    COMMAND ${DS_DEVICE_CLANG} @${CMAKE_CURRENT_SOURCE_DIR}/device/library/compile_flags.txt
            -I${PROJECT_SOURCE_DIR} -emit-llvm -c -MD -MF ${bitcode}.d -o ${bitcode}
            ${CMAKE_CURRENT_SOURCE_DIR}/device/library/Library.cpp
    DEPFILE ${bitcode}.d
    DEPENDS device/library/Library.cpp device/library/compile_flags.txt)
  set_source_files_properties(device/Nvidia.cpp PROPERTIES
    OBJECT_DEPENDS ${bitcode} COMPILE_DEFINITIONS DS_DEVICE_LIBRARY="${bitcode}")
else()
  message(WARNING "Without clang-${LLVM_VERSION_MAJOR} and LLVM's NVPTX back end, data on a GPU "
                  "is copied to the host before it is filtered.")
endif()
