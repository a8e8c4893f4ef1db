libreplay_la_SOURCES += \
	replay/format/export.h \
	replay/format/format.h \
	replay/format/open.c \
	replay/format/open.h \
	replay/format/save.h

# perf.data and raw Intel PT.
libreplay_la_SOURCES += \
	replay/format/code_files.c \
	replay/format/code_files.h \
	replay/format/overlap.c \
	replay/format/overlap.h \
	replay/format/perf_data.h \
	replay/format/perf_files.c \
	replay/format/perf_header.c \
	replay/format/perf_index.h \
	replay/format/perf_intel.c \
	replay/format/perf_layout.h \
	replay/format/perf_open.c \
	replay/format/perf_queues.c \
	replay/format/perf_records.c \
	replay/format/perf_stream.c \
	replay/format/perf_threads.c \
	replay/format/raw_pt.c
