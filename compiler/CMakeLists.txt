add_subdirectory(frontend)
add_subdirectory(interpreter)

ds_tablegen(lower/Passes.td lower/Passes.h.inc -gen-pass-decls -name Lowering)
add_custom_target(DSCompilerGenerated DEPENDS ${generated})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/compiler/lower)

ds_add_library(DSCompiler SOURCES
  CodeGen.cpp
  Compiler.cpp
  Explain.cpp
  irgen/Expressions.cpp
  irgen/IrGen.cpp
  irgen/Places.cpp
  irgen/Statements.cpp
  lower/Arithmetic.cpp
  lower/Columns.cpp
  lower/Compress.cpp
  lower/Emitter.cpp
  lower/Faults.cpp
  lower/LowerToLLVM.cpp
  lower/Observe.cpp
  lower/Reads.cpp
  lower/Vectorize.cpp
  PRECOMPILES compiler/lower/Emitter.h dialect/Passes.h runtime/format/Image.h
    <mlir/Dialect/Vector/IR/VectorOps.h> <mlir/IR/Matchers.h>
  USES DSFrontend DSDialect)
add_dependencies(DSCompiler DSCompilerGenerated)
