ds_add_library(DSStager
  SOURCES
    Control.cpp
    CrewLink.cpp
    Events.cpp
    Executor.cpp
    Intake.cpp
    JointOutputs.cpp
    KernelManager.cpp
    Listener.cpp
    Profile.cpp
    PushCheck.cpp
    Reception.cpp
    Reductions.cpp
    Schedule.cpp
    Server.cpp
    ServiceBook.cpp
    StagerCrew.cpp
    StagerHistory.cpp
    StagerMeasures.cpp
    StagerProtocol.cpp
    StagerPulls.cpp
    Storage.cpp
    StreamGauge.cpp
    StreamPlanner.cpp
  USES DSPipeline DSSched)
target_link_libraries(DSStager PRIVATE MPI::MPI_CXX)
