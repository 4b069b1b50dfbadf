# DSMlir is MLIR and LLVM, as the compiler links them.
add_library(DSMlir INTERFACE)

# The shared libraries have every dialect and back end, and are several times as large.
set(components bitreader linker passes target)
foreach(back_end X86 AArch64 NVPTX)
  if(back_end IN_LIST LLVM_TARGETS_TO_BUILD)
    list(APPEND components ${back_end}CodeGen ${back_end}Desc ${back_end}Info)
  endif()
endforeach()
llvm_map_components_to_libnames(static_llvm ${components})

# Where there is a shared LLVM, MLIR's archives ask for that.
foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(used ${library} INTERFACE_LINK_LIBRARIES)
  get_target_property(type ${library} TYPE)
  if(type STREQUAL STATIC_LIBRARY AND LLVM IN_LIST used)
    list(REMOVE_ITEM used LLVM)
    set_property(TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES ${used} ${static_llvm})
  endif()
endforeach()

set(static_mlir
  MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM MLIRGPUToNVVMTransforms
  MLIRLLVMToLLVMIRTranslation MLIRNVVMToLLVMIRTranslation MLIROptLib MLIRSCFToControlFlow
  MLIRTransforms MLIRVectorToLLVM MLIRVectorTransforms ${static_llvm})
# One program may also ask for these, by a property of the same name as the option.
set(is_static $<OR:$<BOOL:${DS_STATIC_LLVM}>,$<BOOL:$<TARGET_PROPERTY:DS_STATIC_LLVM>>>)
target_link_libraries(DSMlir INTERFACE
  "$<${is_static}:${static_mlir}>" "$<$<NOT:${is_static}>:MLIR;LLVM>")
