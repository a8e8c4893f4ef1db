/* Feeds the PT and BTS decoders as a live ring would: in pieces, with a flush after each. */
#include "tests/unit.h"

#include "replay/decode/bts.h"
#include "replay/decode/pt/pt.h"
#include "replay/decode/timeline.h"
#include "replay/history/query/cursor.h"
#include "tests/random_program.h"

enum {
	SEEDS = 30,
};

struct fixture {
	struct random_program program;
	u64_vector decoded;
	struct trace *trace;
	struct trace_thread *thread;
	struct track_set *tracks;
	struct destination destination;
	struct decoder_host host;
};

static struct bkt_error *locate(void *context, const struct origin *origin, struct destination *ret)
{
	*ret = ((const struct fixture *)context)->destination;
	return NULL;
}

static void fixture_init(struct fixture *fixture, unsigned seed)
{
	struct space_range range = { RANDOM_PROGRAM_BASE,
				     RANDOM_PROGRAM_BASE + sizeof(fixture->program.code) };
	struct module *module = NULL;

	*fixture = (struct fixture){ .host = { locate, fixture } };
	random_program_init(&fixture->program, seed);
	assert_ok(trace_create(ISA_X86_64, NULL, &fixture->trace));

	struct trace *trace = fixture->trace;
	assert_ok(image_add_memory(trace->image, "code", fixture->program.code,
				   sizeof(fixture->program.code), &module));
	assert_ok(image_map(trace->image, module, RANDOM_PROGRAM_BASE, 0, &range.mapping));
	assert_ok(space_insert(&trace->space, range));
	assert_ok(trace_add_thread(trace, 0, 1, 1, &fixture->thread));
	assert_ok(track_set_create(trace, &fixture->tracks));
	fixture->destination =
		(struct destination){ .space = &trace->space, .version = 1, .until = TIME_END };
	assert_ok(
		track_create(fixture->tracks, fixture->thread, 1, 1, &fixture->destination.track));
}

static void fixture_deinit(struct fixture *fixture)
{
	track_set_destroy(fixture->tracks);
	trace_destroy(fixture->trace);
	random_program_deinit(&fixture->program);
	vector_deinit(&fixture->decoded);
}

static struct bkt_error *note_run(void *context, uint64_t number, const struct run *run)
{
	uint64_t address = run->address;

	for (size_t i = 0; i < run->count; address += run->sizes[i++])
		TRY(vector_push(&((struct fixture *)context)->decoded, address));
	return NULL;
}

/* The history is the first COUNT instructions of the path. */
static void assert_history(struct fixture *fixture, size_t count)
{
	struct history_visitor visitor = { .run = note_run, .context = fixture };
	struct history *history = fixture->thread->history;

	assert_ok(track_flush(fixture->destination.track));
	assert_int_equal(history_stats(history).gaps, 0);
	assert_int_equal(history_stats(history).end - 1, count);
	if (count < RANDOM_PATH_LENGTH)
		return;
	assert_ok(history_visit(history, 1, count, &visitor, NULL));
	assert_memory_equal(fixture->decoded.items, fixture->program.path.items,
			    count * sizeof(uint64_t));
}

/* Empties BYTES. */
static void feed_in_pieces(struct fixture *fixture, struct decoder *decoder, byte_vector *bytes)
{
	size_t limit = random_program_below(&fixture->program, 2) ? 20 : 5000;

	for (size_t done = 0; done < bytes->count;) {
		size_t size = 1 + random_program_below(&fixture->program, limit);
		struct capture capture = { bytes->items + done, MIN(size, bytes->count - done) };

		assert_ok(decoder_feed(decoder, &capture));
		if (random_program_below(&fixture->program, 2))
			assert_ok(decoder_flush(decoder));
		done += capture.size;
	}
	assert_ok(decoder_flush(decoder));
	bytes->count = 0;
}

static bool stops_after(struct fixture *fixture, size_t count, size_t period)
{
	return count == RANDOM_PATH_LENGTH || !random_program_below(&fixture->program, period);
}

#ifdef HAVE_LIBIPT
static void check_pt(unsigned seed)
{
	struct fixture fixture;
	struct pt_shared *shared = NULL;
	struct decoder *decoder = NULL;
	struct pt_writer writer;

	fixture_init(&fixture, seed);
	assert_ok(pt_shared_create(fixture.trace, &(struct pt_settings){ 0 }, &shared));
	assert_ok(pt_decoder_create(shared, &fixture.host, &decoder));
	assert_ok(pt_writer_init(&writer, seed % 2 ? 30 : 300));
	for (size_t count = 1; count <= RANDOM_PATH_LENGTH; count++) {
		random_program_write_pt(&fixture.program, count - 1, &writer);
		if (stops_after(&fixture, count, seed % 3 ? 10000 : 100)) {
			pt_writer_stop(&writer, fixture.program.path.items[count]);
			feed_in_pieces(&fixture, decoder, &writer.bytes);
			assert_history(&fixture, count);
		}
	}
	pt_writer_deinit(&writer);
	decoder_destroy(decoder);
	pt_shared_destroy(shared);
	fixture_deinit(&fixture);
}

