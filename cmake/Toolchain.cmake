# Language level, warnings, and a build tree shaped like the installed one.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # A project that includes ours and names no build type should not get a slow tap.
  add_compile_options(-O2)
  add_compile_definitions(NDEBUG)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Contraction would make merged features depend on the processor.
set(c_options -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
              -ffunction-sections -fdata-sections)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${c_options}>")
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
# A library that lacks a symbol should fail to link, not to load. A sanitizer's are the program's.
if(NOT DS_SANITIZE)
  add_link_options(LINKER:-z,defs)
endif()
if(DS_WERROR)
  add_compile_options(-Werror)
endif()

# Programs find the compile worker and the standard operators relative to
# themselves, so both trees have bin/, libexec/ and share/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(DS_LIBEXEC_DIR libexec/dataservices)
set(DS_STDLIB_DIR share/dataservices/stdlib)
