# CLI11 takes long to optimize, and the programs' own files only parse their arguments.
add_compile_options(-O0)
add_library(DSCommandLine INTERFACE)
target_include_directories(DSCommandLine INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(DSCommandLine INTERFACE CLI11::CLI11)
target_compile_definitions(DSCommandLine INTERFACE DS_VERSION="${PROJECT_VERSION}")

file(GLOB tools CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(tool IN LISTS tools)
  cmake_path(GET tool PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
