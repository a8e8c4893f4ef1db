libreplay_la_SOURCES += \
	replay/image/arch.h \
	replay/image/disassemble.h \
	replay/image/image.h \
	replay/image/insn.h \
	replay/image/lookup.h \
	replay/image/saved.h \
	replay/image/space.h \
	replay/image/unwind.h
