ds_add_library(DSPipeline
  SOURCES
    Apply.cpp
    CompileWorker.cpp
    Process.cpp
    Recovery.cpp
    ServiceRunner.cpp
    Services.cpp
    Unclaimed.cpp
  USES DSConfig DSNet DSJitStatic DSStore)
