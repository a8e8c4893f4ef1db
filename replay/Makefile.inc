libreplay_la_SOURCES += \
	replay/trace.h
