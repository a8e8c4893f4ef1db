libprogram_a_SOURCES += \
	src/process/keeper.h \
	src/process/launch.h \
	src/process/watchpoint.h
