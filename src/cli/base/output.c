#include "src/cli/base/output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "replay/base/clock.h"
#include "replay/base/text.h"
#include "replay/base/util.h"
#include "src/cli/base/signals.h"

enum {
	PROGRESS_DELAY_MS = 1000,
	PROGRESS_INTERVAL_MS = 100,
	MAX_CONVERSION = 16,
};

#define CLEAR_LINE "\r\033[K"
#define RESET_STYLE "\033[m"

/* GDB's defaults. */
static const char *const style_codes[] = {
	[STYLE_ADDRESS] = "\033[34m", [STYLE_FUNCTION] = "\033[33m", [STYLE_FILE] = "\033[32m",
	[STYLE_DIM] = "\033[2m",      [STYLE_TITLE] = "\033[1m",     [STYLE_ALERT] = "\033[1;31m",
};

static bool is_capable_terminal(FILE *stream)
{
	const char *terminal = getenv("TERM");

	return isatty(fileno(stream)) && terminal && strcmp(terminal, "dumb") != 0;
}

static void note_failure(struct output *output)
{
	if (output->errnum || !ferror(output->results))
		return;
	/* A write that Ctrl-C interrupted is no lasting failure: the next one may succeed. */
	if (errno == EINTR)
		clearerr(output->results);
	else
		output->errnum = errno ?: EIO;
}

static void flush_results(struct output *output)
{
	fflush(output->results);
	note_failure(output);
}

static void clear_progress(struct output *output)
{
	if (!output->progress_visible)
		return;
	fputs(CLEAR_LINE, output->notices);
	output->progress_visible = false;
}

static void observe_notice(void *context, const char *message)
{
	output_notice(context, "%s", message);
}

static bool observe_progress(void *context, const char *activity, uint64_t done, uint64_t total)
{
	struct output *output = context;

	if (signals_interrupted())
		return false;
	if (!output->shows_progress || monotonic_ms() < output->next_progress_ms)
		return true;

	output->next_progress_ms = monotonic_ms() + PROGRESS_INTERVAL_MS;
	output->progress_visible = true;
	flush_results(output);
	fputs(CLEAR_LINE, output->notices);
	text_write(output->notices, TEXT_TERMINAL, activity);
	if (total)
		fprintf(output->notices, ": %.0f%%", 100.0 * (double)done / (double)total);
	else
		fprintf(output->notices, ": %" PRIu64, done);
	fputs(" (Ctrl-C stops)", output->notices);
	return true;
}

static void init_streams(struct output *output, FILE *results, FILE *notices)
{
	output->results = results;
	output->notices = notices;
	output->observer = (struct observer){ observe_notice, observe_progress, output };
	output->next_progress_ms = monotonic_ms() + PROGRESS_DELAY_MS;
}

void output_init(struct output *output, FILE *results)
{
	const char *no_color = getenv("NO_COLOR");

	*output = (struct output){
		.color = is_capable_terminal(results) && !(no_color && *no_color),
		.shows_progress = is_capable_terminal(stderr),
	};
	init_streams(output, results, stderr);
}

struct bkt_error *output_init_buffer(struct output *output)
{
	*output = (struct output){ 0 };

	FILE *stream = open_memstream(&output->buffer, &output->buffer_size);
	if (!stream)
		return error_no_memory();
	init_streams(output, stream, stream);
	return NULL;
}

void output_deinit(struct output *output)
{
	output_flush(output);
	if (output->notices != stderr)
		fclose(output->notices);
	free(output->buffer);
}

const char *output_text(struct output *output)
{
	flush_results(output);
	return output->buffer ? output->buffer : "";
}

/* One conversion of a format, such as "%-*s". */
struct conversion {
	char text[MAX_CONVERSION]; /* With "*.*" for its width and precision. */
	int width;
	int precision;
	bool left;
	bool wide;
	char type;
};

static int read_amount(const char **format, va_list *arguments)
{
	if (**format == '*') {
		(*format)++;
		return va_arg(*arguments, int);
	}

	char *end;
	int amount = (int)strtol(*format, &end, 10);
	*format = end;
	return amount;
}

static struct conversion read_conversion(const char **format, va_list *arguments)
{
	struct conversion conversion = { .precision = -1 };
	const char *flags = *format;
	int flag_count = (int)strspn(flags, "-+#0 ");

