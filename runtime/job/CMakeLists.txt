ds_add_library(DSJob
  SOURCES Job.cpp Launch.cpp Listing.cpp ProgressBar.cpp RunSummary.cpp Steering.cpp Table.cpp
  USES DSStager)
target_link_libraries(DSJob PRIVATE nlohmann_json::nlohmann_json)
