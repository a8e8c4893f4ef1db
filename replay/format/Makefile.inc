libreplay_la_SOURCES += \
	replay/format/export/export.c \
	replay/format/export/export.h \
	replay/format/export/export_addresses.c \
	replay/format/export/export_folded.c \
	replay/format/export/export_jsonl.c \
	replay/format/export/export_perfetto.c \
	replay/format/format.h \
	replay/format/input_options.h \
	replay/format/export/export_syscalls.c \
	replay/format/export/export_syscalls.h \
	replay/format/export/json.c \
	replay/format/export/json.h \
	replay/format/newest.c \
	replay/format/newest.h \
	replay/format/open.c \
	replay/format/open.h \
	replay/format/process_tree.c \
	replay/format/process_tree.h \
	replay/format/trail/save.c \
	replay/format/trail/save.h \
	replay/format/trail/trail.c \
	replay/format/trail/trail.h \
	replay/format/trail/trail_catalog.h \
	replay/format/trail/trail_catalog_read.c \
	replay/format/trail/trail_catalog_write.c \
	replay/format/trail/trail_pack.c \
	replay/format/trail/trail_pack.h \
	replay/format/trail/trail_packed_read.c \
	replay/format/trail/trail_read.c \
	replay/format/trail/trail_values.c \
	replay/format/trail/trail_values.h \
	replay/format/trail/trail_write.c \
	replay/format/trail/trail_write.h

# perf.data and raw Intel PT.
libreplay_la_SOURCES += \
	replay/format/code_files.c \
	replay/format/code_files.h \
	replay/format/perf/overlap.c \
	replay/format/perf/overlap.h \
	replay/format/perf/perf_data.h \
	replay/format/perf/perf_files.c \
	replay/format/perf/perf_filters.c \
	replay/format/perf/perf_header.c \
	replay/format/perf/perf_index.h \
	replay/format/perf/perf_intel.c \
	replay/format/perf/perf_kcore.c \
	replay/format/perf/perf_layout.h \
	replay/format/perf/perf_migrations.c \
	replay/format/perf/perf_open.c \
	replay/format/perf/perf_processes.c \
	replay/format/perf/perf_processes.h \
	replay/format/perf/perf_queues.c \
	replay/format/perf/perf_records.c \
	replay/format/perf/perf_stream.c \
	replay/format/perf/perf_switches.c \
	replay/format/perf/perf_threads.c \
	replay/format/perf/perf_untimed.c \
	replay/format/raw_pt.c

# LLDB's trace bundles.
libreplay_la_SOURCES += \
	replay/format/bundle/bundle.c \
	replay/format/bundle/description.c \
	replay/format/bundle/description.h

# Arm CoreSight, in perf.data and in snapshot directories.
libreplay_la_SOURCES += \
	replay/format/perf/perf_coresight.c \
	replay/format/snapshot/snapshot.c \
	replay/format/snapshot/snapshot_ini.c \
	replay/format/snapshot/snapshot_ini.h \
	replay/format/snapshot/snapshot_layout.c \
	replay/format/snapshot/snapshot_layout.h \
	replay/format/snapshot/snapshot_memory.c \
	replay/format/snapshot/snapshot_memory.h

libreplay_la_SOURCES += replay/format/export/export_perf.c
if HAVE_LIBIPT
libreplay_la_SOURCES += \
	replay/format/export/perf_write.c \
	replay/format/export/perf_write.h \
	replay/format/export/perf_write_code.c \
	replay/format/export/perf_write_code.h \
	replay/format/export/pt_writer.c \
	replay/format/export/pt_writer.h
endif
