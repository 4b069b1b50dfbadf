add_executable(ds-stager Main.cpp)
target_link_libraries(ds-stager PRIVATE DSCommandLine DSLaunch)
install(TARGETS ds-stager DESTINATION bin)
