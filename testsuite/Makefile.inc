# End-to-end tests. To choose some: make check-e2e PYTESTFLAGS='-k reverse'
PYTHON_ENVIRONMENT = BACKTRAIL=$(abs_builddir)/backtrail PYTHONDONTWRITEBYTECODE=1

.PHONY: check-e2e bench
check-local: check-unit check-e2e

check-e2e: $(bin_PROGRAMS) $(check_PROGRAMS) $(check_LTLIBRARIES)
	@test -n "$(PYTHON)" || { echo "The tests need pytest, pytest-xdist and pexpect" \
		"(Debian packages python3-pytest-xdist and python3-pexpect)." >&2; exit 1; }
	@$(PYTHON_ENVIRONMENT) $(PYTHON) -m pytest -q -n auto -p no:cacheprovider -ra \
		--junitxml=$(abs_builddir)/testsuite.xml $(PYTESTFLAGS) $(srcdir)/testsuite

bench: $(bin_PROGRAMS) $(check_PROGRAMS)
	$(PYTHON_ENVIRONMENT) $(or $(PYTHON),python3) $(srcdir)/testsuite/bench/run.py \
		--backtrail $(abs_builddir)/backtrail $(BENCHFLAGS)

CLEANFILES = testsuite.xml tests/*.log
