ds_add_library(DSStager
  SOURCES
    Executor.cpp
    Intake.cpp
    KernelManager.cpp
    Listener.cpp
    PushCheck.cpp
    Server.cpp
    StagerProtocol.cpp
    Storage.cpp
    StreamPlanner.cpp
  USES DSPipeline DSSched)
