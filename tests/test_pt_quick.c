/* Whatever the quick walk takes on, it must give the items that libipt's block decoder does. */
#include "tests/unit.h"

#include "replay/decode/pt/pt_pool.h"
#include "tests/random_program.h"

enum {
	SEEDS = 12,
	ROUNDS = 50,
	MAX_INSNS = 1500,
	ITEM_LIMIT = 1 << 16,
	SHORT_TNT_BITS = 6,
	LONG_TNT_BITS = 47,
};

typedef VECTOR(struct pt_packet) packet_vector;

struct fixture {
	struct random_program program;
	uint8_t code[sizeof(((struct random_program *)0)->code)]; /* As the decoders see it. */
	struct trace *trace;
	struct pt_shared *shared;
	struct pt_view *view;
	packet_vector packets;
	struct psb_segment psb_segment;
};

enum code_kind {
	USUAL_CODE,
	ODD_CODE,
};

static size_t below(struct fixture *fixture, size_t limit)
{
	return random_program_below(&fixture->program, limit);
}

/* They take the place of NOPs, and the trace knows nothing of them. */
static void add_odd_insns(struct fixture *fixture, unsigned seed)
{
	static const uint8_t nops[] = { 0x90, 0x90, 0x90, 0x90, 0x90, 0x90 };
	static const uint8_t insns[][sizeof(nops)] = {
		{ 0x0f, 0x22, 0xd8, 0x90, 0x90, 0x90 }, /* mov %rax, %cr3 */
		{ 0xe8, 0x00, 0x00, 0x00, 0x00, 0x90 }, /* A call of the next instruction. */
		{ 0xeb, 0x01, 0xcc, 0x90, 0x90, 0x90 }, /* A short jump. */
		{ 0x66, 0xe9, 0x00, 0x00, 0x00, 0x00 }, /* Its size depends on the mode. */
		{ 0xc7, 0xf8, 0x00, 0x00, 0x00, 0x00 }, /* xbegin */
		{ 0xf3, 0x0f, 0xae, 0xe0, 0x90, 0x90 }, /* ptwrite */
		{ 0x90, 0x90, 0x90, 0x0f, 0x01, 0xc2 }, /* vmlaunch */
		{ 0x90, 0x90, 0x90, 0x90, 0xe3, 0x00 }, /* jrcxz */
		{ 0x90, 0x90, 0x90, 0x90, 0xcd, 0x80 }, /* int $0x80 */
		{ 0x90, 0x90, 0x90, 0x90, 0x90, 0xcb }, /* lret */
		{ 0x90, 0x90, 0x90, 0x90, 0x90, 0xf2 }, /* A prefix for the branch. */
	};
	const uint8_t *insn = insns[seed % ARRAY_SIZE(insns)];

	for (size_t i = 0; i < RANDOM_GROUP_COUNT; i++) {
		uint8_t *group = fixture->code + i * RANDOM_GROUP_SIZE;

		if (memcmp(group, nops, sizeof(nops)) == 0 && below(fixture, 2))
			memcpy(group, insn, sizeof(nops));
	}
}

static void fixture_init(struct fixture *fixture, unsigned seed, enum code_kind kind)
{
	struct space_range range = { RANDOM_PROGRAM_BASE,
				     RANDOM_PROGRAM_BASE + sizeof(fixture->program.code) };
	struct pt_settings settings = {
		.model = { .family = seed % 2 ? 6 : 0, .model = 94 },
		.timing = { .mtc_period = 3, .tsc_ticks = 200, .crystal_ticks = 3 },
	};
	struct module *module = NULL;

	*fixture = (struct fixture){ 0 };
	random_program_init(&fixture->program, seed);
	memcpy(fixture->code, fixture->program.code, sizeof(fixture->code));
	if (kind == ODD_CODE)
		add_odd_insns(fixture, seed);
	assert_ok(trace_create(ISA_X86_64, NULL, &fixture->trace));

	struct trace *trace = fixture->trace;
	struct destination destination = { .space = &trace->space, .version = 1 };
	assert_ok(image_add_memory(trace->image, "code", fixture->code, sizeof(fixture->code),
				   &module));
	assert_ok(image_map(trace->image, module, RANDOM_PROGRAM_BASE, 0, &range.mapping));
	assert_ok(space_insert(&trace->space, range));
	assert_ok(pt_shared_create(trace, &settings, &fixture->shared));
	assert_ok(pt_view_acquire(fixture->shared->code, &destination, &fixture->view));
}

