libreplay_la_SOURCES += \
	replay/decode/bts.c \
	replay/decode/bts.h \
	replay/decode/decoder.h \
	replay/decode/insn_range.h \
	replay/decode/pt/pt.h \
	replay/decode/pt/pt_model.c \
	replay/decode/pt/pt_model.h \
	replay/decode/pt/pt_shared.h \
	replay/decode/pt/pt_sync.h \
	replay/decode/range_cache.c \
	replay/decode/range_cache.h \
	replay/decode/timeline.c \
	replay/decode/timeline.h \
	replay/decode/track.c \
	replay/decode/track.h

if HAVE_LIBIPT
libreplay_la_SOURCES += \
	replay/decode/pt/pt.c \
	replay/decode/pt/pt_code.c \
	replay/decode/pt/pt_code.h \
	replay/decode/pt/pt_emit.c \
	replay/decode/pt/pt_emit.h \
	replay/decode/pt/pt_graph.c \
	replay/decode/pt/pt_graph.h \
	replay/decode/pt/pt_pool.c \
	replay/decode/pt/pt_pool.h \
	replay/decode/pt/pt_quick.c \
	replay/decode/pt/pt_quick.h \
	replay/decode/pt/pt_scan.c \
	replay/decode/pt/pt_scan.h \
	replay/decode/pt/pt_walk.c \
	replay/decode/pt/pt_walk.h
else
libreplay_la_SOURCES += replay/decode/pt/pt_absent.c
endif

libreplay_la_SOURCES += \
	replay/decode/coresight/coresight.h \
	replay/decode/coresight/coresight_unit.h

if HAVE_OPENCSD
libreplay_la_SOURCES += \
	replay/decode/coresight/coresight.c \
	replay/decode/coresight/coresight_flow.c \
	replay/decode/coresight/coresight_flow.h \
	replay/decode/coresight/coresight_frames.c \
	replay/decode/coresight/coresight_frames.h \
	replay/decode/coresight/coresight_stream.h \
	replay/decode/coresight/etm3.c \
	replay/decode/coresight/etm4.c \
	replay/decode/coresight/etm4_follow.c \
	replay/decode/coresight/etm4_follow.h \
	replay/decode/coresight/etm4_queue.c \
	replay/decode/coresight/etm4_queue.h \
	replay/decode/coresight/etm4_waypoint.c \
	replay/decode/coresight/etm4_waypoint.h
else
libreplay_la_SOURCES += replay/decode/coresight/coresight_absent.c
endif
