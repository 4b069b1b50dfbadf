add_executable(ds DoctorCommand.cpp FolderCommands.cpp Main.cpp ServiceCommands.cpp SteeringCommands.cpp
  WatchingCommands.cpp)
target_link_libraries(ds PRIVATE DSCommandLine DSConvert DSJob DSReport)
install(TARGETS ds DESTINATION bin)
