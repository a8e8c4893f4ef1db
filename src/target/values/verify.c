/* A replayer belongs to one process, so each core gets a forked worker with one of its own. */
#include "src/target/values/verify.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "replay/base/helper_thread.h"
#include "src/replayer/replayer.h"

enum {
	MESSAGE_SIZE = 480,
	PROGRESS_MS = 100,
};

enum outcome_kind {
	OUTCOME_NONE,
	OUTCOME_VERIFIED,
	OUTCOME_LOST,
	OUTCOME_FAILED,
};

struct outcome {
	enum outcome_kind kind;
	uint64_t start; /* The times of a loss. */
	uint64_t end;
	char message[MESSAGE_SIZE];
};

/* The memory that all workers share. */
struct work_list {
	atomic_size_t next;
	atomic_uint_fast64_t instructions_done;
	atomic_bool should_stop;
	size_t count;
	struct outcome outcomes[]; /* Of each interval. */
};

struct worker {
	struct trace *trace;
	struct work_list *list;
	const struct observer *observer; /* NULL in a forked one. */
};

void verification_deinit(struct verification *verification)
{
	lost_ranges_deinit(&verification->lost);
}

static uint64_t interval_length(const struct values *values, size_t index)
{
	return values_checkpoint_position(values, index + 1).time -
	       values_checkpoint_position(values, index).time;
}

static bool may_go_on(const struct worker *worker)
{
	const struct values *values = worker->trace->values;
	uint64_t total = values_end(values).time - values_checkpoint_position(values, 0).time;
	struct bkt_error *error = observer_progress(worker->observer, "Verifying",
						    worker->list->instructions_done, total);

	if (error)
		worker->list->should_stop = true;
	error_free(error);
	return !worker->list->should_stop;
}

static bool observe_replay(void *worker, const char *activity, uint64_t done, uint64_t total)
{
	return may_go_on(worker);
}

static void verify_interval(struct worker *worker, struct replayer **replayer, size_t index)
{
	struct outcome *outcome = &worker->list->outcomes[index];
	struct bkt_error *error = *replayer ? NULL : replayer_create(worker->trace, replayer);
	struct value_loss loss = { 0 };

	if (!error)
		error = replayer_verify(*replayer, index, &loss);
	if (error) {
		*outcome = (struct outcome){ OUTCOME_FAILED };
		snprintf(outcome->message, sizeof(outcome->message), "%s", error->message);
		worker->list->should_stop = true;
	} else if (loss.reason) {
		*outcome = (struct outcome){ OUTCOME_LOST, loss.start, loss.end };
		snprintf(outcome->message, sizeof(outcome->message), "%s", loss.reason);
	} else {
		outcome->kind = OUTCOME_VERIFIED;
	}
	error_free(error);
	worker->list->instructions_done += interval_length(worker->trace->values, index);
}

static void work(struct worker *worker)
{
	const struct observer *original = worker->trace->observer;
	struct observer observer = { .progress = observe_replay, .context = worker };
	struct replayer *replayer = NULL;
	size_t index;

	worker->trace->observer = &observer;
	while (may_go_on(worker) && (index = worker->list->next++) < worker->list->count)
		verify_interval(worker, &replayer, index);
	if (replayer)
		replayer_destroy(replayer);
	worker->trace->observer = original;
}

/* Where no worker can be started, we do the work ourselves. */
static struct bkt_error *share_work(struct worker *leader, size_t worker_count)
{
	AUTO_VECTOR VECTOR(pid_t) pids = { 0 };
	int ends[2];

	TRY(vector_reserve(&pids, worker_count));
	/* Nothing is written to it: it hangs up once all workers have ended. */
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "cannot make a pipe");
	while (worker_count > 1 && pids.count < worker_count) {
		pid_t pid = fork();

		if (pid < 0)
			break;
		if (pid == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			work(&(struct worker){ leader->trace, leader->list });
			_exit(EXIT_SUCCESS);
		}
		pids.items[pids.count++] = pid;
	}
	close(ends[1]);
	if (!pids.count)
		work(leader);
	while (pids.count && poll(&(struct pollfd){ .fd = ends[0] }, 1, PROGRESS_MS) <= 0)
		may_go_on(leader);
	close(ends[0]);
	vector_for_each(pid, &pids)
		TEMP_FAILURE_RETRY(waitpid(*pid, NULL, 0));
	return observer_progress(leader->observer, "Verifying", 1, 1);
}

static struct bkt_error *add_loss(struct values *values, size_t index,
				  const struct outcome *outcome, struct verification *ret)
{
	uint64_t start = values_checkpoint_position(values, index).time;
	uint64_t end = start + interval_length(values, index);

	/* A loss may span intervals, each of which reports it. */
	start = MAX(start, outcome->start);
	end = MAX(start, MIN(end, outcome->end));
	ret->lost_intervals++;
	ret->verified -= end - start;
	return lost_ranges_add(&ret->lost, values, start, end, outcome->message);
}

static struct bkt_error *sum_up(struct values *values, const struct work_list *list,
				struct verification *ret)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->outcomes[i].kind == OUTCOME_FAILED)
			return error_new(BKT_ERROR_BAD_DATA, "%s", list->outcomes[i].message);
	}
	for (size_t i = 0; i < list->count; i++) {
		const struct outcome *outcome = &list->outcomes[i];
		uint64_t length = interval_length(values, i);

		if (outcome->kind == OUTCOME_NONE)
			return error_new(BKT_ERROR_SYSTEM,
					 "the process that replayed interval %zu ended early", i);
		ret->intervals += length || outcome->kind == OUTCOME_LOST;
		ret->instructions += length;
		ret->verified += length;
		if (outcome->kind == OUTCOME_LOST)
			TRY(add_loss(values, i, outcome, ret));
		else if (i + 1 == list->count)
			ret->tail = length;
	}
	return NULL;
}

struct bkt_error *verify_values(struct trace *trace, struct verification *ret)
{
	*ret = (struct verification){ 0 };
	if (!trace->values)
		return error_new(
			BKT_ERROR_INVALID,
			"this trace has no values: make one with 'backtrail record --full'");

	size_t count = values_checkpoint_count(trace->values);
	if (!count)
		return error_new(BKT_ERROR_BAD_DATA,
				 "the recording ends before its first checkpoint");

	size_t size = sizeof(struct work_list) + count * sizeof(struct outcome);
	struct work_list *list =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (list == MAP_FAILED)
		return error_no_memory();
	list->count = count;

	/* The last interval is nearly always empty, and is not worth a worker. */
	struct worker leader = { trace, list, trace->observer };
	struct bkt_error *error = share_work(&leader, MIN(usable_cores(), count - 1));
	if (!error)
		error = sum_up(trace->values, list, ret);
	munmap(list, size);
	return error;
}
