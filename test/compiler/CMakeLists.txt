add_library(DSCompilerTestSupport STATIC support/Harness.cpp)
target_link_libraries(DSCompilerTestSupport PUBLIC DSCompiler)

ds_add_unit_test(compiler-unit
  SOURCES unit/FeatureTest.cpp unit/KernelTest.cpp
  USES DSCompilerTestSupport DSConfig)
