ds_add_library(DSJob
  SOURCES Job.cpp Launch.cpp Steering.cpp RunSummary.cpp
  USES DSPipeline)
