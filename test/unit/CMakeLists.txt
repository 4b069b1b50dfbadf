ds_add_unit_test(runtime-tests ALONE SwitchSearchTest.cpp USES DSStager DSTapCore)
set_source_files_properties(SwitchSearchTest.cpp PROPERTIES COMPILE_OPTIONS -fno-access-control)

ds_add_unit_test(file-tests IN files USES DSCollective DSPipeline)
target_compile_definitions(file-tests PRIVATE
  STORED_LAYOUT="${CMAKE_CURRENT_SOURCE_DIR}/files/stored-layout.txt")
