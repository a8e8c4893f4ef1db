# End-to-end tests. To choose some: make check-e2e PYTESTFLAGS='-k reverse'
PYTHON_ENVIRONMENT = BACKTRAIL=$(abs_builddir)/backtrail PYTHONDONTWRITEBYTECODE=1

.PHONY: check-aarch64 check-e2e check-long test-programs bench
check-local: check-unit check-e2e

# `all` would start a second make, which races with this one.
test-programs: all-am $(check_PROGRAMS) $(check_LTLIBRARIES)

# Slow, and so not a part of `make check`.
check-aarch64:
	MAKEFLAGS= $(srcdir)/build-aux/check-aarch64 aarch64

EXTRA_DIST += build-aux/check-aarch64 build-aux/aarch64-tests

check-long: PYTEST_CHOICE = -m long

check-e2e check-long: test-programs
	@test -n "$(PYTHON)" || { echo "The tests need pytest, pytest-xdist and pexpect" \
		"(Debian packages python3-pytest-xdist and python3-pexpect)." >&2; exit 1; }
	@$(PYTHON_ENVIRONMENT) $(PYTHON) -m pytest -q -n auto -p no:cacheprovider -ra \
		--junitxml=$(abs_builddir)/testsuite.xml $(PYTEST_CHOICE) $(PYTESTFLAGS) \
		$(srcdir)/testsuite

bench: $(bin_PROGRAMS) $(check_PROGRAMS)
	$(PYTHON_ENVIRONMENT) $(or $(PYTHON),python3) $(srcdir)/testsuite/bench/run.py \
		--backtrail $(abs_builddir)/backtrail $(BENCHFLAGS)

CLEANFILES = testsuite.xml tests/*.log
