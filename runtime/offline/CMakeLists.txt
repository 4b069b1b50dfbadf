ds_add_library(DSOffline CONTROL USES DSImport DSPlan)
