# Unit tests: one cmocka program for each tests/test_NAME.c, whose source automake finds by name.
UNIT_TESTS =

if HAVE_CMOCKA
LDADD_UNIT = $(LDADD) -lcmocka

UNIT_TESTS += tests/test_base
tests_test_base_LDADD = $(LDADD_UNIT)
endif

check_PROGRAMS += $(UNIT_TESTS)
TESTS = $(UNIT_TESTS)

# Show the output of a test that fails.
export VERBOSE = 1

.PHONY: check-unit
check-unit: $(UNIT_TESTS)
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS

EXTRA_DIST += tests/unit.h

# Driven by the end-to-end tests.
check_PROGRAMS += tests/harass
