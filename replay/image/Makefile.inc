libreplay_la_SOURCES += \
	replay/image/arch.h \
	replay/image/image.h \
	replay/image/insn.h \
	replay/image/space.h
