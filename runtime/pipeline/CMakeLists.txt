ds_add_library(DSPipeline
  SOURCES
    Apply.cpp
    ApplyInputs.cpp
    CompileWorker.cpp
    Fusion.cpp
    Graph.cpp
    GraphBuilder.cpp
    GraphText.cpp
    Launcher.cpp
    Lineage.cpp
    Precedents.cpp
    Process.cpp
    Recovery.cpp
    ServiceRunner.cpp
    Services.cpp
    Spool.cpp
    Team.cpp
    Unclaimed.cpp
  PRECOMPILES runtime/pipeline/ServiceRunner.h runtime/config/Config.h
  USES DSConfig DSNet DSJitStatic DSStore)
target_link_libraries(DSPipeline PRIVATE MPI::MPI_CXX)
set_source_files_properties(Launcher.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS DS_MPIEXEC="${MPIEXEC_EXECUTABLE}")
