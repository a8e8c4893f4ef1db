libreplay_la_SOURCES += \
	replay/format/export.c \
	replay/format/export.h \
	replay/format/export_addresses.c \
	replay/format/export_folded.c \
	replay/format/export_jsonl.c \
	replay/format/export_perfetto.c \
	replay/format/format.h \
	replay/format/json.c \
	replay/format/json.h \
	replay/format/open.c \
	replay/format/open.h \
	replay/format/save.c \
	replay/format/save.h \
	replay/format/trail.c \
	replay/format/trail.h \
	replay/format/trail_catalog.h \
	replay/format/trail_catalog_read.c \
	replay/format/trail_catalog_write.c \
	replay/format/trail_read.c \
	replay/format/trail_write.c \
	replay/format/trail_write.h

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
	replay/format/perf_untimed.c \
	replay/format/raw_pt.c

# Arm CoreSight, in perf.data and in snapshot directories.
libreplay_la_SOURCES += \
	replay/format/perf_coresight.c \
	replay/format/snapshot.c \
	replay/format/snapshot_ini.c \
	replay/format/snapshot_ini.h \
	replay/format/snapshot_layout.c \
	replay/format/snapshot_layout.h \
	replay/format/snapshot_memory.c \
	replay/format/snapshot_memory.h

libreplay_la_SOURCES += replay/format/export_perf.c
if HAVE_LIBIPT
libreplay_la_SOURCES += \
	replay/format/perf_write.c \
	replay/format/perf_write.h \
	replay/format/perf_write_code.c \
	replay/format/perf_write_code.h \
	replay/format/pt_writer.c \
	replay/format/pt_writer.h
endif
