ds_add_library(DSConfig CONTROL ALONE Toml.cpp USES DSJournal)
target_include_directories(DSConfig SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
target_link_libraries(DSConfig PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(DSConfig
  PUBLIC DS_LIBEXEC_DIR="${DS_LIBEXEC_DIR}"
  PRIVATE DS_STDLIB_DIR="${DS_STDLIB_DIR}")
