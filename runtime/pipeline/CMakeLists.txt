ds_add_library(DSPipeline CONTROL USES DSPlan DSSched)

ds_add_library(DSCollective IN collective USES DSPlan)
target_link_libraries(DSCollective PRIVATE roaring::roaring)

ds_add_library(DSStageWorker CONTROL IN worker USES DSCollective DSPipeline DSTapCore)

add_library(ds-plugin INTERFACE)
add_library(DataServices::plugin ALIAS ds-plugin)
target_include_directories(ds-plugin INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/tap/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(ds-plugin PROPERTIES EXPORT_NAME plugin)
target_link_libraries(DSStageWorker PRIVATE ds-plugin DSMpiCalls ${CMAKE_DL_LIBS})
