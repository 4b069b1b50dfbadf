ds_add_library(DSStages
  SOURCES
    Books.cpp
    Flow.cpp
    Housekeeping.cpp
    Ledger.cpp
    LocalManager.cpp
    Manager.cpp
    Orders.cpp
    Preflight.cpp
    Requests.cpp
    Scaling.cpp
    StageFolder.cpp
    StagePast.cpp
    StageSummary.cpp
    Supervisor.cpp
    WorkerProcess.cpp
  PRECOMPILES runtime/stages/Books.h runtime/stages/Orders.h <nlohmann/json.hpp>
  USES DSPipeline DSSched)

ds_add_library(DSStageWorker
  SOURCES
    worker/ChainStage.cpp
    worker/ForwardStage.cpp
    worker/JoinStage.cpp
    worker/Lifeline.cpp
    worker/PluginStage.cpp
    worker/PluginStep.cpp
    worker/ProgramStage.cpp
    worker/Worker.cpp
  PRECOMPILES runtime/stages/worker/Performer.h
  USES DSCollective DSStages DSTapCore)

add_library(ds-plugin INTERFACE)
add_library(DataServices::plugin ALIAS ds-plugin)
target_include_directories(ds-plugin INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/tap/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(ds-plugin PROPERTIES EXPORT_NAME plugin)
target_link_libraries(DSStageWorker PRIVATE ds-plugin MPI::MPI_CXX ${CMAKE_DL_LIBS})
