/*
 * Choosing a source. Hardware has its place in the order of preference only once `doctor` has
 * passed it. Until then it comes just before single-stepping, and if it is wrong, not at all.
 */
#include "src/target/live/live_private.h"

#include "src/source/hardware/verdict.h"

static bool is_held_back(size_t index, enum verdict *ret)
{
	const struct pmu *pmu = source_ops_at(index)->pmu;

	*ret = pmu ? verdict_load(pmu) : VERDICT_NO_PMU;
	return *ret == VERDICT_UNCHECKED || *ret == VERDICT_WRONG;
}

/* A hardware source's error is only a cause and a remedy, so this adds the source's name. */
static struct bkt_error *as_sentence(struct bkt_error *cause, size_t index)
{
	if (!cause || !source_ops_at(index)->pmu)
		return cause;

	struct bkt_error *error = error_new(cause->code, "Cannot record with %s: %s.",
					    source_info_at(index)->name, cause->message);
	error_free(cause);
	return error;
}

/* *REFUSAL is the reason that is most worth giving so far. */
static bool try_source(struct live *live, size_t index, struct bkt_error **refusal)
{
	struct bkt_error *error = as_sentence(recording_open_source(live, index), index);
	bool has_opened = !error;

	/* Missing hardware is usual, so any other source's refusal is preferred. */
	*refusal = source_ops_at(index)->pmu ? error_first(*refusal, error)
					     : error_first(error, *refusal);
	return has_opened;
}

/* Hardware that would not work anyway is not worth a word. */
static void tell_of_passing_over(struct live *live, size_t index, enum verdict verdict)
{
	const struct source_ops *ops = source_ops_at(index);
	bool is_wrong = verdict == VERDICT_WRONG;
	const char *topic = is_wrong ? "told-wrong" : "told-unchecked";

	if (!verdict_is_told(ops->pmu, topic) && recording_source_works(live, index) &&
	    verdict_set_told(ops->pmu, topic))
		observer_notice(live->trace->observer,
				"Recording with %s, as `backtrail doctor` has %s %s%s here.",
				live->source_info->name, is_wrong ? "found" : "not yet checked",
				ops->info.name, is_wrong ? " wrong" : "");
}

static bool try_trusted(struct live *live, size_t step, struct bkt_error **refusal)
{
	enum verdict verdicts[MAX_SOURCES];
	bool held_back[MAX_SOURCES];

	for (size_t i = 0; i < step; i++) {
		held_back[i] = is_held_back(i, &verdicts[i]);
		if (held_back[i] || !try_source(live, i, refusal))
			continue;
		for (size_t better = 0; better < i; better++) {
			if (held_back[better])
				tell_of_passing_over(live, better, verdicts[better]);
		}
		return true;
	}
	return false;
}

static struct bkt_error *found_wrong(size_t index)
{
	return as_sentence(
		error_new(BKT_ERROR_UNSUPPORTED, "`backtrail doctor` has found it wrong here"),
		index);
}

static bool try_unchecked(struct live *live, size_t step, struct bkt_error **refusal)
{
	for (size_t i = 0; i < step; i++) {
		const struct source_ops *ops = source_ops_at(i);
		enum verdict verdict;

		if (!is_held_back(i, &verdict))
			continue;
		if (verdict == VERDICT_WRONG) {
			*refusal = error_first(*refusal, found_wrong(i));
		} else if (try_source(live, i, refusal)) {
			if (verdict_set_told(ops->pmu, "told-used"))
				observer_notice(live->trace->observer,
						"Recording with %s, which `backtrail doctor` has "
						"not yet checked here.",
						ops->info.name);
			return true;
		}
	}
	return false;
}

struct bkt_error *recording_open_best_source(struct live *live)
{
	size_t step = source_index("step");
	struct bkt_error *refusal = NULL;

	if (try_trusted(live, step, &refusal) || try_unchecked(live, step, &refusal)) {
		error_free(refusal);
		return NULL;
	}
	/* Where there is no translator at all, stepping is what people expect. */
	if (live->settings->never_steps_all && source_index("soft") >= 0)
		return refusal;

	/* Falling back on the slowest source is something that the user should hear of. */
	struct bkt_error *error = recording_open_source(live, step);
	if (!error && refusal)
		observer_notice(live->trace->observer, "%s Recording with step, slowly.",
				refusal->message);
	error_free(refusal);
	return error;
}

struct bkt_error *recording_open_named_source(struct live *live, size_t index)
{
	struct bkt_error *cause = as_sentence(recording_open_source(live, index), index);
	if (!cause || !source_ops_at(index)->pmu)
		return cause;

	enum verdict verdict;
	size_t other = 0;
	while (other + 1 < source_count() && (other == index || is_held_back(other, &verdict) ||
					      !recording_source_works(live, other)))
		other++;

	struct bkt_error *error = error_new(cause->code, "%s The source \"%s\" works here.",
					    cause->message, source_info_at(other)->name);
	error_free(cause);
	return error;
}
