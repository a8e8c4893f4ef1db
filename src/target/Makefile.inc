libprogram_a_SOURCES += \
	src/target/live.h
