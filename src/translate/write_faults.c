/* The thread that lets writes to watched pages go on, once the blocks of those are out of use. */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "replay/base/helper_thread.h"
#include "replay/base/log.h"
#include "src/process/pages/userfault.h"
#include "src/translate/cache/watch.h"
#include "src/translate/translator.h"

enum {
	LOCK_PATIENCE_SECONDS = 1
};

struct fault_server {
	struct translator *translator;
	int userfault_fd;
	int stop_fd;
	pthread_t thread;
	LIST_ENTRY(fault_server) link;
};

static LIST_HEAD(, fault_server) servers;

/*
 * The last block that the thread is known to have entered, or NULL between blocks. A watched block
 * that stores saves its pointer first, and so does a system call, which has its own block.
 */
static const struct block *last_known_block(const struct cache *cache,
					    const struct thread_context *context)
{
	uint32_t request = atomic_load(&context->local->request);
	uint64_t pointer = context->local->pointer;

	if (request == REASON_DIRECT || request == REASON_INDIRECT)
		return NULL;
	if (context_position(context, pointer) == context->sent_at)
		return context->sent_to;

	const struct exit *exit = cache_exit(cache, context_word_at(context, pointer));
	return exit ? exit->block : NULL;
}

/* Were PAGE writable, the thread could change the rest of the block that it is in. */
static bool relies_on_page(const struct cache *cache, const struct thread_context *context,
			   struct page_range page)
{
	const struct block *block = context->running ? last_known_block(cache, context) : NULL;

	return block && block->is_watched && block->insns[0].kind != INSN_SYSCALL &&
	       block_overlaps(block, page.start, page.end);
}

/* Returns whether there are any. */
static bool stop_relying_threads(struct translator *translator, struct page_range page)
{
	bool has_found = false;

	vector_for_each(context, &translator->contexts) {
		if (!relies_on_page(&translator->cache, *context, page))
			continue;
		has_found = true;
		if ((*context)->escalated)
			continue;
		LOG(LOG_TRANSLATE, "thread %d must leave page %#lx", (*context)->task->tid,
		    page.start);
		dispatch_escalate(translator, *context);
	}
	return has_found;
}

static const struct thread_context *find_running(const struct translator *translator, pid_t tid)
{
	vector_for_each(context, &translator->contexts) {
		if ((*context)->running && (*context)->task->tid == tid)
			return *context;
	}
	return NULL;
}

/*
 * The page stays protected until the main thread has stopped all threads that rely on it. If the
 * writer is one, it then tries again from a block that ends with the store. Any other writer faults
 * again meanwhile, unless it is outside the cache, where the main thread may be waiting for it.
 */
static void serve_fault(struct translator *translator, int fd)
{
	/* Taken first, so that the writer is still where it faulted. */
	LOCK_TRANSLATOR(translator);
	struct uffd_msg message;

	if (read(fd, &message, sizeof(message)) != sizeof(message))
		return;

	uint64_t start = align_down(message.arg.pagefault.address, GUEST_PAGE_SIZE);
	struct page_range page = { start, start + GUEST_PAGE_SIZE };
	const struct thread_context *writer =
		find_running(translator, (pid_t)message.arg.pagefault.feat.ptid);
	bool writes_itself = writer && relies_on_page(&translator->cache, writer, page);

	watch_note_write(&translator->cache, start, writes_itself);
	if (!writer || !stop_relying_threads(translator, page))
		userfault_protect(fd, page, false);
	else if (!writes_itself)
		userfault_wake(fd, page);
}

static void *serve_faults(void *argument)
{
	struct fault_server *server = argument;
	struct pollfd fds[] = { { server->stop_fd, POLLIN }, { server->userfault_fd, POLLIN } };

	while (!fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), -1);
		serve_fault(server->translator, server->userfault_fd);
	}
	return NULL;
}

/* A child's copy of a descriptor would keep the pages protected after our death. */
static void close_in_child(void)
{
	for (struct fault_server *each = LIST_FIRST(&servers); each; each = LIST_NEXT(each, link))
		close(each->userfault_fd);
	LIST_INIT(&servers);
}

static void watch_for_children(void)
{
	pthread_atfork(NULL, NULL, close_in_child);
}

static void free_server(struct fault_server *server)
{
	close_at_exit(&server->userfault_fd);
	close_at_exit(&server->stop_fd);
	free(server);
}

/* Without UFFD_USER_MODE_ONLY, so that the kernel's own writes wait as well, and do not fail. */
bool write_faults_start(struct translator *translator, struct task *task)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct fault_server *server = malloc(sizeof(*server));

	if (!server)
		return false;
	*server = (struct fault_server){
		.translator = translator,
		.userfault_fd = userfault_open(
			task, 0, UFFD_FEATURE_THREAD_ID | FEATURE_PROTECTS_UNPOPULATED),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
	};
	if (server->userfault_fd < 0 || server->stop_fd < 0 ||
	    helper_thread_create(&server->thread, NULL, serve_faults, server)) {
		LOG(LOG_TRANSLATE, "writable code cannot be watched");
		free_server(server);
		return false;
	}
	pthread_once(&once, watch_for_children);
	LIST_INSERT_HEAD(&servers, server, link);
	translator->fault_server = server;

	LOCK_TRANSLATOR(translator);
	watch_begin(&translator->cache, server->userfault_fd);
	return true;
}

void write_faults_stop(struct translator *translator)
{
	struct fault_server *server = TAKE(translator->fault_server);

	if (!server)
		return;
	eventfd_write(server->stop_fd, 1);
	pthread_join(server->thread, NULL);

	LOCK_TRANSLATOR(translator);
	watch_end(&translator->cache);
	LIST_REMOVE(server, link);
	free_server(server);
}

/* If the lock cannot be had, the thread that has crashed holds it, and will never go on. */
void write_faults_abandon(struct translator *translator)
{
	struct timespec deadline;

	if (!translator->fault_server)
		return;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += LOCK_PATIENCE_SECONDS;
	pthread_mutex_timedlock(&translator->lock, &deadline);
	watch_abandon(&translator->cache);
}
