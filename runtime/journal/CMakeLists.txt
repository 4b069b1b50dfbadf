ds_add_library(DSJournal USES DSReduce)
