/*
 * Follows calls and returns, and logs each push and pop. Where a program repeats itself, the depths
 * in the log show which few of those do not cancel out, and only they are made again.
 */
#ifndef BACKTRAIL_HISTORY_CALLS_STACK_LOG_H
#define BACKTRAIL_HISTORY_CALLS_STACK_LOG_H

#include "replay/history/calls/path.h"
#include "replay/history/calls/rules.h"
#include "replay/history/id_strings.h"

enum {
	MAX_STACK_CHANGES = UINT16_MAX,
	/* A step may pop a call and all the tail calls above it. */
	MAX_PATH_CHANGES = MAX_PATH_INSNS * (MAX_TAIL_CALLS + 1),
	CHANGES_AT_ONCE = 32,
	/* In place of an activation's kind, for a change that only looks at the top. */
	LOGGED_REJOIN = ACTIVATION_KIND_COUNT,
};

/* Each array is by change. */
struct stack_changes {
	uint8_t before_depths[CHANGES_AT_ONCE]; /* A search backwards may read these. */
	uint8_t depths[MAX_STACK_CHANGES + 2 * CHANGES_AT_ONCE]; /* Before it. They wrap around. */
	uint16_t originals[MAX_STACK_CHANGES + CHANGES_AT_ONCE]; /* The change that it repeats. */
	struct activation activations[MAX_STACK_CHANGES]; /* That an original pushed or popped. */
};

struct stack_log {
	struct stack_changes *changes;
	size_t count;
	const struct run_summary *summaries;
	struct activation *top;
	struct activation *lowest; /* Or lower, as undoing leaves it. */
};

static inline void stack_log_add(struct stack_log *log, struct activation activation, int move)
{
	struct stack_changes *changes = log->changes;
	size_t index = log->count++;

	changes->depths[index + 1] = changes->depths[index] + move;
	changes->originals[index] = (uint16_t)index;
	changes->activations[index] = activation;
}

static inline void stack_log_push(struct stack_log *log, struct activation activation)
{
	stack_log_add(log, activation, 1);
	*++log->top = activation;
}

static inline void stack_log_pop(struct stack_log *log)
{
	stack_log_add(log, *log->top--, -1);
	log->lowest = MIN(log->lowest, log->top);
}

/* Takes back the changes from FIRST on, which are all originals. */
static inline void stack_log_undo(struct stack_log *log, size_t first)
{
	const uint8_t *depths = log->changes->depths;

	for (; log->count > first; log->count--) {
		if (log->changes->activations[log->count - 1].kind == LOGGED_REJOIN)
			continue;
		if ((uint8_t)(depths[log->count] - depths[log->count - 1]) == 1)
			log->top--;
		else
			*++log->top = log->changes->activations[log->count - 1];
	}
}

static inline void stack_log_tail_call(struct stack_log *log, run_id id)
{
	if (log->top->tail_calls >= MAX_TAIL_CALLS)
		stack_log_pop(log);
	stack_log_push(log,
		       (struct activation){ id, ACTIVATION_TAIL_CALL, log->top->tail_calls + 1 });
}

/* False, with nothing changed, unless the newest call returns to ADDRESS. */
static inline bool stack_log_return(struct stack_log *log, uint32_t address)
{
	const struct activation *call = log->top - log->top->tail_calls;

	if (call->kind != ACTIVATION_CALL || log->summaries[call->id].end != address)
		return false;
	while (log->top >= call)
		stack_log_pop(log);
	return true;
}

/* It is logged like a pop and a push, so that a repeat finds it if it looks at an older top. */
static inline bool stack_log_rejoin(struct stack_log *log)
{
	if (log->top->kind == ACTIVATION_TAIL_CALL)
		return false;
	stack_log_add(log, (struct activation){ .kind = LOGGED_REJOIN }, -1);
	stack_log_add(log, (struct activation){ .kind = LOGGED_REJOIN }, 1);
	return true;
}

/* False, with nothing changed, if the resolver must decide. */
__attribute__((always_inline)) static inline bool stack_log_step(struct stack_log *log,
								 struct open_step step)
{
	if (step.effect == STACK_CALL)
		stack_log_push(log, (struct activation){ step.operand, ACTIVATION_CALL });
	else if (step.effect == STACK_RETURN)
		return stack_log_return(log, step.operand);
	else if (step.effect == STACK_TAIL_CALL)
		stack_log_tail_call(log, step.operand);
	else if (step.effect == STACK_REJOIN)
		return stack_log_rejoin(log);
	return step.effect != STACK_UNDECIDED;
}

/* The step from one path to the next. Returns whether it begins a segment. */
__attribute__((always_inline)) static inline bool
step_between_paths(const struct run_summary *summaries, const struct path *from,
		   const struct path *to, struct open_step *ret)
{
	if (from->exit_key == to->entry_key) {
		*ret = (struct open_step){ STACK_KEPT };
		return false;
	}
	if (from->exit_flags == RUN_RETURNS)
		*ret = (struct open_step){ STACK_RETURN, to->start };
	else if (from->exit_flags == RUN_CALLS && from->end != to->start)
		*ret = (struct open_step){ STACK_CALL, from->ids[from->count - 1] };
	else
		return describe_step(summaries, from->ids[from->count - 1], to->ids[0], ret);
	return true;
}

