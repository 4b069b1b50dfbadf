ds_add_library(DSDevice CONTROL USES DSAbi)
target_link_libraries(DSDevice PRIVATE ${CMAKE_DL_LIBS})
