libreplay_la_SOURCES += \
	replay/decode/block_cache.c \
	replay/decode/block_cache.h \
	replay/decode/bts.c \
	replay/decode/bts.h \
	replay/decode/decoder.h \
	replay/decode/pt.h \
	replay/decode/pt_sync.h \
	replay/decode/timeline.c \
	replay/decode/timeline.h \
	replay/decode/track.c \
	replay/decode/track.h

if HAVE_LIBIPT
libreplay_la_SOURCES += \
	replay/decode/pt.c \
	replay/decode/pt_code.c \
	replay/decode/pt_code.h \
	replay/decode/pt_emit.c \
	replay/decode/pt_emit.h \
	replay/decode/pt_pool.c \
	replay/decode/pt_pool.h \
	replay/decode/pt_scan.c \
	replay/decode/pt_scan.h \
	replay/decode/pt_walk.c \
	replay/decode/pt_walk.h
else
libreplay_la_SOURCES += replay/decode/pt_absent.c
endif

libreplay_la_SOURCES += replay/decode/coresight.h
if HAVE_OPENCSD
libreplay_la_SOURCES += \
	replay/decode/coresight.c \
	replay/decode/coresight_flow.c \
	replay/decode/coresight_flow.h \
	replay/decode/coresight_frames.c \
	replay/decode/coresight_frames.h \
	replay/decode/coresight_stream.h \
	replay/decode/etm3.c \
	replay/decode/etm4.c \
	replay/decode/etm4_follow.c \
	replay/decode/etm4_follow.h \
	replay/decode/etm4_queue.c \
	replay/decode/etm4_queue.h \
	replay/decode/etm4_waypoint.c \
	replay/decode/etm4_waypoint.h
else
libreplay_la_SOURCES += replay/decode/coresight_absent.c
endif
