ds_add_unit_test(runtime-tests ALONE SwitchSearchTest.cpp USES DSStager DSTapCore)
set_source_files_properties(SwitchSearchTest.cpp PROPERTIES COMPILE_OPTIONS -fno-access-control)
