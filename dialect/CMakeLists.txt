find_program(DS_MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

# ds_tablegen(INPUT OUTPUT option...) appends OUTPUT to `generated`. Outputs are
# under a folder of their own, which is a system include path: it is not linted.
function(ds_tablegen input output)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(path ${PROJECT_BINARY_DIR}/generated/${folder}/${output})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${path}
    COMMAND ${DS_MLIR_TBLGEN} ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${input} -o ${path} -d ${path}.d
    DEPFILE ${path}.d
    DEPENDS ${input})
  set(generated ${generated} ${path} PARENT_SCOPE)
endfunction()

ds_tablegen(Ops.td Dialect.h.inc -gen-dialect-decls -dialect=ds)
ds_tablegen(Ops.td Dialect.cpp.inc -gen-dialect-defs -dialect=ds)
ds_tablegen(Dialect.td Types.h.inc -gen-typedef-decls -typedefs-dialect=ds)
ds_tablegen(Dialect.td Types.cpp.inc -gen-typedef-defs -typedefs-dialect=ds)
ds_tablegen(Dialect.td Attrs.h.inc -gen-attrdef-decls -attrdefs-dialect=ds)
ds_tablegen(Dialect.td Attrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=ds)
ds_tablegen(Dialect.td Interfaces.h.inc -gen-op-interface-decls)
ds_tablegen(Dialect.td Interfaces.cpp.inc -gen-op-interface-defs)
ds_tablegen(Ops.td Ops.h.inc -gen-op-decls)
ds_tablegen(Ops.td Ops.cpp.inc -gen-op-defs)
ds_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Dialect)
ds_tablegen(Ops.td Reference.md -gen-dialect-doc -dialect=ds)
add_custom_target(DSDialectGenerated DEPENDS ${generated})

ds_add_library(DSDialect CONTROL USES DSAbi)
add_dependencies(DSDialect DSDialectGenerated)
target_include_directories(DSDialect SYSTEM PUBLIC
  ${PROJECT_BINARY_DIR}/generated ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
include(${PROJECT_SOURCE_DIR}/cmake/Mlir.cmake)
target_link_libraries(DSDialect PUBLIC DSMlir)