/*
 * Follows the step from FROM to TO and those inside TO, and says whether the first begins a
 * segment. False, with nothing changed, if the resolver must decide.
 */
__attribute__((always_inline)) static inline bool stack_log_follow(struct stack_log *log,
								   const struct path *from,
								   const struct path *to,
								   bool *begins_segment)
{
	size_t first = log->count;
	struct open_step step;

	if (to->needs_resolver)
		return false;
	*begins_segment = step_between_paths(log->summaries, from, to, &step);
	if (!stack_log_step(log, step))
		return false;
	for (size_t i = 0; i < to->open_steps; i++) {
		if (!stack_log_step(log, path_open_steps(to)[i])) {
			stack_log_undo(log, first);
			return false;
		}
	}
	return true;
}

/* Whether what popped LOGGED would pop FOUND. Several runs may end with one call. */
static inline bool pops_alike(const struct stack_log *log, const struct activation *found,
			      const struct activation *logged)
{
	if (!memcmp(found, logged, sizeof(*found)))
		return true;
	return found->kind == logged->kind && found->tail_calls == logged->tail_calls &&
	       (found->kind == ACTIVATION_TAIL_CALL ||
		log->summaries[found->id].end == log->summaries[logged->id].end);
}

static inline const struct activation *stack_log_activation(const struct stack_log *log,
							    size_t index)
{
	return &log->changes->activations[log->changes->originals[index]];
}

/* Copies CHANGES_AT_ONCE changes, with SHIFT added to the depths after them. */
static inline void stack_changes_copy(struct stack_changes *changes, size_t to, size_t from,
				      uint8_t shift)
{
	typedef uint8_t bytes __attribute__((vector_size(CHANGES_AT_ONCE), aligned(1), may_alias));
	const bytes *originals = (bytes *)&changes->originals[from];
	bytes *new_originals = (bytes *)&changes->originals[to];
	bytes first = originals[0];
	bytes second = originals[1];

	*(bytes *)&changes->depths[to + 1] = *(bytes *)&changes->depths[from + 1] + shift;
	new_originals[0] = first;
	new_originals[1] = second;
}

/* The last change before *END that begins at DEPTH. *END is lowered for the next search. */
static inline size_t last_change_from(const struct stack_changes *changes, size_t *end,
				      uint8_t depth)
{
	const uint8_t *depths = (const uint8_t *)changes + offsetof(struct stack_changes, depths);
	uint32_t found;

	while (!(found = mask_of_equal_32(depths + *end - CHANGES_AT_ONCE, depth)))
		*end -= CHANGES_AT_ONCE;
	return *end - 1 - __builtin_clz(found);
}

/* The same, for a true push. */
static inline size_t last_push_from(const struct stack_log *log, size_t *end, uint8_t depth)
{
	size_t push = last_change_from(log->changes, end, depth);

	while (__builtin_expect(stack_log_activation(log, push)->kind == LOGGED_REJOIN, false)) {
		*end = push;
		push = last_change_from(log->changes, end, depth);
	}
	return push;
}

/*
 * Makes the COUNT changes from FIRST on again, and returns COUNT. If one does not fit the stack, it
 * makes none, and returns how many come before that one.
 */
static inline size_t stack_log_repeat(struct stack_log *log, size_t first, size_t count)
{
	struct stack_changes *changes = log->changes;
	const uint8_t *depths = changes->depths + first;
	const uint8_t shift = changes->depths[log->count] - depths[0];
	struct activation *top = log->top;
	uint8_t depth = depths[0];
	size_t done = 0;

	/* What first reaches a lower depth pops an older activation, unless the depths wrap. */
	do {
		uint32_t wanted = ((uint64_t)1 << MIN(count - done, CHANGES_AT_ONCE)) - 1;
		uint32_t found;

		while ((found = mask_of_equal_32(depths + done + 1, depth - 1) & wanted)) {
			size_t pop = done + __builtin_ctz(found);
			const struct activation *logged = stack_log_activation(log, first + pop);

			if (depths[pop] != depth)
				return pop;
			if (__builtin_expect(!pops_alike(log, top, logged), false)) {
				if (logged->kind != LOGGED_REJOIN ||
				    top->kind == ACTIVATION_TAIL_CALL)
					return pop;
				wanted &= ~(found & -found);
				continue;
			}
			top--;
			depth--;
		}
		stack_changes_copy(changes, log->count + done, first + done, shift);
		done += CHANGES_AT_ONCE;
	} while (done < count);

	/* What last leaves a depth pushes an activation that stays. Only the lowest can fail. */
	size_t pushes = (uint8_t)(depths[count] - depth);
	if (pushes) {
		size_t end = first + count;
		size_t push = last_push_from(log, &end, depth);
		const struct activation *pushed = stack_log_activation(log, push);

		if (pushed->tail_calls && pushed->tail_calls != top->tail_calls + 1)
			return push - first;
		top[1] = *pushed;
		end = first + count;
		for (size_t i = pushes - 1; i; i--)
			top[i + 1] =
				*stack_log_activation(log, last_push_from(log, &end, depth + i));
	}
	log->lowest = MIN(log->lowest, top);
	log->top = top + pushes;
	log->count += count;
	return count;
}

#endif
