libreplay_la_SOURCES += \
	replay/base/clock.h \
	replay/base/error.c \
	replay/base/error.h \
	replay/base/file.c \
	replay/base/file.h \
	replay/base/hash_map.c \
	replay/base/hash_map.h \
	replay/base/helper_thread.c \
	replay/base/helper_thread.h \
	replay/base/log.h \
	replay/base/new_file.c \
	replay/base/new_file.h \
	replay/base/observer.c \
	replay/base/observer.h \
	replay/base/reader.c \
	replay/base/reader.h \
	replay/base/text.c \
	replay/base/text.h \
	replay/base/utf16.c \
	replay/base/utf16.h \
	replay/base/util.h \
	replay/base/vector.c \
	replay/base/vector.h \
	replay/base/work_queue.c \
	replay/base/work_queue.h \
	replay/base/writer.c \
	replay/base/writer.h
