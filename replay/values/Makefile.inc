libreplay_la_SOURCES += \
	replay/values/blocks.c \
	replay/values/blocks.h \
	replay/values/checkpoints.c \
	replay/values/coding.c \
	replay/values/coding.h \
	replay/values/compressor.c \
	replay/values/compressor.h \
	replay/values/event.h \
	replay/values/event_hash.h \
	replay/values/event_log.c \
	replay/values/event_reader.c \
	replay/values/kept_files.c \
	replay/values/kept_files.h \
	replay/values/loose_pages.c \
	replay/values/loose_pages.h \
	replay/values/notes.c \
	replay/values/pages.c \
	replay/values/results.c \
	replay/values/saved.h \
	replay/values/schedule.c \
	replay/values/store.c \
	replay/values/store.h \
	replay/values/values.h \
	replay/values/window.c
