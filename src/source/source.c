#include "src/source/source.h"

#include "replay/base/clock.h"

#include <strings.h>

enum {
	DEFAULT_SOFT_CACHE_MIB = 256,
	MOST_FROZEN_GAPS = 32, /* Each is followed by what a full ring holds. */
};

static const struct source_ops *const sources[] = {
#ifdef __x86_64__
	&pt_source,   &etm_source, &soft_source, &bts_source,
#else
	&etm_source,
#endif
	&step_source,
};

_Static_assert(ARRAY_SIZE(sources) <= MAX_SOURCES, "each source needs a buffer size");

size_t source_count(void)
{
	return ARRAY_SIZE(sources);
}

const struct source_ops *source_ops_at(size_t index)
{
	return sources[index];
}

const struct source_ops *source_for_values(void)
{
#ifdef __x86_64__
	return &full_source;
#else
	return NULL;
#endif
}

const struct source_info *source_info_at(size_t index)
{
	return &sources[index]->info;
}

int source_index(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (strcasecmp(sources[i]->info.name, name) == 0)
			return (int)i;
	}
	return -1;
}

void record_settings_init(struct record_settings *settings)
{
	*settings = (struct record_settings){
		.on_overflow = OVERFLOW_RESTART,
		.announce_overflow = true,
		.memory_limit = GIB,
		.soft_cache_size = DEFAULT_SOFT_CACHE_MIB * MIB,
	};
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		settings->buffer_sizes[i] = sources[i]->info.default_buffer_size;
}

/* Short enough to type. */
uint64_t chaos_new_seed(void)
{
	int64_t now = monotonic_ns();

	return (uint32_t)hash_bytes(&now, sizeof(now), getpid());
}

bool source_must_keep_all(const struct source *source)
{
	const struct record_settings *settings = source->settings;

	return settings->on_overflow == OVERFLOW_DRAIN || source->ops->values ||
	       (settings->stop_at_limit && settings->insn_number_max);
}

void source_make_room_to_freeze(struct source_thread *thread)
{
	thread->is_frozen &= thread->frozen_gaps < MOST_FROZEN_GAPS / 2;
}

struct bkt_error *source_note_overflow(struct source_thread *thread)
{
	if (thread->is_frozen && thread->frozen_gaps++ < MOST_FROZEN_GAPS)
		return history_append_gap(thread->record->history, GAP_LOST,
					  "the trace buffer overflowed; --all keeps everything");
	thread->is_frozen = false;
	thread->frozen_gaps = 0;
	history_restart(thread->record->history);
	if (thread->source->settings->announce_overflow)
		observer_notice(
			thread->source->trace->observer,
			"The trace buffer of thread %u overflowed: its newest part is kept, "
			"renumbered from 1.",
			thread->record->id);
	return NULL;
}
