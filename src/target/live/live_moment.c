/* What a process's failure needs kept: the history before it, and which thread did what. */
#include "src/target/live/live_private.h"

#include <sys/syscall.h>

struct bkt_error *live_record_freeze(struct live *live, struct live_thread *shown)
{
	struct thread *thread = thread_of(shown);

	if (!thread->recording)
		return NULL;
	source_make_room_to_freeze(thread->recording);
	TRY(live_record_fetch(live, shown));
	thread->recording->is_frozen = true;
	return NULL;
}

void live_watch_handler(struct live *live, struct live_thread *thread)
{
	live->handler = (struct watched_handler){ .thread_id = thread->id };
}

uint64_t live_handler_stack(const struct live *live)
{
	return live->handler.depth ? live->handler.sp : 0;
}

void live_note_handler_entry(struct live *live, struct thread *thread)
{
	struct watched_handler *handler = &live->handler;

	if (handler->thread_id == thread->shown.id && handler->depth++ == 0)
		handler->sp = host_sp(thread->task);
}

void live_note_handler_return(struct live *live, struct thread *thread)
{
	struct watched_handler *handler = &live->handler;

	if (handler->thread_id == thread->shown.id && handler->depth && --handler->depth == 0)
		handler->thread_id = 0;
}

struct bkt_error *live_note_thread_end(struct live *live, struct thread *thread)
{
	if (!thread->recording || live->last_thread_id == 1 || thread->task->stop != STOP_EXITING ||
	    host_current_syscall(thread->task) != SYS_exit_group)
		return NULL;
	return trace_set_fact(live->trace, FACT_ENDING_THREAD, "%u", thread->shown.id);
}
