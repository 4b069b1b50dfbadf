add_executable(bench-collective Collective.cpp)
target_link_libraries(bench-collective PRIVATE DSCollective)
