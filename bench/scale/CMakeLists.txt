add_executable(bench-scale Ranks.c)
target_link_libraries(bench-scale PRIVATE DataServices::tap Threads::Threads)
