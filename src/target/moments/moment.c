#include "src/target/moments/moment.h"

#include "replay/base/clock.h"
#include "replay/base/text.h"
#include "src/process/process.h"
#include "src/target/target_private.h"
#include "src/target/unattended.h"

enum {
	/* After this many, freezing may take only one part in SHARE of the process's time. */
	FREE_FREEZES = 8,
	FREEZING_SHARE = 50,
	MOST_CHOSEN_HITS = 8,
	MOST_REPORT_HITS = 250,
	RUST_PANIC_STATUS = 101,
	STATUS_MASK = 0xff,
};

#define LARGEST_HANDLER_STACK MIB

static void moment_deinit(struct moment *moment)
{
	stack_deinit(&moment->stack);
	*moment = (struct moment){ MOMENT_NONE };
}

void moments_deinit(struct moments *moments)
{
	moment_sites_deinit(&moments->sites);
	moment_deinit(&moments->signal);
	moment_deinit(&moments->report);
	moment_deinit(&moments->earlier);
	moment_deinit(&moments->reached);
	*moments = (struct moments){ moments->chosen };
}

struct bkt_error *moments_start(struct moments *moments, struct target *target)
{
	moments_deinit(moments);
	return moment_sites_start(&moments->sites, target, moments->chosen);
}

void moments_stop(struct moments *moments, struct target *target)
{
	if (!target_has_process(target))
		return;
	vector_for_each(site, &moments->sites.list)
		moment_site_retire(site, target);
}

static struct bkt_error *note_state(struct moment *moment, enum moment_kind kind,
				    struct target *target, struct live_thread *thread)
{
	moment_deinit(moment);
	moment->kind = kind;
	moment->thread = thread->id;
	moment->siginfo = *live_siginfo(target->live, thread);
	live_get_registers(target->live, thread, &moment->registers);
	return target_select_thread(target, thread->id);
}

static struct bkt_error *freeze(struct moment *moment, struct target *target,
				struct live_thread *thread)
{
	const struct trace_thread *record = trace_find_thread(target->trace, thread->id);

	if (!record)
		return NULL;
	TRY(live_record_freeze(target->live, thread));

	struct history_stats stats = history_stats(record->history);
	moment->number = stats.end;
	moment->generation = stats.generation;
	error_free(stack_build(target, MOMENT_FRAMES, &moment->stack));
	return cursor_read((struct cursor){ record->history, stats.end }, &moment->next);
}

/* A process that survives one moment after another must not be slowed by them. */
static struct bkt_error *freeze_if_cheap(struct moments *moments, struct moment *moment,
					 struct target *target, struct live_thread *thread)
{
	int64_t start = monotonic_ns();

	if (start < moments->next_freeze_ns)
		return NULL;
	TRY(freeze(moment, target, thread));
	if (++moments->frozen >= FREE_FREEZES)
		moments->next_freeze_ns = start + (monotonic_ns() - start) * FREEZING_SHARE;
	return NULL;
}

/* A handler that left by longjmp() never returns, but its stack has been left behind. */
static bool is_in_handler(const struct moments *moments, const struct target *target,
			  uint32_t thread, const struct registers *registers)
{
	uint64_t sp = registers->values[arch_of(target->trace->isa)->sp_register];
	uint64_t start = live_handler_stack(target->live);

	return moments->signal.kind && moments->signal.thread == thread && sp <= start &&
	       start - sp < LARGEST_HANDLER_STACK;
}

static bool thread_is_in_handler(const struct moments *moments, struct target *target,
				 struct live_thread *thread)
{
	struct registers registers;

	live_get_registers(target->live, thread, &registers);
	return is_in_handler(moments, target, thread->id, &registers);
}

/* Compiled Java faults for each null check that fails, and to stop for the collector. */
static bool is_compiled_java(struct target *target, uint64_t pc)
{
	const struct trace *trace = target->trace;
	const struct module *code =
		image_mapping(trace->image, space_mapping_at(&trace->space, pc)).module;

	if (!code || module_kind(code) != MODULE_GENERATED)
		return false;
	vector_for_each(range, &trace->space.ranges) {
		const struct module *module = image_mapping(trace->image, range->mapping).module;

		if (module && text_ends_with(module_path(module), "/libjvm.so"))
			return true;
	}
	return false;
}

