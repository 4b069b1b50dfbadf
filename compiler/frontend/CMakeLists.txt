# Free of MLIR, so that it is quick to build, to lint and to fuzz.
ds_add_library(DSFrontend SOURCES
  Analysis.cpp
  Ast.cpp
  Binder.cpp
  Builtins.cpp
  Diagnostics.cpp
  Frontend.cpp
  KeepsAll.cpp
  Lexer.cpp
  Literals.cpp
  Loops.cpp
  Macros.cpp
  Number.cpp
  ParseDeclarations.cpp
  ParseExpressions.cpp
  ParseOperator.cpp
  ParseStatements.cpp
  ParseTypes.cpp
  Parser.cpp
  Preprocessor.cpp
  Previous.cpp
  RecordLoop.cpp
  Sema.cpp
  Subject.cpp
  Types.cpp
  PRECOMPILES compiler/frontend/Sema.h runtime/format/Text.h
  USES DSFormat DSJit)
