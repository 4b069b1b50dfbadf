ds_add_library(DSStore
  SOURCES
    Assembly.cpp
    Compression.cpp
    DatasetWriter.cpp
    FieldReader.cpp
    FolderLock.cpp
    Hdf5.cpp
    Index.cpp
    InputFields.cpp
    InputFile.cpp
    LoggedSteps.cpp
    Query.cpp
    Retention.cpp
    RunHistory.cpp
    StepFile.cpp
    Tiling.cpp
    Verify.cpp
  USES DSFormat)
target_link_libraries(DSStore PRIVATE HDF5::HDF5 PkgConfig::Zstd Threads::Threads ZLIB::ZLIB)
if(HDF5_IS_PARALLEL)
  target_link_libraries(DSStore PRIVATE MPI::MPI_CXX)
endif()
