ds_add_library(DSLaunch CONTROL USES DSOffline DSPipeline DSStager)
