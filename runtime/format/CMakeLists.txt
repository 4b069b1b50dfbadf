ds_add_library(DSFormat SOURCES
  Block.cpp
  BlockInput.cpp
  CellReader.cpp
  Checksum.cpp
  FeatureShares.cpp
  Files.cpp
  FolderAnchor.cpp
  ForkGuard.cpp
  Grid.cpp
  Lease.cpp
  Log.cpp
  LogWriter.cpp
  Marshal.cpp
  OutputFolder.cpp
  Params.cpp
  Ranges.cpp
  Report.cpp
  Rescue.cpp
  Schema.cpp
  ScratchFile.cpp
  Selection.cpp
  Service.cpp
  Slice.cpp
  Soundness.cpp
  StateFolder.cpp
  Text.cpp
  Wire.cpp)
target_include_directories(DSFormat SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${FLATBUFFERS_INCLUDE_DIR})
ds_precompile(DSFormat runtime/format/Block.h)
set_source_files_properties(Avx2.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
include(Kernels.cmake OPTIONAL)
