ds_add_library(DSInterpreter SOURCES Evaluator.cpp Interpreter.cpp Tally.cpp USES DSFrontend)
