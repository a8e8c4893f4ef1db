libreplay_la_SOURCES += \
	replay/decode/block_cache.c \
	replay/decode/block_cache.h \
	replay/decode/bts.c \
	replay/decode/bts.h \
	replay/decode/decoder.h \
	replay/decode/pt.h \
	replay/decode/timeline.c \
	replay/decode/timeline.h \
	replay/decode/track.c \
	replay/decode/track.h