static void fixture_deinit(struct fixture *fixture)
{
	pt_view_release(fixture->view);
	pt_shared_destroy(fixture->shared);
	trace_destroy(fixture->trace);
	random_program_deinit(&fixture->program);
	vector_deinit(&fixture->packets);
	vector_deinit(&fixture->psb_segment.bytes);
}

static void split_into_packets(byte_vector *bytes, packet_vector *ret)
{
	assert_ok(vector_reserve(bytes, bytes->count + PT_SLACK));

	struct pt_config config = { sizeof(config), bytes->items, bytes->items + bytes->count };
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	struct pt_packet packet;

	ret->count = 0;
	pt_pkt_sync_set(decoder, 0);
	while (pt_pkt_next(decoder, &packet, sizeof(packet)) > 0)
		assert_ok(vector_push(ret, packet));
	pt_pkt_free_decoder(decoder);
}

/* The packets of some part of the path, up to the next PSB. */
static void write_packets(struct fixture *fixture)
{
	const uint64_t *path = fixture->program.path.items;
	size_t first = below(fixture, RANDOM_PATH_LENGTH - MAX_INSNS);
	size_t end = first + 1 + below(fixture, below(fixture, 2) ? MAX_INSNS : MAX_INSNS / 20);
	packet_vector *packets = &fixture->packets;
	struct pt_writer writer;

	assert_ok(pt_writer_init(&writer, INT32_MAX));
	for (size_t i = first; i < end; i++) {
		if (!below(fixture, 100))
			pt_writer_stop(&writer, path[i]);
		random_program_write_pt(&fixture->program, i, &writer);
	}
	pt_writer_stop(&writer, path[end]);
	split_into_packets(&writer.bytes, packets);
	pt_writer_deinit(&writer);

	/* PSB, PSBEND, MODE, TIP.PGE becomes PSB, MODE, FUP, PSBEND. */
	if (below(fixture, 2)) {
		struct pt_packet header_end = packets->items[1];

		memmove(packets->items + 1, packets->items + 2, 2 * sizeof(header_end));
		packets->items[2].type = ppt_fup;
		packets->items[3] = header_end;
	}
	fixture->psb_segment.has_successor = true;
	fixture->psb_segment.next_ip = 0;
	if (vector_last(packets)[-1].type == ppt_fup && below(fixture, 2)) {
		packets->count -= 2;
		fixture->psb_segment.next_ip = path[end];
	}
}

static void insert(packet_vector *packets, size_t index, struct pt_packet packet)
{
	assert_ok(vector_push(packets, packet));
	memmove(packets->items + index + 1, packets->items + index,
		(packets->count - 1 - index) * sizeof(packet));
	packets->items[index] = packet;
}

static bool is_tnt(const struct pt_packet *packet)
{
	return packet->type == ppt_tnt_8 || packet->type == ppt_tnt_64;
}

/* Joins TNTs, also across TIPs, which are then deferred. */
static void join_tnts(struct fixture *fixture)
{
	packet_vector *packets = &fixture->packets;
	struct pt_packet *open = NULL;

	for (size_t i = 0; i < packets->count; i++) {
		struct pt_packet *packet = &packets->items[i];
		struct pt_packet_tnt tnt = packet->payload.tnt;

		if (!is_tnt(packet)) {
			open = packet->type == ppt_tip ? open : NULL;
			continue;
		}

		/* Seldom across a TIP, since that of a return cannot be deferred. */
		bool is_adjacent = open == packet - 1;
		if (!open || open->payload.tnt.bit_size + tnt.bit_size > LONG_TNT_BITS ||
		    below(fixture, is_adjacent ? 2 : 30)) {
			open = packet;
			continue;
		}
		open->payload.tnt.payload = open->payload.tnt.payload << tnt.bit_size | tnt.payload;
		open->payload.tnt.bit_size += tnt.bit_size;
		open->type = open->payload.tnt.bit_size > SHORT_TNT_BITS ? ppt_tnt_64 : ppt_tnt_8;
		vector_remove(packets, i--, 1);
	}
}

static struct pt_packet any_packet(struct fixture *fixture, enum pt_packet_type type)
{
	struct pt_packet packet = { .type = type };

