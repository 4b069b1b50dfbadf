ds_add_library(DSCollective
  SOURCES
    Bitmaps.cpp
    Clouds.cpp
    DealOut.cpp
    Deposit.cpp
    Index.cpp
    Mesh.cpp
    Partition.cpp
    RecordQuery.cpp
    RecordReader.cpp
    RowCodec.cpp
    Rows.cpp
    Shares.cpp
    Sort.cpp
    SortShare.cpp
    SpillBuffer.cpp
    Task.cpp
  PRECOMPILES runtime/collective/Task.h runtime/store/FieldReader.h runtime/store/Hdf5.h
  USES DSPipeline)
target_link_libraries(DSCollective PRIVATE roaring::roaring)
