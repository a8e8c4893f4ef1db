/* One address a line. */
#include "replay/format/export/export.h"

#include "replay/history/query/cursor.h"

enum {
	DIGIT_BITS = 4,
	MAX_DIGITS = 16,
	BUFFER_SIZE = 32 * 1024,
};

/* printf() would take several times as long as everything else. */
struct listing {
	const struct export *export;
	size_t used;
	char text[BUFFER_SIZE];
};

static struct bkt_error *flush_listing(struct listing *listing)
{
	fwrite(listing->text, 1, listing->used, listing->export->stream);
	listing->used = 0;
	return export_check(listing->export);
}

/* Returns the length. */
static size_t format_line(char *text, uint64_t address)
{
	static const char digits[] = "0123456789abcdef";
	size_t count = MAX_DIGITS - __builtin_clzll(address | 1) / DIGIT_BITS;

	for (size_t i = count; i-- > 0; address >>= DIGIT_BITS)
		text[i] = digits[address % (1 << DIGIT_BITS)];
	text[count] = '\n';
	return count + 1;
}

static struct bkt_error *check_shown(const struct export *export, const struct run *run, bool *ret)
{
	function_id function = 0;
	scope_id scope = 0;
	uint64_t limit;

	TRY(image_function_at(export->trace->image, run->mapping, run->address, &function, &limit));
	TRY(scope_of_function(export->scopes, function, &scope));
	*ret = scope;
	return NULL;
}

static struct bkt_error *print_run(void *context, uint64_t number, const struct run *run)
{
	struct listing *listing = context;
	uint64_t address = run->address;
	bool is_shown = true;

	if (call_view_hides(&listing->export->view))
		TRY(check_shown(listing->export, run, &is_shown));
	for (uint32_t i = 0; is_shown && i < run->count; address += run->sizes[i++]) {
		if (sizeof(listing->text) - listing->used <= MAX_DIGITS)
			TRY(flush_listing(listing));
		listing->used += format_line(listing->text + listing->used, address);
	}
	return NULL;
}

static struct bkt_error *write_addresses(const struct export *export)
{
	struct trace_thread *thread = trace_find_thread(export->trace, export->thread);
	struct listing listing = { .export = export };
	struct history_visitor visitor = { .run = print_run, .context = &listing };

	if (thread)
		TRY(history_visit(thread->history, export->first, export->last, &visitor,
				  export->observer));
	return flush_listing(&listing);
}

const struct export_format addresses_export = {
	.name = "addresses",
	.summary = "the address of each instruction of one thread, in hexadecimal",
	.takes_one_thread = true,
	.takes_skips = true,
	.write = write_addresses,
};
