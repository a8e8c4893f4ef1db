libreplay_la_SOURCES += \
	replay/history/cursor.h \
	replay/history/history.h \
	replay/history/run.h
