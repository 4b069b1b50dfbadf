add_executable(ds DoctorCommand.cpp FolderCommands.cpp Main.cpp PipelineCommands.cpp RecordQueryCommand.cpp
  ServiceCommands.cpp SteeringCommands.cpp
  WatchingCommands.cpp)
target_link_libraries(ds PRIVATE DSCollective DSCommandLine DSConvert DSJob DSReport)
add_dependencies(ds ds-stage-manager ds-stage-worker)
ds_precompile(ds tools/ds/Commands.h)
install(TARGETS ds DESTINATION bin)