/* Many handlers restore the default action and return, so that the same fault kills. */
static bool repeats_fault(const struct moment *moment, struct target *target,
			  struct live_thread *thread)
{
	struct registers now;

	live_get_registers(target->live, thread, &now);
	return moment->kind && moment->thread == thread->id && moment->number &&
	       moment->siginfo.si_signo == live_siginfo(target->live, thread)->si_signo &&
	       memcmp(moment->registers.values, now.values,
		      (arch_of(target->trace->isa)->pc_register + 1) * sizeof(*now.values)) == 0;
}

struct bkt_error *moments_note_signal(struct moments *moments, struct target *target, uint32_t id)
{
	struct live_thread *thread = target_live_thread(target, id);
	struct moment *moment = &moments->signal;

	if (!thread)
		return NULL;
	if (thread_is_in_handler(moments, target, thread))
		return NULL;
	if (!target_handles_signal(target, live_siginfo(target->live, thread)->si_signo)) {
		if (repeats_fault(moment, target, thread))
			return NULL;
		TRY(note_state(moment, MOMENT_SIGNAL, target, thread));
		error_free(stack_build(target, MOMENT_FRAMES, &moment->stack));
		return NULL;
	}
	/* Go turns a fault into a panic, which we see if it is fatal. */
	if (moments->sites.is_go || is_compiled_java(target, live_pc(target->live, thread)))
		return NULL;
	TRY(note_state(moment, MOMENT_SIGNAL, target, thread));
	live_watch_handler(target->live, thread);
	moments->is_in_handler = false;
	return freeze_if_cheap(moments, moment, target, thread);
}

static struct bkt_error *note_report(struct moments *moments, enum moment_kind kind,
				     struct target *target, struct live_thread *thread)
{
	/* There is no way back from the first of Go's. */
	if (moments->report.kind == MOMENT_GO_PANIC)
		return NULL;
	/* A panic spreads to other threads through join() and poisoned locks. */
	if (moments->report.kind == MOMENT_RUST_PANIC && moments->report.thread != thread->id) {
		moment_deinit(&moments->earlier);
		moments->earlier = moments->report;
		moments->report = (struct moment){ MOMENT_NONE };
	}
	moments->is_in_handler = thread_is_in_handler(moments, target, thread);
	TRY(note_state(&moments->report, kind, target, thread));
	return freeze_if_cheap(moments, &moments->report, target, thread);
}

static struct bkt_error *note_chosen(struct moments *moments, const struct moment_site *site,
				     struct target *target, struct live_thread *thread)
{
	TRY(note_state(&moments->reached, MOMENT_CHOSEN, target, thread));
	moments->reached.name = site->name;
	return freeze(&moments->reached, target, thread);
}

static struct bkt_error *note_exit(struct moments *moments, struct target *target,
				   struct live_thread *thread)
{
	const struct arch *arch = arch_of(target->trace->isa);
	const char *first_argument = isa_is_x86(target->trace->isa) ? "rdi" : "x0";
	struct registers registers;

	live_get_registers(target->live, thread, &registers);
	for (unsigned i = 0; i < arch->register_count; i++) {
		if (strcmp(arch->register_names[i], first_argument) != 0)
			continue;
		moments->has_called_exit = true;
		moments->exit_status = (int)(registers.values[i] & STATUS_MASK);
	}
	/* The leak check makes us leave, and we do not see which thread ends the process. */
	return target_thread_count(target) == 1
		       ? NULL
		       : trace_set_fact(target->trace, FACT_ENDING_THREAD, "%u", thread->id);
}

