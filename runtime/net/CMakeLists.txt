ds_add_library(DSNet USES DSJournal DSSched)
target_include_directories(DSNet SYSTEM PRIVATE ${Fabric_INCLUDE_DIRS})
target_link_libraries(DSNet PUBLIC Threads::Threads PRIVATE PkgConfig::Sodium ${CMAKE_DL_LIBS})
