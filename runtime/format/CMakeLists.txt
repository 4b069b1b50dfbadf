ds_add_library(DSFormat SOURCES
  Checksum.cpp
  Files.cpp
  Marshal.cpp
  Params.cpp
  Schema.cpp
  Text.cpp
  Wire.cpp)
target_include_directories(DSFormat SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR} ${FLATBUFFERS_INCLUDE_DIR})
include(Kernels.cmake OPTIONAL)
