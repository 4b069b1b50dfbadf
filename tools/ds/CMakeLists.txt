add_executable(ds Main.cpp)
target_link_libraries(ds PRIVATE DSCommandLine DSJob)
install(TARGETS ds DESTINATION bin)
