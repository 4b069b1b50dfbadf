add_executable(bench-steering Shift.c)
target_link_libraries(bench-steering PRIVATE DataServices::tap)
