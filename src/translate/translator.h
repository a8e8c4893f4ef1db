/*
 * The translator of one address space. A thread of ours, the dispatcher, answers the program's
 * threads without stopping them. What needs ptrace it escalates to the main thread, which stops the
 * thread that asked and makes it native: so a stopped thread is never in the cache.
 */
#ifndef BACKTRAIL_TRANSLATE_TRANSLATOR_H
#define BACKTRAIL_TRANSLATE_TRANSLATOR_H

#include <semaphore.h>

#include "src/translate/cache/cache.h"
#include "src/translate/guest_memory.h"
#include "src/translate/persist/persistence.h"
#include "src/translate/thread_context.h"
#include "src/translate/tuning.h"

struct translator {
	pthread_mutex_t lock; /* For all of this, the contexts included. */
	struct guest_memory memory;
	struct cache cache;
	struct persistence persistence;
	context_vector contexts;
	/* Both have room for all contexts. */
	context_vector free_contexts;
	context_vector notified; /* They are escalated, or have words to drain. */

	enum soft_tuning tuning;

	/* For recording values: room after each ring, and which other calls need a stop. */
	size_t context_extra;
	bool (*needs_stop)(void *argument, const struct syscall *call);
	void *needs_stop_argument;

	bool makes_calls_natively; /* Because a filter checks where each comes from. */
	bool has_address_limit;
	bool may_watch;     /* Writable code, now or once there is some. */
	bool has_huge_ring; /* In the first context. */
	bool forbids_rdtsc; /* A thread does, and new ones may have inherited that. */

	int event_fd; /* Readable when a context has been notified. */
	pthread_t dispatcher;
	sem_t dispatcher_ready;
	bool has_dispatcher;
	atomic_bool stopping;
	struct fault_server *fault_server; /* NULL unless writable code is watched. */
};

static inline struct translator *translator_lock(struct translator *translator)
{
	pthread_mutex_lock(&translator->lock);
	return translator;
}

static inline void translator_unlock(struct translator **translator)
{
	pthread_mutex_unlock(&(*translator)->lock);
}

/* Holds the lock to the end of the enclosing block. */
#define LOCK_TRANSLATOR(which)                                                                     \
	CLEANUP(translator_unlock)                                                                 \
	__attribute__((unused)) struct translator *locked_ = translator_lock(which)

/* translator.c. These take the lock themselves. */

MUST_CHECK struct bkt_error *translator_init(struct translator *translator,
					     const struct process *process,
					     struct rseq_sections *rseq);
void translator_deinit(struct translator *translator);

static inline bool translator_is_installed(const struct translator *translator)
{
	return translator->memory.shared.bytes;
}

/* Moves into the program, and out again. No thread is in the cache. TASK may be NULL to leave. */
MUST_CHECK struct bkt_error *translator_install(struct translator *translator, struct task *task);
void translator_uninstall(struct translator *translator, struct task *task);

/* Before translator_uninstall(): HEIR gets what it takes to decode rings, until it releases that.
 */
void translator_hand_over_blocks(struct translator *translator, struct translator *heir);
void translator_release_blocks(struct translator *translator);

/* Empties the cache. No thread is in it, and no ring names an exit. */
void translator_flush(struct translator *translator);

/* Lets a child that is about to be forked have what has been translated so far. */
void translator_share_blocks(struct translator *translator);

/* Whether the process's seccomp filters, as they are now, call for translator_obey_seccomp(). */
bool translator_defies_seccomp(const struct translator *translator);

/* From now on, threads make no call that a filter could refuse or tell from the program's own. */
void translator_obey_seccomp(struct translator *translator);

/* Sets contexts aside for later threads, as many of the COUNT as there is room for. */
void translator_reserve_contexts(struct translator *translator, struct task *task,
				 size_t ring_words, size_t count);

/* Adds an arena for the code at NEAR, or else sets has_all_arenas. The first must succeed. */
MUST_CHECK struct bkt_error *translator_grow(struct translator *translator, struct task *task,
					     uint64_t near, uint64_t cache_size);

MUST_CHECK struct bkt_error *translator_take_context(struct translator *translator,
						     struct task *task, size_t ring_words,
						     struct thread_context **ret);

/* Its thread has written USED_WORDS to the ring. */
void translator_free_context(struct translator *translator, struct thread_context *context,
			     uint64_t used_words);

/* How many contexts have been notified, and the first of them, which then is so no more. */
size_t translator_count_notified(struct translator *translator);
struct thread_context *translator_take_notified(struct translator *translator);

/* With the lock held: has the main thread look at CONTEXT. */
void translator_notify(struct translator *translator, struct thread_context *context);

/* Asks a running thread to leave the cache by itself, so that no system call is interrupted. */
void translator_request_exit(struct translator *translator, struct thread_context *context);

/* With the lock held: as cache_resolve(), for a thread that needs ADDRESS. */
MUST_CHECK struct bkt_error *translator_resolve(struct translator *translator, uint64_t address,
						bool with_ibl_stub, struct resolution *ret);

/* syscall_filter.c */

enum call_way {
	CALL_UNSEEN,
	CALL_REPORTED, /* It is made from the cache, and the main thread then follows it. */
	CALL_STOPPED,
};

/* Both with the lock held. The first tells the runtime which calls to ask about. */
void filter_update(struct translator *translator);
enum call_way filter_call(const struct translator *translator, const struct syscall *call);

/* Whether writable code must no longer be watched when CALL is made. */
bool filter_rules_out_watch(const struct translator *translator, const struct syscall *call);

/* Takes the lock. The process's limit on its address space may have changed. */
void filter_follow_address_limit(struct translator *translator);

/* tune.c */

/* Takes the lock. Returns whether any thread has been busy since the last call. */
bool tune_running_threads(struct translator *translator);

/* With the lock held: tunes by the few words before HEAD. */
void tune_at_once(struct cache *cache, const struct thread_context *context, uint64_t head);

/* With the lock held: notes which blocks the words before HEAD have run. */
void tune_block_lists(struct translator *translator, struct thread_context *context, uint64_t head);

/* write_faults.c. These take the lock. */

/* Begins to watch writable code, if the process may do that. TASK is stopped. */
bool write_faults_start(struct translator *translator, struct task *task);
void write_faults_stop(struct translator *translator);

/* We are about to die, and the pages to lose their protection. The lock is never given back. */
void write_faults_abandon(struct translator *translator);

/* dispatch.c */

/* With the lock held: has the main thread stop CONTEXT's thread, which is running. */
void dispatch_escalate(struct translator *translator, struct thread_context *context);

MUST_CHECK struct bkt_error *dispatcher_start(struct translator *translator);
void dispatcher_wake(struct translator *translator);
void dispatcher_stop(struct translator *translator);

/*
 * With the lock held: answers CONTEXT's request, if it has one that can be answered now. Returns
 * whether the thread got an answer without going to sleep for it.
 */
bool dispatch_request(struct translator *translator, struct thread_context *context);

#endif
