ds_add_unit_test(runtime-tests
  SOURCES
    BalancerTest.cpp
    BufferPoolTest.cpp
    ConfigTest.cpp
    FeatureSharesTest.cpp
    GridTest.cpp
    HandshakesTest.cpp
    KernelManagerTest.cpp
    LaunchGateTest.cpp
    LogTest.cpp
    MalformedTest.cpp
    PhasesTest.cpp
    PlacerTest.cpp
    ProtocolTest.cpp
    PullSchedulerTest.cpp
    SessionTest.cpp
    SimulatedFaults.cpp
    SimulatedJob.cpp
    SimulatedStager.cpp
    SwitchSearchTest.cpp
    TransportTest.cpp
  USES DSStager DSTapCore)
ds_precompile(runtime-tests test/unit/SimulatedJob.h test/unit/Support.h)
set_source_files_properties(SwitchSearchTest.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -fno-access-control)