	if (type == ppt_tip || type == ppt_tip_pge || type == ppt_tip_pgd || type == ppt_fup) {
		packet.payload.ip.ipc = below(fixture, 4) ? pt_ipc_full : pt_ipc_suppressed;
		packet.payload.ip.ip = RANDOM_PROGRAM_BASE + below(fixture, 600);
	} else if (type == ppt_tnt_8) {
		packet.payload.tnt = (struct pt_packet_tnt){ 1, below(fixture, 2) };
	} else if (type == ppt_mode && below(fixture, 2)) {
		packet.payload.mode.leaf = pt_mol_tsx;
		packet.payload.mode.bits.tsx.intx = !below(fixture, 3);
		packet.payload.mode.bits.tsx.abrt = !below(fixture, 3);
	} else if (type == ppt_mode) {
		packet.payload.mode.bits.exec = pt_set_exec_mode(ptem_16bit + below(fixture, 3));
	} else if (type == ppt_tsc) {
		packet.payload.tsc.tsc = 1000 + below(fixture, 1 << 30);
	} else if (type == ppt_tma) {
		packet.payload.tma.ctc = below(fixture, 1 << 16);
		packet.payload.tma.fc = below(fixture, 1 << 8);
	} else if (type == ppt_mtc) {
		packet.payload.mtc.ctc = below(fixture, 1 << 8);
	} else if (type == ppt_cbr) {
		packet.payload.cbr.ratio = below(fixture, 40);
	}
	return packet;
}

/* Adds padding and time, and leaves out a MODE that says nothing new. */
static void add_time(struct fixture *fixture)
{
	packet_vector *packets = &fixture->packets;

	for (size_t i = packets->count; i > 0; i--) {
		size_t choice = below(fixture, 20);

		if (i > 4 && packets->items[i - 1].type == ppt_mode && choice % 2) {
			vector_remove(packets, i - 1, 1);
		} else if (choice < 4) {
			insert(packets, i, any_packet(fixture, choice ? ppt_pad : ppt_mtc));
		} else if (choice == 4 && !below(fixture, 4)) {
			insert(packets, i, any_packet(fixture, ppt_tma));
			insert(packets, i, any_packet(fixture, ppt_tsc));
		}
	}
}

static void damage_packets(struct fixture *fixture)
{
	static const enum pt_packet_type types[] = {
		ppt_tip,  ppt_tip_pge, ppt_tip_pgd, ppt_fup, ppt_tnt_8,  ppt_mode,
		ppt_mode, ppt_tsc,     ppt_tma,     ppt_cbr, ppt_cbr,    ppt_pip,
		ppt_vmcs, ppt_ovf,     ppt_cyc,     ppt_mnt, ppt_psbend, ppt_stop,
	};
	packet_vector *packets = &fixture->packets;
	size_t index = 1 + below(fixture, packets->count - 1);
	size_t choice = below(fixture, 8);

	if (choice == 0)
		vector_remove(packets, index, 1);
	else if (choice == 1)
		insert(packets, index, packets->items[index]);
	else if (choice == 2)
		fixture->psb_segment.next_ip = RANDOM_PROGRAM_BASE + below(fixture, 600);
	else
		insert(packets, index,
		       any_packet(fixture, types[below(fixture, ARRAY_SIZE(types))]));
}

static void damage_bytes(struct fixture *fixture)
{
	byte_vector *bytes = &fixture->psb_segment.bytes;
	size_t index =
		PT_LARGEST_PACKET_SIZE + below(fixture, bytes->count - PT_LARGEST_PACKET_SIZE);

	if (below(fixture, 4))
		bytes->items[index] ^= 1 << below(fixture, 8);
	else
		bytes->count = index;
}

static void encode(struct fixture *fixture)
{
	byte_vector *bytes = &fixture->psb_segment.bytes;
	size_t room = (fixture->packets.count + 1) * PT_LARGEST_PACKET_SIZE;
	uint64_t size = 0;

	assert_ok(vector_reserve(bytes, room));

	struct pt_config config = { sizeof(config), bytes->items, bytes->items + room };
	struct pt_encoder *encoder = pt_alloc_encoder(&config);
	vector_for_each(packet, &fixture->packets)
		assert_true(pt_enc_next(encoder, packet) > 0);
	pt_enc_get_offset(encoder, &size);
	pt_free_encoder(encoder);
	bytes->count = size;
}

