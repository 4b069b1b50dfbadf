# DSJit leaves the choice of LLVM's static or shared libraries to its user.
ds_add_library(DSJit FOLDERS device USES DSAbi DSDevice DSJournal)
target_include_directories(DSJit SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(DSJit PRIVATE Threads::Threads)

# For programs that run kernels and compile none.
add_library(DSJitStatic INTERFACE)
target_link_libraries(DSJitStatic INTERFACE DSJit LLVMJITLink LLVMTargetParser)
