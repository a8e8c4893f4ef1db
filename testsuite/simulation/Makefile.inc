# Simulated trace hardware: preloaded by the end-to-end tests, and linked into tests/test_ring.
SIMULATED_MACHINE = \
	testsuite/simulation/bts.c \
	testsuite/simulation/core.c \
	testsuite/simulation/driver.h \
	testsuite/simulation/etm.c \
	testsuite/simulation/machine.h \
	testsuite/simulation/pt.c

check_LTLIBRARIES += testsuite/simulation/hardware.la
testsuite_simulation_hardware_la_SOURCES = \
	$(SIMULATED_MACHINE) \
	testsuite/simulation/preload.c \
	testsuite/simulation/preload.h \
	testsuite/simulation/processor.c \
	testsuite/simulation/processor.h \
	testsuite/simulation/stepper.c
# Without the sanitizers, since GDB loads it too.
testsuite_simulation_hardware_la_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(WARNING_CFLAGS)
testsuite_simulation_hardware_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
testsuite_simulation_hardware_la_LIBADD = -lZydis -ldl
