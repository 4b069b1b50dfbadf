ds_add_library(DSSched SOURCES Phases.cpp Placer.cpp Policies.cpp PullScheduler.cpp USES DSConfig)
