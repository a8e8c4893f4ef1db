#include "replay/format/export/json.h"

#include <inttypes.h>

#include "replay/base/text.h"

static const struct {
	const char *name;
	bool has_value;
} mark_kinds[] = {
	[MARK_GAP] = { "gap" },
	[MARK_SIGNAL] = { "signal", true },
	[MARK_SIGNAL_RETURN] = { "signal-return" },
	[MARK_EXCEPTION] = { "exception", true },
	[MARK_EXEC] = { "exec" },
	[MARK_EXIT] = { "exit", true },
	[MARK_KILLED] = { "killed", true },
	[MARK_JUMP] = { "jump" },
	[MARK_NOTE] = { "note" },
};

static const char *const gap_reasons[] = {
	[GAP_INSN_OVERFLOW] = "code-mismatch",
	[GAP_UNKNOWN_CODE] = "unknown-code",
	[GAP_LOST] = "lost",
	[GAP_BAD_TRACE] = "bad-trace",
	[GAP_NOT_TRACED] = "not-traced",
	[GAP_DAMAGED_FILE] = "damaged-file",
};

void json_write_string(FILE *stream, const char *text)
{
	if (!text) {
		fputs("null", stream);
		return;
	}
	fputc('"', stream);
	text_write(stream, TEXT_JSON, text);
	fputc('"', stream);
}

const char *json_mark_name(const struct mark *mark)
{
	if (mark->kind == MARK_GAP && mark->value > 0 && mark->value < (int)ARRAY_SIZE(gap_reasons))
		return gap_reasons[mark->value];
	return mark_kinds[mark->kind].name;
}

void json_write_mark_details(FILE *stream, const struct mark *mark)
{
	if (mark_kinds[mark->kind].has_value)
		fprintf(stream, ",\"value\":%" PRId32, mark->value);
	/* As a string, because most readers round numbers past 2^53. */
	if (mark->address || mark->kind == MARK_KILLED)
		fprintf(stream, ",\"address\":\"0x%" PRIx64 "\"", mark->address);
	if (mark->text) {
		fputs(",\"text\":", stream);
		json_write_string(stream, mark->text);
	}
}
