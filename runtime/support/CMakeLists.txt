ds_add_library(DSSupport ALONE Avx512.cpp Checksum.cpp LineHash.cpp)
target_include_directories(DSSupport SYSTEM PRIVATE 
  ${UTFCPP_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR} ${FLATBUFFERS_INCLUDE_DIR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(LineHash.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
  set_source_files_properties(Avx512.cpp PROPERTIES COMPILE_OPTIONS -mavx512f)
else()
  set_source_files_properties(Avx512.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
