libreplay_la_SOURCES += \
	replay/values/event.h \
	replay/values/event_hash.h \
	replay/values/values.h
