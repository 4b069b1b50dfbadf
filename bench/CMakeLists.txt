add_executable(bench-box Box.cpp)
target_link_libraries(bench-box PRIVATE DataServices::tap DSStore)
