ds_add_library(DSStager
  SOURCES
    CrewLink.cpp
    Executor.cpp
    Intake.cpp
    JointOutputs.cpp
    KernelManager.cpp
    Listener.cpp
    PushCheck.cpp
    Reception.cpp
    Reductions.cpp
    Schedule.cpp
    Server.cpp
    StagerCrew.cpp
    StagerProtocol.cpp
    StagerPulls.cpp
    Storage.cpp
    StreamPlanner.cpp
  USES DSPipeline DSSched)
target_link_libraries(DSStager PRIVATE MPI::MPI_CXX)
