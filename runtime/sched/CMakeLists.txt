ds_add_library(DSSched SOURCES PullScheduler.cpp USES DSFormat)