static struct bkt_error *note_site(struct moments *moments, const struct moment_site *site,
				   struct target *target, struct live_thread *thread)
{
	switch (site->role) {
	case SITE_EXIT:
		return note_exit(moments, target, thread);
	case SITE_SANITIZER:
		return note_report(moments, MOMENT_SANITIZER, target, thread);
	case SITE_RUST_PANIC:
		return note_report(moments, MOMENT_RUST_PANIC, target, thread);
	case SITE_GO_PANIC:
		return note_report(moments, MOMENT_GO_PANIC, target, thread);
	case SITE_CHOSEN:
		return note_chosen(moments, site, target, thread);
	default:
		return NULL;
	}
}

/* A stop costs far more than a panic that is caught. */
static bool is_worn_out(const struct moment_site *site)
{
	if (site->role == SITE_LOADER || site->role == SITE_EXIT)
		return false;
	return site->hits == (site->role == SITE_CHOSEN ? MOST_CHOSEN_HITS : MOST_REPORT_HITS);
}

struct bkt_error *moments_note_breakpoint(struct moments *moments, struct target *target,
					  uint32_t id)
{
	struct live_thread *thread = target_live_thread(target, id);
	struct moment_sites *sites = &moments->sites;
	bool has_loaded = false;

	for (size_t i = sites->list.count; thread && i-- > 0;) {
		struct moment_site *site = &sites->list.items[i];

		if (site->is_retired || site->location.address != live_pc(target->live, thread))
			continue;
		has_loaded |= site->role == SITE_LOADER;
		TRY(note_site(moments, site, target, thread));
		site->hits++;
		if (!is_worn_out(site))
			continue;
		/* We will not know which report was the last. */
		if (site->role != SITE_CHOSEN)
			moment_deinit(&moments->report);
		moment_site_retire(site, target);
	}
	return has_loaded ? moment_sites_update(sites, target, moments->chosen) : NULL;
}

static bool ended_in_handler(const struct moments *moments, const struct target *target)
{
	const struct trace_thread *thread =
		trace_find_thread(target->trace, moments->signal.thread);

	return thread && thread->registers.known &&
	       is_in_handler(moments, target, thread->id, &thread->registers);
}

/* Rust's panics can be caught, and some sanitizers go on. Each runtime has its way to give up. */
static bool report_was_fatal(const struct moments *moments, int signal, int status)
{
	switch (moments->report.kind) {
	case MOMENT_NONE:
		return false;
	case MOMENT_GO_PANIC:
		return true;
	case MOMENT_RUST_PANIC:
		return signal == SIGABRT || status == RUST_PANIC_STATUS;
	default:
		return signal ? signal == SIGABRT
			      : !moments->has_called_exit || moments->exit_status != status;
	}
}

const struct moment *moments_cause(const struct moments *moments, struct target *target, int signal,
				   int status)
{
	const struct moment *fault = moments->signal.kind ? &moments->signal : NULL;

	if (!signal && status <= 0)
		return NULL;
	if (report_was_fatal(moments, signal, status))
		return moments->is_in_handler ? fault : &moments->report;
	if (fault && (fault->siginfo.si_signo == signal || ended_in_handler(moments, target)))
		return fault;
	return NULL;
}

bool moments_failed_at_exit(const struct moments *moments, int status)
{
	return status > 0 && moments->has_called_exit && moments->exit_status != status &&
	       moments->sites.has_sanitizer;
}

bool moment_cursor(const struct moment *moment, struct target *target, struct cursor *ret)
{
	const struct trace_thread *thread = trace_find_thread(target->trace, moment->thread);

	if (!thread || !moment->number)
		return false;

	struct history_stats stats = history_stats(thread->history);
	*ret = (struct cursor){ thread->history, moment->number };
	return stats.generation == moment->generation && moment->number >= stats.first &&
	       moment->number <= stats.end;
}

uint64_t moment_position(const struct moment *moment, struct target *target)
{
	struct entry entry = { .kind = ENTRY_NOTHING };
	struct cursor cursor;

	if (!moment_cursor(moment, target, &cursor))
		return 0;
	error_free(cursor_read(cursor, &entry));
	if (entry.kind == ENTRY_INSN && entry.address == moment->next.address)
		return cursor.number;
	return cursor.number > history_stats(cursor.history).first ? cursor.number - 1 : 0;
}
