add_executable(ds-opt Main.cpp)
target_link_libraries(ds-opt PRIVATE DSCompiler)
install(TARGETS ds-opt)
