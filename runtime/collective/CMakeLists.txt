ds_add_library(DSCollective
  SOURCES
    Shares.cpp
    SpillBuffer.cpp
    Task.cpp
  PRECOMPILES runtime/collective/Task.h
  USES DSPipeline)