static void pt_is_the_same_however_it_is_cut(void **state)
{
	for (unsigned seed = 1; seed <= SEEDS; seed++)
		check_pt(seed);
}
#else
static void pt_says_that_it_is_absent(void **state)
{
	struct pt_shared *shared = NULL;

	assert_fails(pt_shared_create(NULL, &(struct pt_settings){ 0 }, &shared),
		     BKT_ERROR_UNSUPPORTED, "built without libipt");
}
#endif

static void check_bts(unsigned seed)
{
	CLEANUP(writer_deinit) struct writer records = { 0 };
	const struct origin origin = { 0 };
	struct fixture fixture;
	struct decoder *decoder = NULL;

	fixture_init(&fixture, seed);
	assert_ok(bts_decoder_create(fixture.trace, ISA_X86_64, &fixture.host, &decoder));
	assert_ok(bts_decoder_reach(decoder, &origin, RANDOM_PROGRAM_BASE));
	for (size_t count = 1; count <= RANDOM_PATH_LENGTH; count++) {
		random_program_write_bts(&fixture.program, count - 1, &records);
		if (stops_after(&fixture, count, 500)) {
			feed_in_pieces(&fixture, decoder, &records.bytes);
			assert_ok(bts_decoder_reach(decoder, &origin,
						    fixture.program.path.items[count]));
			assert_history(&fixture, count);
		}
	}
	decoder_destroy(decoder);
	fixture_deinit(&fixture);
}

static void bts_is_the_same_however_it_is_cut(void **state)
{
	for (unsigned seed = 1; seed <= SEEDS; seed++)
		check_bts(seed);
}

static void a_thread_that_stops_in_sysenter_has_not_run_the_int_after_it(void **state)
{
	static const uint8_t code[] = { 0x0f, 0x34, 0xcd, 0x80, 0xc3 };
	const uint64_t base = 0xf7f00000;
	const struct insn_range sysenter = { .address = base, .count = 1, .isa = ISA_X86_32 };
	struct space_range range = { base, base + sizeof(code) };
	struct module *module = NULL;
	struct fixture fixture;

	fixture_init(&fixture, 1);

	struct trace *trace = fixture.trace;
	struct track *track = fixture.destination.track;
	assert_ok(image_add_memory(trace->image, "vdso", code, sizeof(code), &module));
	assert_ok(image_map(trace->image, module, base, 0, &range.mapping));
	assert_ok(space_insert(&trace->space, range));
	assert_ok(track_add_range(track, &trace->space, &sysenter));
	track_pause(track, PAUSE_KERNEL, 0);
	assert_ok(track_reach(track, &trace->space, range.end - 1));
	assert_history(&fixture, 1);
	fixture_deinit(&fixture);
}

static mapping_id mapping_at(struct timeline *timeline, uint64_t time, uint64_t address)
{
	struct destination destination = { 0 };

	assert_ok(timeline_locate(timeline, time, &destination));
	return space_mapping_at(destination.space, address);
}

static void an_address_has_the_mapping_of_its_time(void **state)
{
	struct timeline *timeline = NULL;

	assert_ok(timeline_create(0, &timeline));
	assert_ok(timeline_map(timeline, 10, (struct space_range){ 0x1000, 0x3000, 1 }));
	assert_ok(timeline_map(timeline, 20, (struct space_range){ 0x2000, 0x4000, 2 }));
	assert_ok(timeline_map(timeline, 30, (struct space_range){ 0x2000, 0x3000, 3 }));
	assert_ok(timeline_exec(timeline, 40));
	assert_ok(timeline_map(timeline, 50, (struct space_range){ 0x8000, 0x9000, 4 }));

	assert_int_equal(mapping_at(timeline, 30, 0x2000), 3);
	assert_int_equal(mapping_at(timeline, 19, 0x2000), 1);
	assert_int_equal(mapping_at(timeline, 20, 0x2000), 2);
	assert_int_equal(mapping_at(timeline, 5, 0x3000), 2); /* Its record came late. */
	assert_int_equal(mapping_at(timeline, 39, 0x8000), 0);
	assert_int_equal(mapping_at(timeline, 40, 0x8000), 4);
	assert_int_equal(mapping_at(timeline, 40, 0x1000), 0);
	timeline_destroy(timeline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
#ifdef HAVE_LIBIPT
		cmocka_unit_test(pt_is_the_same_however_it_is_cut),
#else
		cmocka_unit_test(pt_says_that_it_is_absent),
#endif
		cmocka_unit_test(bts_is_the_same_however_it_is_cut),
		cmocka_unit_test(a_thread_that_stops_in_sysenter_has_not_run_the_int_after_it),
		cmocka_unit_test(an_address_has_the_mapping_of_its_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
