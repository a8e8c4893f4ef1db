# libFuzzer targets: each tests/fuzz/fuzz_NAME.c, with configure's --enable-fuzzers.
# `make fuzz` runs all of them briefly and repeatably; `make fuzz-NAME` runs one. For a long run:
#   make fuzz FUZZ_FLAGS=-max_total_time=600
FUZZ_FLAGS = -seed=1 -runs=20000 -max_total_time=10
FUZZ_FILES = $(wildcard $(srcdir)/tests/fuzz/fuzz_*.c)
FUZZ_NAMES = $(FUZZ_FILES:$(srcdir)/tests/fuzz/fuzz_%.c=%)

EXTRA_DIST += tests/fuzz/run tests/fuzz/input_files.h
EXTRA_DIST += tests/fuzz/fuzz_snapshot.c tests/fuzz/seed_snapshot.py tests/fuzz/seed_snapshot.sh
.PHONY: fuzz
.PRECIOUS: tests/fuzz/fuzz_%

if FUZZERS
tests/fuzz/fuzz_%: tests/fuzz/fuzz_%.c libprogram.a libreplay.la
	@$(MKDIR_P) tests/fuzz
	$(AM_V_CCLD)$(LIBTOOL) --silent --tag=CC --mode=link $(COMPILE) $(LDFLAGS) \
		-fsanitize=fuzzer -o $@ $< $(LDADD)

fuzz-%: tests/fuzz/fuzz_% $(bin_PROGRAMS) $(check_PROGRAMS)
	@BACKTRAIL=$(abs_builddir)/backtrail $(srcdir)/tests/fuzz/run $* $(FUZZ_FLAGS)

fuzz: $(FUZZ_NAMES:%=fuzz-%)
else
fuzz:
	@echo "Configure with CC=clang --enable-sanitizers --enable-fuzzers first." >&2; exit 1
endif

clean-local:
	rm -rf $(FUZZ_NAMES:%=tests/fuzz/fuzz_%) tests/fuzz/*.corpus tests/fuzz/*.log
