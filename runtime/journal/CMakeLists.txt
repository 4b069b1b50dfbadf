ds_add_library(DSJournal
  SOURCES Inheritance.cpp LastStep.cpp Launches.cpp Replay.cpp RunHistory.cpp
  PRECOMPILES runtime/journal/RunHistory.h
  USES DSFormat)
