libreplay_la_SOURCES += \
	replay/image/arch.c \
	replay/image/arch.h \
	replay/image/disassemble.c \
	replay/image/disassemble.h \
	replay/image/image.h \
	replay/image/insn.c \
	replay/image/insn.h \
	replay/image/insn_arm.c \
	replay/image/insn_arm.h \
	replay/image/lookup.h \
	replay/image/saved.h \
	replay/image/space.c \
	replay/image/space.h \
	replay/image/unwind.h
