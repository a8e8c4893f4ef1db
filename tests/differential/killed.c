/* cache_leave() is wrapped, and is first given copies of all that it changes. */
#include "tests/differential/killed.h"

#include "src/translate/enter_exit.h"
#include "tests/differential/native_run.h"

__typeof__(cache_leave) __real_cache_leave;
__typeof__(cache_leave) __wrap_cache_leave;

static struct user_regs_struct registers;
static bool has_registers;

bool killed_take_registers(struct user_regs_struct *ret)
{
	bool had_registers = has_registers;

	*ret = registers;
	has_registers = false;
	return had_registers;
}

struct bkt_error *__wrap_cache_leave(struct cache *cache, struct thread_context *context,
				     struct exit_state *ret)
{
	struct thread_context copy = *context;
	struct local_state local = *context->local;
	struct task task = *context->task;

	copy.local = &local;
	copy.task = &task;
	task.was_killed = true;
	must(__real_cache_leave(cache, &copy, ret));
	has_registers = !ret->is_lost;
	registers = task.registers;
	return __real_cache_leave(cache, context, ret);
}
