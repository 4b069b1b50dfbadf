ds_add_library(DSStager
  SOURCES
    Executor.cpp
    Intake.cpp
    KernelManager.cpp
    Listener.cpp
    PushCheck.cpp
    Schedule.cpp
    Server.cpp
    StagerProtocol.cpp
    StagerPulls.cpp
    Storage.cpp
    StreamPlanner.cpp
  USES DSPipeline DSSched)
