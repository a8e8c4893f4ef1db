libprogram_a_SOURCES += \
	src/source/settings.h
