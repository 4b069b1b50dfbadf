ds_add_library(DSSched SOURCES Balancer.cpp Phases.cpp Placer.cpp Policies.cpp PullScheduler.cpp USES DSConfig)
