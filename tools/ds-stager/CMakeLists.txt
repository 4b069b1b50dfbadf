add_executable(ds-stager Main.cpp)
target_link_libraries(ds-stager PRIVATE DSCommandLine DSJob DSStager)
install(TARGETS ds-stager DESTINATION bin)
