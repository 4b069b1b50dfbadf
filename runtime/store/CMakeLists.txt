ds_add_library(DSStore
  SOURCES
    Assembly.cpp
    Checksums.cpp
    Compression.cpp
    DatasetWriter.cpp
    Draft.cpp
    FieldCopy.cpp
    FieldReader.cpp
    FileSystem.cpp
    FolderLock.cpp
    Geometry.cpp
    GhostCells.cpp
    Hdf5.cpp
    Holes.cpp
    Index.cpp
    InputFields.cpp
    InputFile.cpp
    JointFile.cpp
    LoggedSteps.cpp
    MetricsLog.cpp
    PartReader.cpp
    Provenance.cpp
    Query.cpp
    Restart.cpp
    Retention.cpp
    StepFile.cpp
    StepShare.cpp
    Tiling.cpp
    Verify.cpp
    VtkHdf.cpp
  PRECOMPILES runtime/store/StepContents.h runtime/journal/RunHistory.h
  USES DSJournal)
target_link_libraries(DSStore PUBLIC DSHdf5 nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::Zstd Threads::Threads ZLIB::ZLIB)

add_library(DSHdf5 INTERFACE)
target_link_libraries(DSHdf5 INTERFACE HDF5::HDF5)
if(HDF5_IS_PARALLEL)
  target_link_libraries(DSHdf5 INTERFACE MPI::MPI_CXX)
endif()
