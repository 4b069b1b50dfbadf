add_subdirectory(frontend)

ds_tablegen(lower/Passes.td lower/Passes.h.inc -gen-pass-decls -name Lowering)
add_custom_target(DSCompilerGenerated DEPENDS ${generated})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/compiler/lower)

ds_add_library(DSCompiler CONTROL FOLDERS irgen lower device ALONE device/Bitcode.cpp device/Nvidia.cpp
  USES DSFrontend DSDialect)
add_dependencies(DSCompiler DSCompilerGenerated)

# LLVM reads only the bitcode of its own clang, or of an older one.
find_program(DS_DEVICE_CLANG NAMES clang-${LLVM_VERSION_MAJOR})
if(DS_DEVICE_CLANG AND NVPTX IN_LIST LLVM_TARGETS_TO_BUILD)
  set(library ${CMAKE_CURRENT_SOURCE_DIR}/device/library)
  set(compile ${DS_DEVICE_CLANG} @${library}/compile_flags.txt -I${PROJECT_SOURCE_DIR} -emit-llvm)
  function(embed name file)
    set(file ${CMAKE_CURRENT_BINARY_DIR}/${file})
    set_property(SOURCE device/Bitcode.cpp APPEND PROPERTY OBJECT_DEPENDS ${file})
    set_property(SOURCE device/Bitcode.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${name}="${file}")
  endfunction()

  add_custom_command(OUTPUT nvidia.bc
    COMMAND ${compile} -c -MD -MF nvidia.bc.d -o ${CMAKE_CURRENT_BINARY_DIR}/nvidia.bc
            ${library}/Library.cpp
    DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/nvidia.bc.d
    DEPENDS ${library}/Library.cpp ${library}/compile_flags.txt)
  embed(DS_NVIDIA_BITCODE nvidia.bc)

  # Its releases differ in their accuracy, and are all installed under one name.
  find_file(DS_LIBCLC nvptx64--.bc PATH_SUFFIXES lib/clc share/clc)
  if(DS_LIBCLC)
    execute_process(COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-bcanalyzer --dump ${DS_LIBCLC}
                    COMMAND head -n 5 OUTPUT_VARIABLE libclc_header ERROR_QUIET)
  endif()
  if(libclc_header MATCHES "'LLVM22\\.")
    set(portable ${PROJECT_SOURCE_DIR}/cmake/PortableIr.cmake)
    add_custom_command(OUTPUT math.bc
      COMMAND ${compile} -S -Xclang -mlink-builtin-bitcode -Xclang ${DS_LIBCLC} -Wno-linker-warnings
              -o libclc.ll ${library}/Transcendentals.cpp
      COMMAND ${CMAKE_COMMAND} -D FROM=libclc.ll -D TO=math.ll -P ${portable}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-as math.ll -o math.bc
      DEPENDS ${library}/Transcendentals.cpp ${library}/compile_flags.txt ${portable} ${DS_LIBCLC})
    embed(DS_MATH_BITCODE math.bc)
  else()
    message(WARNING "Without libclc 22, an operator that calls exp(), log() or the like runs on "
                    "the host, even if its data is on a GPU.")
  endif()
else()
  message(WARNING "Without clang-${LLVM_VERSION_MAJOR} and LLVM's NVPTX back end, data on a GPU "
                  "is copied to the host before it is filtered.")
endif()