static void assert_same_items(const pt_item_vector *quick, const pt_item_vector *expected)
{
	for (size_t i = 0; i < MIN(quick->count, expected->count); i++) {
		assert_int_equal(quick->items[i].kind, expected->items[i].kind);
		assert_int_equal(quick->items[i].address, expected->items[i].address);
		assert_int_equal(quick->items[i].value, expected->items[i].value);
		assert_int_equal(quick->items[i].is_32_bit, expected->items[i].is_32_bit);
		assert_int_equal(quick->items[i].in_transaction, expected->items[i].in_transaction);
	}
	assert_int_equal(quick->count, expected->count);
}

/* Where in a packet a time is said to be depends on how far that libipt reads ahead. */
static void forget_offsets(pt_item_vector *items)
{
	vector_for_each(item, items) {
		if (item->kind == ITEM_TIME && pt_library_version().minor)
			item->value = 0;
	}
}

/* Returns whether the quick walk took it on. */
static bool compare_walks(struct fixture *fixture)
{
	struct pt_worker *worker = &fixture->shared->workers[0];
	AUTO_VECTOR pt_item_vector quick = { 0 };
	AUTO_VECTOR pt_item_vector expected = { 0 };

	if (!pt_quick_walk(&worker->quick, &fixture->psb_segment, fixture->view, &quick,
			   ITEM_LIMIT)) {
		assert_int_equal(quick.count, 0);
		return false;
	}
	pt_walk_begin(&worker->walk, &fixture->psb_segment);
	assert_ok(pt_walk_run(&worker->walk, fixture->view, &expected, ITEM_LIMIT));
	assert_int_equal(worker->walk.state, WALK_DONE);
	forget_offsets(&quick);
	forget_offsets(&expected);
	assert_same_items(&quick, &expected);
	return true;
}

/* The code means the same in both modes. */
static void write_plain(struct fixture *fixture)
{
	enum pt_exec_mode mode = below(fixture, 2) ? ptem_32bit : ptem_64bit;

	write_packets(fixture);
	vector_for_each(packet, &fixture->packets) {
		if (packet->type == ppt_mode)
			packet->payload.mode.bits.exec = pt_set_exec_mode(mode);
	}
	encode(fixture);
}

static void write_varied(struct fixture *fixture)
{
	write_packets(fixture);
	join_tnts(fixture);
	add_time(fixture);
	encode(fixture);
}

static void write_damaged(struct fixture *fixture)
{
	write_varied(fixture);
	if (below(fixture, 4)) {
		for (size_t count = 1 + below(fixture, 2); count; count--)
			damage_packets(fixture);
		encode(fixture);
	} else {
		damage_bytes(fixture);
	}
}

static size_t percent_taken_on(void (*write)(struct fixture *), enum code_kind kind)
{
	size_t count = 0;

	for (unsigned seed = 1; seed <= SEEDS; seed++) {
		struct fixture fixture;

		fixture_init(&fixture, seed, kind);
		for (size_t round = 0; round < ROUNDS; round++) {
			write(&fixture);
			count += compare_walks(&fixture);
		}
		fixture_deinit(&fixture);
	}
	return count * 100 / SEEDS / ROUNDS;
}

static void plain_trace_is_always_walked_quickly(void **state)
{
	assert_int_equal(percent_taken_on(write_plain, USUAL_CODE), 100);
}

/* Some of these deferrals are wrong, and are rightly left to libipt. */
static void so_are_time_padding_long_tnts_and_deferred_tips(void **state)
{
	assert_in_range(percent_taken_on(write_varied, USUAL_CODE), 80, 100);
}

static void damage_is_left_to_libipt_unless_it_is_harmless(void **state)
{
	assert_in_range(percent_taken_on(write_damaged, USUAL_CODE), 5, 50);
}

static void so_are_unusual_instructions(void **state)
{
	assert_in_range(percent_taken_on(write_plain, ODD_CODE), 50, 90);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(plain_trace_is_always_walked_quickly),
		cmocka_unit_test(so_are_time_padding_long_tnts_and_deferred_tips),
		cmocka_unit_test(damage_is_left_to_libipt_unless_it_is_harmless),
		cmocka_unit_test(so_are_unusual_instructions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
