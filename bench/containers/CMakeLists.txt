add_executable(bench-containers Paced.c)
target_link_libraries(bench-containers PRIVATE DataServices::tap)

add_library(bench-stand-in MODULE StandIn.c)
target_link_libraries(bench-stand-in PRIVATE DataServices::plugin)
