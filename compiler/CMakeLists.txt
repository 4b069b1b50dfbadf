add_subdirectory(frontend)

ds_tablegen(lower/Passes.td lower/Passes.h.inc -gen-pass-decls -name Lowering)
add_custom_target(DSCompilerGenerated DEPENDS ${generated})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/compiler/lower)

ds_add_library(DSCompiler CONTROL FOLDERS irgen lower USES DSFrontend DSDialect)
add_dependencies(DSCompiler DSCompilerGenerated)
