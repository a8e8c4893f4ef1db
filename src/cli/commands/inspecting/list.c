#include "src/cli/commands/inspecting/list.h"

#include <ctype.h>

#include "replay/base/text.h"
#include "src/cli/prompt/arguments.h"

static uint32_t list_size(const struct session *session)
{
	return session->preferences.list_size ?: INT32_MAX;
}

static struct bkt_error *list_lines(struct session *session, uint32_t first, uint32_t last)
{
	struct listing *listing = &session->listing;
	struct source_text *source;

	TRY(source_cache_get(&session->sources, listing->file, listing->path, &source));
	source_warn_if_changed(source, &listing->binary, session->target->trace, session->output);

	uint32_t count = source_text_line_count(source);
	if (first > count)
		return error_new(BKT_ERROR_INVALID, "Line number %u out of range; %s has %u lines.",
				 first, listing->file, count);

	listing->center = 0;
	listing->first = first;
	listing->last = MIN(last, count);
	for (uint32_t line = first; line <= listing->last; line++) {
		TRY(output_check(session->output));
		source_print_line(&session->sources, session->output, listing->file, listing->path,
				  line);
	}
	return NULL;
}

static struct bkt_error *list_from(struct session *session, uint32_t first)
{
	return list_lines(session, first, first + list_size(session) - 1);
}

static struct bkt_error *list_up_to(struct session *session, uint32_t last)
{
	return list_lines(session, last - MIN(last, list_size(session)) + 1, last);
}

static uint32_t first_around(const struct session *session, uint32_t center)
{
	return center > list_size(session) / 2 ? center - list_size(session) / 2 : 1;
}

static struct bkt_error *list_next(struct session *session)
{
	const struct listing *listing = &session->listing;

	TRY(need_current_file(session));
	return list_from(session, listing->center ? first_around(session, listing->center)
						  : listing->last + 1);
}

static struct bkt_error *list_previous(struct session *session)
{
	const struct listing *listing = &session->listing;

	TRY(need_current_file(session));
	if (listing->center)
		return list_next(session);
	if (listing->first <= 1)
		return error_new(BKT_ERROR_INVALID, "Already at the start of %s.", listing->file);
	return list_up_to(session, listing->first - 1);
}

/* Makes the line that TEXT names the current one. It need not have any code. */
static struct bkt_error *go_to_line(struct session *session, const char *text)
{
	CLEANUP(location_spec_deinit) struct location_spec location = { 0 };
	CLEANUP(location_search_deinit) struct location_search search = { 0 };
	struct image *image = session->target->trace->image;
	struct source_line line;

	TRY(parse_location(session, text, &location));

	uint32_t wanted = location.line;
	if (isdigit((unsigned char)*text) && !strchr(text, ':')) {
		session->listing.center = wanted;
		return NULL;
	}

	location.line = 1;
	TRY(location_search(image, &location, &search));
	if (!search.sites.count)
		return location_not_found(&location, &search);

	const struct site *site = preferred_site(session, &search.sites);
	uint64_t address =
		location.kind == LOCATION_FUNCTION ? site->entry : site->location.address;
	mapping_id mapping = site->location.mapping ?: target_mapping_at(session->target, address);
	if (!image_line_at(image, mapping, address, &line))
		return error_new(BKT_ERROR_INVALID, "No line number known for %s.", text);
	line.line = wanted ?: line.line;
	session_set_current_line(session, &line, mapping);
	return NULL;
}

static struct bkt_error *list_range(struct session *session, const char *text, const char *comma)
{
	AUTO_FREE char *from = strndup(text, comma - text);
	const char *to = skip_spaces(comma + 1);
	uint32_t first = 0;

	if (!from)
		return error_no_memory();
	if (*from) {
		TRY(go_to_line(session, text_trim(from)));
		first = session->listing.center;
	}
	if (!*to)
		return first ? list_from(session, first) : list_next(session);
	TRY(go_to_line(session, to));
	if (!first)
		return list_up_to(session, session->listing.center);
	return list_lines(session, first, session->listing.center);
}

static struct bkt_error *list(struct session *session, const struct command *command,
			      const char *args)
{
	const char *comma = strrchr(args, ',');

	if (strcmp(args, "-") == 0)
		return list_previous(session);
	session_repeat_as(session, "list");
	if (comma && !strchr(comma, ')'))
		return list_range(session, args, comma);
	if (*args && strcmp(args, "+") != 0)
		TRY(go_to_line(session, args));
	return list_next(session);
}

const struct command list_commands[] = {
	{ "list", "[LOCATION|FIRST,LAST|-]", list,
	  "Show source lines: around the current one or LOCATION, then the next; - goes back.",
	  TAKES_LOCATION },
	{ 0 },
};
