/* A file of nothing but Intel PT packets. The user names its code. */
#include "replay/base/file.h"
#include "replay/decode/pt/pt.h"
#include "replay/decode/pt/pt_sync.h"
#include "replay/format/code_files.h"
#include "replay/format/format.h"
#include "replay/format/newest.h"

enum {
	PIECE_SIZE = 128 * 1024,
};

static bool has_late_sync(const struct input *input)
{
	AUTO_FREE uint8_t *bytes = malloc(PIECE_SIZE);
	size_t size = 0;

	for (uint64_t done = 0; bytes && done < input->size; done += PIECE_SIZE - PT_SYNC_SIZE) {
		struct bkt_error *error =
			file_read_up_to(input->fd, input->path, bytes, PIECE_SIZE, done, &size);

		error_free(error);
		if (error || pt_find_sync(bytes, size) < size)
			return !error;
	}
	return false;
}

/*
 * A program that reads or writes PT has a PSB among its constants. A ring that was not filled may
 * have none for a long way; we look that far only if the user has named code.
 */
static bool recognises(const struct input *input)
{
	static const char elf_magic[] = "\177ELF";

	if (input->head_size < PT_SYNC_SIZE ||
	    memcmp(input->head, elf_magic, strlen(elf_magic)) == 0)
		return false;
	return pt_find_sync(input->head, input->head_size) < input->head_size ||
	       (input->options->code_files.count && has_late_sync(input));
}

static struct bkt_error *locate(void *context, const struct origin *origin, struct destination *ret)
{
	*ret = *(const struct destination *)context;
	return NULL;
}

static struct bkt_error *feed_file(const struct input *input, uint64_t start,
				   struct decoder *decoder)
{
	AUTO_FREE uint8_t *bytes = malloc(PIECE_SIZE);
	struct capture capture = { .bytes = bytes,
				   .origin = { .cpu = UNKNOWN_ID, .tid = UNKNOWN_ID } };

	if (!bytes)
		return error_no_memory();
	for (uint64_t done = start; done < input->size; done += capture.size) {
		capture.size = MIN(input->size - done, PIECE_SIZE);
		TRY(observer_progress(input->observer, "Decoding", done - start,
				      input->size - start));
		TRY(file_read_at(input->fd, input->path, bytes, capture.size, done));
		TRY(decoder_feed(decoder, &capture));
	}
	return pt_decoder_finish(decoder);
}

static struct bkt_error *decode(const struct input *input, uint64_t start, struct trace *trace,
				struct track *track)
{
	const struct cpu_model *cpu = &input->options->cpu;
	struct destination destination = { track, &trace->space, .version = 1, .until = TIME_END };
	struct decoder_host host = { .locate = locate, .context = &destination };
	struct pt_settings settings = { .filtered = true }; /* For all we know. */
	struct pt_shared *shared = NULL;
	struct decoder *decoder = NULL;

	if (cpu->known)
		settings.model = (struct pt_model){ cpu->family, cpu->model, cpu->stepping };
	TRY(error_wrap(pt_shared_create(trace, &settings, &shared), "%s", input->path));

	struct bkt_error *error = pt_decoder_create(shared, &host, &decoder);
	if (!error)
		error = feed_file(input, start, decoder);
	decoder_destroy(decoder);
	pt_shared_destroy(shared);
	return error ?: track_flush(track);
}

static struct bkt_error *map_code(const struct input *input, struct trace *trace)
{
	vector_for_each(file, &input->options->code_files)
		TRY(code_file_map_x86(trace, file));
	if (!input->options->code_files.count)
		observer_notice(input->observer,
				"raw Intel PT does not name its code; give it with --elf or --raw");
	return NULL;
}

/* Nothing in the trace says where code lies, so a wrong address is an easy mistake. */
static void warn_of_unused_code(const struct input *input, struct history *history)
{
	struct history_stats stats = history_stats(history);

	if (input->options->code_files.count && stats.gaps && stats.gaps == stats.end - stats.first)
		observer_notice(input->observer,
				"no instruction was decoded; is the code at the address where it "
				"ran, as in --elf FILE:0x555555554000?");
}

/* *RET stays 0 if all of the file is to be decoded. */
static struct bkt_error *choose_start(const struct input *input, struct trace *trace,
				      struct track_set *tracks, uint64_t *ret)
{
	struct file_extent file = { input->fd, input->path, 0, input->size };
	uint64_t start = newest_unwanted_size(input->options, input->size, input->size);

	if (start)
		TRY(newest_find_start(file, start, &start));
	if (!start || start == input->size)
		return NULL;
	*ret = start;
	TRY(newest_begin(trace, tracks, input->size - start, input->size));
	track_set_stop_skipping(tracks);
	return NULL;
}

static struct bkt_error *read_raw_pt(const struct input *input, struct trace **ret)
{
	struct trace_thread *thread = NULL;
	struct track_set *tracks = NULL;
	struct track *track = NULL;
	uint64_t start = 0;

	TRY(trace_create(ISA_X86_64, input->observer, ret));
	TRY(trace_set_fact(*ret, "source", "pt"));
	TRY(map_code(input, *ret));
	TRY(trace_add_thread(*ret, 0, 0, 0, &thread));
	TRY(track_set_create(*ret, &tracks));

	struct bkt_error *error = track_create(tracks, thread, 0, 0, &track);
	if (!error)
		error = choose_start(input, *ret, tracks, &start);
	if (!error)
		error = decode(input, start, *ret, track);
	track_set_destroy(tracks);
	TRY(error);
	warn_of_unused_code(input, thread->history);
	return history_compact(thread->history);
}

const struct format raw_pt_format = {
	.name = "raw Intel PT",
	.recognises = recognises,
	.read = read_raw_pt,
};
