/* The `step` source: every instruction is single-stepped. Slow, simple, and the ground truth. */
#include "src/source/software_ring.h"

struct step_thread {
	struct source_thread base;
	struct software_ring ring;
};

static struct software_ring *ring_of(struct source_thread *thread)
{
	return &((struct step_thread *)thread)->ring;
}

static struct bkt_error *step_open(struct source *source, struct task *task)
{
	source->buffer_size = software_ring_round_size(source->buffer_size);
	return NULL;
}

static struct bkt_error *step_add_thread(struct source_thread *thread)
{
	struct software_ring *ring = ring_of(thread);

	ring->thread = thread;
	ring->size = thread->source->buffer_size / sizeof(*ring->words);
	ring->kept = ring->size;
	ring->words = malloc(thread->source->buffer_size);
	return ring->words ? NULL : error_no_memory();
}

static void step_remove_thread(struct source_thread *thread)
{
	free(ring_of(thread)->words);
	vector_deinit(&ring_of(thread)->timestamps);
}

static struct bkt_error *step_plan(struct source_thread *thread, uint64_t budget,
				   enum source_plan *ret)
{
	*ret = PLAN_STEP;
	return software_ring_note_time(ring_of(thread));
}

static struct bkt_error *step_stepped(struct source_thread *thread, const struct run *insn)
{
	TRY(software_ring_add_insn(ring_of(thread), insn));
	return software_ring_note_time(ring_of(thread));
}

static struct bkt_error *step_mark(struct source_thread *thread, const struct mark *mark)
{
	return software_ring_add_mark(ring_of(thread), mark);
}

static struct bkt_error *step_read(struct source_thread *thread)
{
	return software_ring_read(ring_of(thread));
}

/* The target looks at the PC before each step, so there is nothing to arrange. */
static struct bkt_error *step_breakpoint(struct source *source, uint64_t address, bool set)
{
	return NULL;
}

const struct source_ops step_source = {
	.info = { .name = "step", .format = "Single-stepping", .default_buffer_size = 4 * MIB },
	.source_size = sizeof(struct source),
	.thread_size = sizeof(struct step_thread),
	.open = step_open,
	.add_thread = step_add_thread,
	.remove_thread = step_remove_thread,
	.plan = step_plan,
	.stepped = step_stepped,
	.mark = step_mark,
	.read = step_read,
	.breakpoint = step_breakpoint,
};
