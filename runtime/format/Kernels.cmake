# The part of DSFormat that kernels are built on.
target_sources(DSFormat PRIVATE Features.cpp Image.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(DSFormat PRIVATE Avx2.cpp)
  set_source_files_properties(Avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
