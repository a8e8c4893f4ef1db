# The runtime is linked by itself, into a flat image that image.S includes and the program runs.
RECORDER_RUNTIME_FILES = \
	$(srcdir)/src/recorder/runtime/entry.S \
	$(srcdir)/src/recorder/runtime/foreign.S \
	$(srcdir)/src/recorder/runtime/runtime.c \
	$(wildcard $(srcdir)/src/syscall/outputs*.c)
RECORDER_RUNTIME_FLAGS = -O2 -ffreestanding -fPIE -fvisibility=hidden -mgeneral-regs-only \
	-fno-stack-protector -fno-asynchronous-unwind-tables -fcf-protection=none -U_FORTIFY_SOURCE \
	-nostdlib -static -Wl,--build-id=none -Wl,-T,$(srcdir)/src/recorder/runtime/image.lds

EXTRA_DIST += src/recorder/runtime/image.lds

if HOST_X86_64
libprogram_a_SOURCES += \
	src/recorder/async_io/aio.c \
	src/recorder/async_io/async_io.c \
	src/recorder/async_io/async_io.h \
	src/recorder/async_io/io_uring.c \
	src/recorder/async_io/ring.c \
	src/recorder/async_io/ring.h \
	src/recorder/chaos/chance.h \
	src/recorder/chaos/switch_points.c \
	src/recorder/chaos/switch_points.h \
	src/recorder/runtime/image.S \
	src/recorder/runtime/shared.h

recorder-runtime.bin: $(RECORDER_RUNTIME_FILES) src/recorder/runtime/image.lds \
		$(wildcard $(srcdir)/src/recorder/runtime/*.h $(srcdir)/src/syscall/*.[hi]* \
			   $(srcdir)/src/syscall/*/* $(srcdir)/replay/values/event*.h) \
		src/translate/x86/runtime.h src/translate/x86/foreign.h
	$(AM_V_CCLD)$(CC) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) -std=gnu11 $(WARNING_CFLAGS) \
		$(RECORDER_RUNTIME_FLAGS) -o $@ $(RECORDER_RUNTIME_FILES)

src/recorder/runtime/image.$(OBJEXT): recorder-runtime.bin
MOSTLYCLEANFILES += recorder-runtime.bin
endif
