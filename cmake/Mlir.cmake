# DSMlir is MLIR and LLVM, as the compiler links them.
add_library(DSMlir INTERFACE)
if(NOT DS_STATIC_LLVM)
  target_link_libraries(DSMlir INTERFACE MLIR LLVM)
  return()
endif()

# The shared libraries have every dialect and back end, and are several times as large.
set(components passes target)
foreach(back_end X86 AArch64)
  if(back_end IN_LIST LLVM_TARGETS_TO_BUILD)
    list(APPEND components ${back_end}CodeGen ${back_end}Desc ${back_end}Info)
  endif()
endforeach()
llvm_map_components_to_libnames(static_llvm ${components})

# Where there is a shared LLVM, MLIR's archives ask for that.
foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(used ${library} INTERFACE_LINK_LIBRARIES)
  if(LLVM IN_LIST used)
    list(REMOVE_ITEM used LLVM)
    set_property(TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES ${used} ${static_llvm})
  endif()
endforeach()

target_link_libraries(DSMlir INTERFACE
  MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM MLIRLLVMToLLVMIRTranslation
  MLIROptLib MLIRSCFToControlFlow MLIRTransforms MLIRVectorToLLVM MLIRVectorTransforms
  ${static_llvm})
