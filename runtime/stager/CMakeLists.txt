ds_add_library(DSStager CONTROL FOLDERS group metrics planner protocol server
  USES DSPlan DSSched)
target_link_libraries(DSStager PRIVATE DSMpiCalls)
