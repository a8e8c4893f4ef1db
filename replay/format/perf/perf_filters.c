/* Works out where the address filters of an Intel PT recording lay in its processes. */
#include "replay/format/perf/perf_index.h"

#include "replay/base/text.h"

static bool add_filter(struct pt_settings *settings, struct pt_filter filter)
{
	for (size_t i = 0; i < settings->filter_count; i++) {
		const struct pt_filter *old = &settings->filters[i];

		if (old->start == filter.start && old->size == filter.size &&
		    old->stops == filter.stops)
			return true;
	}
	if (settings->filter_count == MAX_PT_FILTERS)
		return false;
	settings->filters[settings->filter_count++] = filter;
	return true;
}

/* FILTER is in offsets of the file at PATH. False if that part of it was never mapped. */
static bool add_mapped(const struct perf_sideband *sideband, struct pt_filter filter,
		       const char *path, struct pt_settings *settings)
{
	bool is_mapped = false;

	vector_for_each(change, &sideband->changes) {
		if (change->kind != CHANGE_MAP ||
		    strcmp(sideband->files.items[change->map.file].path, path) != 0)
			continue;

		uint64_t offset = change->map.file_offset;
		uint64_t start = MAX(filter.start, offset);
		uint64_t end = MIN(filter.start + filter.size,
				   offset + (change->map.end - change->map.start));
		struct pt_filter placed = { change->map.start + (start - offset), end - start,
					    filter.stops };

		if (start < end && !add_filter(settings, placed))
			return false;
		is_mapped |= start < end;
	}
	return is_mapped;
}

/* TEXT is in the kernel's form: "filter 0x1000/0x20@/bin/ls", or with "stop", or with no file. */
static bool read_filter(const struct perf_sideband *sideband, const char *text,
			struct pt_settings *settings)
{
	struct pt_filter filter = { .stops = text_starts_with(text, "stop ") };
	char *rest;

	if (!filter.stops && !text_starts_with(text, "filter "))
		return false;
	filter.start = strtoull(strchr(text, ' '), &rest, 0);
	if (*rest != '/')
		return false;
	filter.size = strtoull(rest + 1, &rest, 0);
	if (*rest == '@')
		return add_mapped(sideband, filter, rest + 1, settings);
	return !*rest && add_filter(settings, filter);
}

struct bkt_error *perf_read_filters(const struct perf_data *data, struct pt_settings *settings)
{
	const size_t first_word = PT_INFO_FILTER_LENGTH + 1;
	const u64_vector *info = &data->auxtrace_info;

	settings->filtered = perf_data_info(data, PT_INFO_FILTER_LENGTH) != 0;
	if (!settings->filtered || info->count <= first_word)
		return NULL;

	AUTO_FREE char *text = strndup((const char *)(info->items + first_word),
				       (info->count - first_word) * sizeof(uint64_t));
	if (!text)
		return error_no_memory();
	for (char *rest = text; rest;) {
		if (!read_filter(data->sideband, strsep(&rest, ","), settings)) {
			settings->filter_count = 0;
			break;
		}
	}
	return NULL;
}
