libprogram_a_SOURCES += src/replayer/replayer.h