	*format += flag_count;
	conversion.left = memchr(flags, '-', flag_count);
	conversion.width = read_amount(format, arguments);
	if (**format == '.') {
		(*format)++;
		conversion.precision = read_amount(format, arguments);
	}
	size_t size_letters = strspn(*format, "lz");
	conversion.wide = size_letters > 0;
	*format += size_letters;
	conversion.type = *(*format)++;
	snprintf(conversion.text, sizeof(conversion.text), "%%%.*s*.*%s%c", flag_count, flags,
		 conversion.wide ? "l" : "", conversion.type);
	return conversion;
}

static void write_string(FILE *stream, const struct conversion *conversion, const char *text)
{
	size_t length =
		conversion->precision < 0 ? strlen(text) : strnlen(text, conversion->precision);
	int padding = (size_t)conversion->width > length ? conversion->width - (int)length : 0;

	if (padding && !conversion->left)
		fprintf(stream, "%*s", padding, "");
	text_write_bytes(stream, TEXT_TERMINAL, text, length);
	if (padding && conversion->left)
		fprintf(stream, "%*s", padding, "");
}

/* The compiler has checked the whole format, of which CONVERSION is a part. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
static void write_conversion(FILE *stream, const struct conversion *conversion, va_list *arguments)
{
	const char *text = conversion->text;
	int width = conversion->width;
	int precision = conversion->precision;

	if (conversion->type == '%') {
		fputc('%', stream);
	} else if (conversion->type == 's') {
		write_string(stream, conversion, va_arg(*arguments, const char *));
	} else if (conversion->type == 'f' || conversion->type == 'g') {
		double number = va_arg(*arguments, double);
		fprintf(stream, text, width, precision, number);
	} else if (conversion->wide) {
		long number = va_arg(*arguments, long);
		fprintf(stream, text, width, precision, number);
	} else {
		int number = va_arg(*arguments, int);
		fprintf(stream, text, width, precision, number);
	}
}
#pragma GCC diagnostic pop

static void write_formatted(FILE *stream, const char *format, va_list *arguments)
{
	for (;;) {
		size_t literal = strcspn(format, "%");

		fwrite(format, 1, literal, stream);
		if (!format[literal])
			return;
		format += literal + 1;

		struct conversion conversion = read_conversion(&format, arguments);
		write_conversion(stream, &conversion, arguments);
	}
}

void output_printf(struct output *output, const char *format, ...)
{
	va_list arguments;

	clear_progress(output);
	va_start(arguments, format);
	write_formatted(output->results, format, &arguments);
	va_end(arguments);
	note_failure(output);
}

void output_styled(struct output *output, enum style style, const char *format, ...)
{
	bool colored = output->color && style != STYLE_PLAIN;
	va_list arguments;

	clear_progress(output);
	if (colored)
		fputs(style_codes[style], output->results);
	va_start(arguments, format);
	write_formatted(output->results, format, &arguments);
	va_end(arguments);
	note_failure(output);
	if (colored)
		fputs(RESET_STYLE, output->results);
}

void output_place(struct output *output, const char *function, const char *file, uint32_t line)
{
	output_styled(output, STYLE_FUNCTION, "%s", function);
	if (!file)
		return;
	output_printf(output, " at ");
	output_styled(output, STYLE_FILE, "%s", file);
	output_printf(output, ":%u", line);
}

void output_notice(struct output *output, const char *format, ...)
{
	va_list arguments;

	clear_progress(output);
	flush_results(output);
	va_start(arguments, format);
	write_formatted(output->notices, format, &arguments);
	va_end(arguments);
	fputc('\n', output->notices);
}

void output_error(struct output *output, struct bkt_error *error)
{
	output_notice(output, "%s", error->message);
	error_free(error);
}

void output_flush(struct output *output)
{
	clear_progress(output);
	flush_results(output);
	output->next_progress_ms = monotonic_ms() + PROGRESS_DELAY_MS;
}

struct bkt_error *output_check(struct output *output)
{
	if (signals_interrupted())
		return error_new(BKT_ERROR_INTERRUPTED, "Quit");
	note_failure(output);
	if (output->errnum)
		return error_system(output->errnum, "Cannot write the output");
	return NULL;
}
