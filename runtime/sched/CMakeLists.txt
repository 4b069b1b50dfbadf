ds_add_library(DSSched SOURCES Phases.cpp Policies.cpp PullScheduler.cpp USES DSConfig)
