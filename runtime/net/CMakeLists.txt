ds_add_library(DSNet
  SOURCES
    Channel.cpp
    Contact.cpp
    FabricEndpoint.cpp
    FabricLibrary.cpp
    FabricProbe.cpp
    FabricReader.cpp
    FabricSource.cpp
    Messages.cpp
    Providers.cpp
    ReceiveBuffers.cpp
    Session.cpp
    SharedMemory.cpp
    Sockets.cpp
    Steering.cpp
  PRECOMPILES runtime/net/Messages.h runtime/net/Channel.h
  USES DSFormat)
target_include_directories(DSNet SYSTEM PRIVATE ${Fabric_INCLUDE_DIRS})
target_link_libraries(DSNet PUBLIC Threads::Threads PRIVATE PkgConfig::Sodium ${CMAKE_DL_LIBS})
