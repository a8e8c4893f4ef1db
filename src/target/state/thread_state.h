/* A thread's registers and memory: in a live process, in a full recording, or in its history. */
#ifndef BACKTRAIL_TARGET_STATE_THREAD_STATE_H
#define BACKTRAIL_TARGET_STATE_THREAD_STATE_H

#include "src/target/target.h"

/* A plain value. It is valid until the thread moves. */
struct thread_state {
	const struct thread_state_ops *ops;
	struct target *target;
	uint32_t id;
	uint64_t number; /* In the thread's history; 0 for wherever the thread is. */
};

/* Each is described at the function that calls it, below. Any of them may refuse. */
struct thread_state_ops {
	bool (*has_values)(struct thread_state state);
	const struct space *(*get_space)(struct thread_state state); /* It may be NULL. */
	struct bkt_error *(*locate)(struct thread_state state, struct code_location *ret);
	struct bkt_error *(*get_registers)(struct thread_state state, struct registers *ret);
	struct bkt_error *(*get_regset)(struct thread_state state, unsigned note_type, void *buffer,
					size_t *size);
	struct bkt_error *(*set_regset)(struct thread_state state, unsigned note_type,
					const void *buffer, size_t size);
	size_t (*read_memory)(struct thread_state state, uint64_t address, void *buffer,
			      size_t size);
	struct bkt_error *(*write_memory)(struct thread_state state, uint64_t address,
					  const void *buffer, size_t size);
	struct bkt_error *(*get_siginfo)(struct thread_state state, siginfo_t *ret);
	struct bkt_error *(*set_siginfo)(struct thread_state state, const siginfo_t *info);
};

extern const struct thread_state_ops live_state_ops;
extern const struct thread_state_ops history_state_ops;
extern const struct thread_state_ops value_state_ops;

/* The thread where it is: at its replay position if it has one. */
struct thread_state target_thread_state(struct target *target, uint32_t id);

/* The thread as it was before instruction NUMBER of its history, without moving it there. */
struct thread_state target_past_state(struct target *target, uint32_t id, uint64_t number);

/* Whether all registers and memory are known, so that the stack can be unwound. */
static inline bool state_has_values(struct thread_state state)
{
	return state.ops->has_values(state);
}

/* The mappings at the thread's time, if those are known; else the newest. */
static inline const struct space *state_space(struct thread_state state)
{
	return state.ops->get_space ? state.ops->get_space(state) : &state.target->trace->space;
}

/* The PC, and the mapping that it is in. */
MUST_CHECK static inline struct bkt_error *state_locate(struct thread_state state,
							struct code_location *ret)
{
	return state.ops->locate(state, ret);
}

/* The general registers, as far as they are known. The PC always is. */
MUST_CHECK static inline struct bkt_error *state_get_registers(struct thread_state state,
							       struct registers *ret)
{
	return state.ops->get_registers(state, ret);
}

/* The kernel's register set NOTE_TYPE, such as NT_PRSTATUS. *SIZE comes in as BUFFER's. */
MUST_CHECK static inline struct bkt_error *
state_get_regset(struct thread_state state, unsigned note_type, void *buffer, size_t *size)
{
	return state.ops->get_regset(state, note_type, buffer, size);
}

MUST_CHECK static inline struct bkt_error *
state_set_regset(struct thread_state state, unsigned note_type, const void *buffer, size_t size)
{
	return state.ops->set_regset(state, note_type, buffer, size);
}

/* Returns how many bytes could be read. Breakpoints never show. The thread may be running. */
static inline size_t state_read_memory(struct thread_state state, uint64_t address, void *buffer,
				       size_t size)
{
	return state.ops->read_memory(state, address, buffer, size);
}

MUST_CHECK static inline struct bkt_error *
state_write_memory(struct thread_state state, uint64_t address, const void *buffer, size_t size)
{
	return state.ops->write_memory(state, address, buffer, size);
}

/* Of the last signal that the thread reported. */
MUST_CHECK static inline struct bkt_error *state_get_siginfo(struct thread_state state,
							     siginfo_t *ret)
{
	return state.ops->get_siginfo(state, ret);
}

MUST_CHECK static inline struct bkt_error *state_set_siginfo(struct thread_state state,
							     const siginfo_t *info)
{
	return state.ops->set_siginfo(state, info);
}

/* Both give 0 if the register is not known. */
uint64_t state_pc(struct thread_state state);
uint64_t state_sp(struct thread_state state);

/* An error, in GDB's words, unless all of it can be read. */
MUST_CHECK struct bkt_error *state_read_exactly(struct thread_state state, uint64_t address,
						void *buffer, size_t size);

/* Whether ADDRESS, which cannot be read, was mapped at this time of a full recording. */
bool state_is_unrecorded(struct thread_state state, uint64_t address);

/* The mapping at ADDRESS as the thread sees it. */
mapping_id state_mapping_at(struct thread_state state, uint64_t address);

/* Where the thread's storage is for the module with LINK_MAP, or with 0 for the program. */
MUST_CHECK struct bkt_error *state_thread_local_base(struct thread_state state, uint64_t link_map,
						     uint64_t *ret);

#endif
