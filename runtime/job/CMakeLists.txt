ds_add_library(DSJob
  SOURCES Doctor.cpp FailureWatch.cpp Job.cpp Launch.cpp Listing.cpp ProgressBar.cpp RunSummary.cpp
    Stagers.cpp Starter.cpp Status.cpp StatusText.cpp Table.cpp Terminal.cpp Top.cpp Watchdog.cpp
  PRECOMPILES runtime/job/Job.h runtime/net/Contact.h runtime/net/Messages.h
  USES DSStager DSStages)
target_link_libraries(DSJob PRIVATE nlohmann_json::nlohmann_json MPI::MPI_CXX)
