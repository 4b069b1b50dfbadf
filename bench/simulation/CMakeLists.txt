# Built only when asked for, so that nothing else needs SimGrid.
add_executable(bench-simulation EXCLUDE_FROM_ALL
  Application.cpp Main.cpp Network.cpp Stager.cpp Time.cpp)
target_link_libraries(bench-simulation PRIVATE DSSched nlohmann_json::nlohmann_json simgrid)
