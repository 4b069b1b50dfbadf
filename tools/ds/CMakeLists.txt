add_executable(ds DoctorCommand.cpp FolderCommands.cpp Main.cpp ServiceCommands.cpp SteeringCommands.cpp)
target_link_libraries(ds PRIVATE DSCommandLine DSConvert DSJob)
install(TARGETS ds DESTINATION bin)
