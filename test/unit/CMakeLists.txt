ds_add_unit_test(runtime-tests
  SOURCES
    BufferPoolTest.cpp
    ConfigTest.cpp
    FeatureSharesTest.cpp
    GridTest.cpp
    KernelManagerTest.cpp
    LogTest.cpp
    PhasesTest.cpp
    ProtocolTest.cpp
    PullSchedulerTest.cpp
    SessionTest.cpp
    SimulatedJob.cpp
    SimulatedStager.cpp
    TransportTest.cpp
  USES DSStager DSTapCore)
