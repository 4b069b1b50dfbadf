# The page's parts are compiled in, so that `ds` needs no files beside it.
foreach(part report.html report.css format.js charts.js report.js)
  string(MAKE_C_IDENTIFIER ${part} name)
  file(READ page/${part} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
endforeach()
configure_file(PageParts.cpp.in PageParts.cpp @ONLY)

ds_add_library(DSReport CONTROL USES DSStore)
target_sources(DSReport PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/PageParts.cpp)
