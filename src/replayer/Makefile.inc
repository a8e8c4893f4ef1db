libprogram_a_SOURCES += src/replayer/replayer.h src/replayer/replayer_absent.c
