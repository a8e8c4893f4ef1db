libprogram_a_SOURCES += src/recorder/memory/memory_recorder.h
