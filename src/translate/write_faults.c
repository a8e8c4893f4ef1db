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
 * The context of thread TID, if the block that it is running may have code in PAGE. A watched
 * block that stores saves its pointer first, and so does a system call, which has its own block.
 */
static struct thread_context *find_self_writer(struct translator *translator, pid_t tid,
					       struct page_range page)
{
	vector_for_each(each, &translator->contexts) {
		struct thread_context *context = *each;

		if (!context->running || context->task->tid != tid)
			continue;

		const struct exit *exit = cache_exit(
			&translator->cache, context_word_at(context, context->local->pointer));
		const struct block *block = exit ? exit->block : NULL;
		bool is_affected = block && block->is_watched &&
				   block->insns[0].kind != INSN_SYSCALL &&
				   block_overlaps(block, page.start, page.end);

		return is_affected ? context : NULL;
	}
	return NULL;
}

/*
 * A thread that may be about to change the rest of its own block is left waiting, until the main
 * thread has stopped it. It then tries again from a block that ends with the store.
 */
static void serve_fault(struct translator *translator, int fd, uint64_t address, pid_t tid)
{
	LOCK_TRANSLATOR(translator);
	uint64_t start = align_down(address, GUEST_PAGE_SIZE);
	struct page_range page = { start, start + GUEST_PAGE_SIZE };
	const struct source_page *source = cache_find_page(&translator->cache, address);
	bool was_watched = source && source->watch.state == PAGE_WATCHED;
	struct thread_context *writer =
		was_watched ? find_self_writer(translator, tid, page) : NULL;

	watch_note_write(&translator->cache, address, writer);
	if (writer)
		dispatch_escalate(translator, writer);
	else
		userfault_protect(fd, page, false);
}

static void *serve_faults(void *argument)
{
	struct fault_server *server = argument;
	struct pollfd fds[] = { { server->stop_fd, POLLIN }, { server->userfault_fd, POLLIN } };
	struct uffd_msg message;

	while (!fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), -1);
		if (read(server->userfault_fd, &message, sizeof(message)) == sizeof(message))
			serve_fault(server->translator, server->userfault_fd,
				    message.arg.pagefault.address,
				    (pid_t)message.arg.pagefault.feat.ptid);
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
