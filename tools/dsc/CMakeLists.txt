add_executable(dsc Main.cpp)
target_link_libraries(dsc PRIVATE DSCompiler DSConfig DSImport DSJit CLI11::CLI11)
install(TARGETS dsc)
target_compile_definitions(dsc PRIVATE DS_VERSION="${PROJECT_VERSION}")
