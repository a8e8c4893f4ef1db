/* When the pages of writable code are watched. */
#include "src/source/soft/soft.h"

#include "src/translate/cache/watch.h"

/* A recorder of values has its own use for userfaultfd, and only one can have a page. */
void soft_allow_watch(struct soft *soft)
{
	soft->translator.may_watch = !soft->base.ops->values;
}

void soft_stop_watching(struct soft *soft)
{
	write_faults_stop(&soft->translator);
	soft->base.process->has_watched_pages = false;
}

void soft_rule_out_watch(struct soft *soft)
{
	soft_stop_watching(soft);

	LOCK_TRANSLATOR(&soft->translator);
	soft->translator.may_watch = false;
	if (translator_is_installed(&soft->translator))
		filter_update(&soft->translator);
}

bool soft_may_begin_watch(const struct soft *soft)
{
	const struct translator *translator = &soft->translator;

	return translator->may_watch && !translator->fault_server &&
	       translator->cache.watch.watchable.count;
}

/* Threads' stacks are executable if the first one is, and the kernel cannot always wait there. */
void soft_check_stack(struct soft *soft)
{
	if (soft->translator.may_watch && soft->base.code->has_executable_stack)
		soft_rule_out_watch(soft);
}

void soft_update_watch(struct soft *soft, struct task *task)
{
	soft_check_stack(soft);
	if (!soft_may_begin_watch(soft))
		return;
	soft->base.process->has_watched_pages = write_faults_start(&soft->translator, task);
	if (!soft->base.process->has_watched_pages)
		soft_rule_out_watch(soft);
}
