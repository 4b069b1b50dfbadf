add_executable(bench-fabric Ingest.cpp)
target_include_directories(bench-fabric SYSTEM PRIVATE ${Fabric_INCLUDE_DIRS})
target_link_libraries(bench-fabric PRIVATE DSStager)
