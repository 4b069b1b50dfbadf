# DSJit leaves the choice of LLVM's static or shared libraries to its user.
ds_add_library(DSJit SOURCES
  Accumulator.cpp
  Feed.cpp
  Invocation.cpp
  Kernel.cpp
  LinkedCode.cpp
  MathLibrary.cpp
  Outputs.cpp
  ParallelSweep.cpp
  ScheduleCode.cpp
  Specializer.cpp
  Sweeper.cpp
  TileLoop.cpp
  PRECOMPILES runtime/jit/Kernel.h
  USES DSFormat)
target_include_directories(DSJit SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(DSJit PRIVATE PkgConfig::Sleef Threads::Threads)

# For programs that run kernels and compile none.
add_library(DSJitStatic INTERFACE)
target_link_libraries(DSJitStatic INTERFACE DSJit LLVMJITLink LLVMTargetParser)
