dist_man1_MANS = doc/backtrail.1
doc_DATA = $(wildcard $(srcdir)/doc/*.md)

examplesdir = $(docdir)/examples
examples_DATA = $(wildcard $(srcdir)/doc/examples/*.c $(srcdir)/doc/examples/*.cc)

completiondir = $(datadir)/bash-completion/completions
completion_DATA = doc/completion/backtrail

EXTRA_DIST += doc
