# Unit tests: one cmocka program for each tests/test_NAME.c, whose source automake finds by name.
UNIT_TESTS =

if HAVE_CMOCKA
LDADD_UNIT = $(LDADD) -lcmocka

UNIT_TESTS += tests/test_base
tests_test_base_LDADD = $(LDADD_UNIT)

UNIT_TESTS += tests/test_decode tests/test_library
tests_test_decode_SOURCES = tests/test_decode.c tests/random_program.c tests/random_program.h
tests_test_decode_LDADD = $(LDADD_UNIT)
tests_test_library_SOURCES = tests/test_library.c tests/random_program.c tests/random_program.h
tests_test_library_LDADD = $(LDADD_UNIT)

if HAVE_LIBIPT
UNIT_TESTS += tests/test_pt_quick
tests_test_pt_quick_SOURCES = tests/test_pt_quick.c tests/random_program.c tests/random_program.h
tests_test_pt_quick_LDADD = $(LDADD_UNIT)
endif

check_LTLIBRARIES += tests/libmodel.la
tests_libmodel_la_SOURCES = tests/model.c tests/model.h tests/model_check.c
UNIT_TESTS += tests/test_history tests/test_levels tests/test_trace_limit tests/test_trail
tests_test_trace_limit_LDADD = $(LDADD_UNIT)
tests_test_history_LDADD = tests/libmodel.la $(LDADD_UNIT)
tests_test_levels_LDADD = tests/libmodel.la $(LDADD_UNIT)
tests_test_trail_LDADD = tests/libmodel.la $(LDADD_UNIT)
UNIT_TESTS += tests/test_checksum tests/test_paths
tests_test_checksum_LDADD = $(LDADD_UNIT)
tests_test_paths_LDADD = tests/libmodel.la $(LDADD_UNIT)

UNIT_TESTS += tests/test_values
tests_test_values_SOURCES = tests/test_values.c tests/values_model.c tests/values_model.h
tests_test_values_LDADD = $(LDADD_UNIT)

UNIT_TESTS += tests/test_ring
tests_test_ring_SOURCES = tests/test_ring.c tests/ring_fixture.c tests/ring_fixture.h \
	$(SIMULATED_MACHINE)
tests_test_ring_LDADD = $(LDADD_UNIT)

UNIT_TESTS += tests/test_self_test
tests_test_self_test_LDADD = $(LDADD_UNIT)

UNIT_TESTS += tests/test_image
tests_test_image_LDADD = $(LDADD_UNIT)

UNIT_TESTS += tests/test_short_names
tests_test_short_names_LDADD = $(LDADD_UNIT)

if HOST_X86_64
UNIT_TESTS += tests/test_x86_decode
tests_test_x86_decode_LDADD = $(LDADD_UNIT)

UNIT_TESTS += tests/test_path_sums
tests_test_path_sums_LDADD = $(LDADD_UNIT)

UNIT_TESTS += tests/test_memory_recorder
tests_test_memory_recorder_LDADD = $(LDADD_UNIT)

UNIT_TESTS += tests/test_syscalls
tests_test_syscalls_SOURCES = tests/test_syscalls.c tests/syscall/files.c \
	tests/syscall/processes.c tests/syscall/rig.c tests/syscall/rig.h tests/syscall/sockets.c
tests_test_syscalls_LDADD = $(LDADD_UNIT)
EXTRA_tests_test_syscalls_DEPENDENCIES = tests/syscall-numbers
MOSTLYCLEANFILES += tests/syscall-numbers

tests/syscall-numbers:
	$(AM_V_GEN)$(MKDIR_P) tests && echo '#include <asm/unistd.h>' | $(CC) -E -dM - | \
		sed -n 's/^.define __NR_\([a-z_0-9]*\) \([0-9]*\)$$/\2 \1/p' >$@
endif
endif

check_PROGRAMS += $(UNIT_TESTS) tests/image_probe

.PHONY: check-unit
check-unit: $(UNIT_TESTS:%=%.run)

# One of them: make tests/test_NAME.run
tests/test_%.run: tests/test_%
	@if srcdir=$(abs_srcdir) ./$< >$<.log 2>&1; then echo "PASS: $<" | tee -a $<.log; \
	else cat $<.log; echo "FAIL: $<"; exit 1; fi

EXTRA_DIST += tests/unit.h

# Driven by the end-to-end tests.
check_PROGRAMS += tests/flow_check tests/report_driver tests/stress_driver
if HOST_X86_64
check_PROGRAMS += tests/differential/driver
tests_differential_driver_SOURCES = tests/differential/driver.c \
	tests/differential/full_ring.c tests/differential/full_ring.h \
	tests/differential/killed.c tests/differential/killed.h \
	tests/differential/native_run.c tests/differential/native_run.h
tests_differential_driver_LDFLAGS = -Wl,--wrap=ptrace,--wrap=cache_leave
check_PROGRAMS += tests/differential/replay_driver
tests_differential_replay_driver_SOURCES = tests/differential/replay_driver.c \
	tests/differential/native_run.c tests/differential/native_run.h
endif
EXTRA_DIST += tests/etm.py
