set(DS_PYTHON_DIR lib/python3/dist-packages CACHE STRING
    "Where the Python package goes, in the prefix; empty for nowhere")

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     dataservices/*.py dataservices/py.typed)
foreach(module IN LISTS modules)
  configure_file(${module} ${PROJECT_BINARY_DIR}/python/${module} COPYONLY)
endforeach()
# xarray finds its backends by what pip would have noted.
set(notes ${PROJECT_BINARY_DIR}/python/dataservices-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT ${notes}/METADATA
     CONTENT "Metadata-Version: 2.1\nName: dataservices\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${notes}/entry_points.txt
     CONTENT "[xarray.backends]\ndataservices = dataservices._xarray:Backend\n")
if(DS_PYTHON_DIR)
  install(DIRECTORY ${notes} DESTINATION ${DS_PYTHON_DIR})
  install(FILES ${modules} DESTINATION ${DS_PYTHON_DIR}/dataservices)
endif()

if(TARGET DSPlan)
  add_library(ds-chain MODULE Chain.cpp)
  target_compile_options(ds-chain PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  target_link_libraries(ds-chain PRIVATE DSPlan DSTapCore)
  target_link_options(ds-chain PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/runtime/tap/exports.map)
  set_target_properties(ds-chain PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${DS_LIBEXEC_DIR})
  install(TARGETS ds-chain DESTINATION ${DS_LIBEXEC_DIR})
endif()

file(STRINGS dataservices/__init__.py version REGEX "^__version__ = ")
if(NOT version STREQUAL "__version__ = \"${PROJECT_VERSION}\"")
  message(FATAL_ERROR "dataservices/__init__.py has ${version}, but the project's is ${PROJECT_VERSION}")
endif()
