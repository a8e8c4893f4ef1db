libreplay_la_SOURCES += \
	replay/history/append.c \
	replay/history/call_stack.c \
	replay/history/chunk.c \
	replay/history/chunk.h \
	replay/history/cursor.c \
	replay/history/cursor.h \
	replay/history/decide.c \
	replay/history/history.c \
	replay/history/history.h \
	replay/history/lookup.c \
	replay/history/packer.c \
	replay/history/packer.h \
	replay/history/query.h \
	replay/history/resolver.c \
	replay/history/resolver.h \
	replay/history/rules.h \
	replay/history/run.c \
	replay/history/run.h \
	replay/history/run_table.h \
	replay/history/search.c \
	replay/history/store.c \
	replay/history/store.h \
	replay/history/view.c \
	replay/history/view.h \
	replay/history/visit.c
