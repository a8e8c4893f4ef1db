# End-to-end tests. To choose some: make check-e2e PYTESTFLAGS='-k reverse'
PYTHON_ENVIRONMENT = BACKTRAIL=$(abs_builddir)/backtrail PYTHONDONTWRITEBYTECODE=1

.PHONY: check-aarch64 check-e2e check-long check-asan check-tsan test-programs bench
check-local: check-unit check-e2e

# `all` would start a second make, which races with this one.
test-programs: all-am $(check_PROGRAMS) $(check_LTLIBRARIES)

# Slow, and so not a part of `make check`.
check-aarch64:
	MAKEFLAGS= $(srcdir)/build-aux/check-aarch64 aarch64

EXTRA_DIST += build-aux/check-aarch64 build-aux/aarch64-tests

check-e2e: PYTEST_CHOICE = $(srcdir)/testsuite
check-long: PYTEST_CHOICE = -m long $(srcdir)/testsuite
check-e2e check-long check-asan: test-programs

# For builds with sanitizers, in which the whole suite would take too long.
check-asan check-tsan: PYTEST_CHOICE = \
	$(patsubst %,'$(srcdir)/testsuite/%',$(shell cat $(srcdir)/testsuite/under_$(@:check-%=%).txt))
check-tsan: $(bin_PROGRAMS) tests/stress_driver

check-e2e check-long check-asan check-tsan:
	@test -n "$(PYTHON)" || { echo "The tests need pytest, pytest-xdist and pexpect" \
		"(Debian packages python3-pytest-xdist and python3-pexpect)." >&2; exit 1; }
	@$(PYTHON_ENVIRONMENT) $(PYTHON) -m pytest -q -n auto -p no:cacheprovider -ra \
		--junitxml=$(abs_builddir)/testsuite.xml $(PYTESTFLAGS) $(PYTEST_CHOICE)

bench: $(bin_PROGRAMS) $(check_PROGRAMS)
	$(PYTHON_ENVIRONMENT) $(or $(PYTHON),python3) $(srcdir)/testsuite/bench/run.py \
		--backtrail $(abs_builddir)/backtrail $(BENCHFLAGS)

CLEANFILES = testsuite.xml tests/*.log
