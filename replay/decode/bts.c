/* The code from one branch's target to the next one's source ran in a straight line. */
#include "replay/decode/bts.h"

#include <inttypes.h>

#include "replay/base/reader.h"

enum {
	/* A record's flags are below this, and no code is. */
	LOWEST_ADDRESS = 4096,
};

struct bts_decoder {
	struct decoder base;
	struct trace *trace;
	struct decoder_host host;
	enum isa default_isa;
	struct origin origin;
	struct destination destination;
	enum isa isa;

	uint64_t next;         /* The first instruction that is not on the track; 0 if unknown. */
	uint64_t kernel_entry; /* Where the thread went into the kernel, if a record said so. */
	uint8_t partial[BTS_RECORD_SIZE];
	size_t partial_size;
};

static struct insn_range range_to(const struct bts_decoder *bts, uint64_t end, bool branches_at_end)
{
	return (struct insn_range){
		.address = bts->next,
		.end = end,
		.isa = bts->isa,
		.branches_at_end = branches_at_end,
	};
}

/* The records do not say which mode code ran in, but its file does. */
static void start_at(struct bts_decoder *bts, uint64_t address)
{
	mapping_id mapping = space_mapping_at(bts->destination.space, address);
	struct module *module = image_mapping(bts->trace->image, mapping).module;
	struct module_header header = module ? module_header(module) : (struct module_header){ 0 };

	bts->next = address;
	bts->isa = header.has_isa && isa_is_x86(header.isa) ? header.isa : bts->default_isa;
}

static struct bkt_error *run_to(struct bts_decoder *bts, uint64_t end, bool branches_at_end)
{
	struct insn_range range = range_to(bts, end, branches_at_end);

	if (!bts->next)
		return NULL;
	return track_add_range(bts->destination.track, bts->destination.space, &range);
}

/* An interrupt's source instruction has not run yet, but a system call's has. */
static struct bkt_error *enter_kernel(struct bts_decoder *bts, uint64_t return_address)
{
	uint64_t entry = bts->kernel_entry;
	uint8_t code[MAX_INSN_SIZE];
	size_t size = track_read_code(bts->destination.track, bts->destination.space, entry, code,
				      sizeof(code));
	struct insn insn;
	bool has_run = return_address != entry && insn_decode(bts->isa, entry, code, size, &insn) &&
		       (insn.kind == INSN_SYSCALL || insn.kind == INSN_FAR);

	TRY(run_to(bts, entry, has_run));
	track_pause(bts->destination.track, PAUSE_KERNEL, has_run ? 0 : entry);
	bts->kernel_entry = 0;
	bts->next = 0;
	return NULL;
}

/* The end of the code that ran, if the kernel has sent the thread on to ADDRESS. */
static uint64_t end_before_return(const struct bts_decoder *bts, uint64_t address)
{
	const struct destination *destination = &bts->destination;
	bool skips_int = bts->next < address - INT_SIZE &&
			 track_is_landing_pad(destination->track, destination->space, address);

	return skips_int ? address - INT_SIZE : address;
}

/* When only user space is traced, the way out of the kernel is recorded but not the way in. */
static struct bkt_error *arrive(struct bts_decoder *bts, uint64_t address)
{
	if (bts->kernel_entry)
		TRY(enter_kernel(bts, address));
	if (bts->next) {
		struct insn_range range = range_to(bts, end_before_return(bts, address), false);
		bool fits;

		TRY(track_check_range(bts->destination.track, bts->destination.space, &range,
				      &fits));
		if (fits)
			TRY(run_to(bts, range.end, false));
		else
			TRY(track_add_gap(bts->destination.track, GAP_NOT_TRACED, 0,
					  "no branch was recorded from 0x%" PRIx64
					  " on, but the thread got to 0x%" PRIx64,
					  bts->next, address));
	}
	start_at(bts, address);
	return NULL;
}

/* A snapshot of perf's can begin within a record. The next one may begin a word later. */
static struct bkt_error *skip_word(struct bts_decoder *bts)
{
	bts->partial_size = BTS_RECORD_SIZE - sizeof(uint64_t);
	memmove(bts->partial, bts->partial + sizeof(uint64_t), bts->partial_size);
	bts->next = 0;
	bts->kernel_entry = 0;
	return track_add_gap(bts->destination.track, GAP_LOST, 0, LOSS_TEXT);
}

static struct bkt_error *decode_record(struct bts_decoder *bts)
{
	struct reader record = reader_make(bts->partial, BTS_RECORD_SIZE, "BTS record", 0);
	uint64_t from = reader_u64(&record);
	uint64_t to = reader_u64(&record);
	uint64_t flags = reader_u64(&record);

	if (flags >= LOWEST_ADDRESS && MIN(from, to) < LOWEST_ADDRESS)
		return skip_word(bts);
	/* Padding. The driver can leave all but the first word of an old record at its end. */
	if (!from)
		return NULL;
	if (is_kernel_address(from))
		return is_kernel_address(to) ? NULL : arrive(bts, to);
	if (bts->kernel_entry)
		TRY(enter_kernel(bts, 0));
	if (!bts->next)
		start_at(bts, from);
	if (is_kernel_address(to)) {
		bts->kernel_entry = from;
		return NULL;
	}
	TRY(run_to(bts, from, true));
	bts->next = to;
	return NULL;
}

static struct bkt_error *locate(struct bts_decoder *bts, const struct origin *origin)
{
	struct track *track = bts->destination.track;

	bts->origin = *origin;
	TRY(bts->host.locate(bts->host.context, origin, &bts->destination));
	if (bts->destination.track != track) {
		bts->next = 0;
		bts->kernel_entry = 0;
	}
	return NULL;
}

static struct bkt_error *flush(struct decoder *decoder)
{
	struct bts_decoder *bts = (struct bts_decoder *)decoder;

	if (!bts->kernel_entry)
		return NULL;
	TRY(locate(bts, &bts->origin));
	return enter_kernel(bts, 0);
}

static struct bkt_error *feed(struct decoder *decoder, const struct capture *capture)
{
	struct bts_decoder *bts = (struct bts_decoder *)decoder;
	struct origin ahead = capture->origin;
	struct destination destination = { 0 };

	/* Pending instructions must be decoded before their code is replaced. */
	ahead.is_ahead = true;
	TRY(bts->host.locate(bts->host.context, &ahead, &destination));
	if (capture->start != CAPTURE_CONTINUES || destination.version != bts->destination.version)
		TRY(flush(decoder));
	if (capture->start != CAPTURE_CONTINUES) {
		bts->next = 0;
		bts->partial_size = 0;
	}
	TRY(locate(bts, &capture->origin));
	if (capture->start == CAPTURE_AFTER_LOSS)
		TRY(track_add_gap(bts->destination.track, GAP_LOST, 0, LOSS_TEXT));

	for (size_t done = 0; done < capture->size;) {
		size_t size = MIN(capture->size - done, BTS_RECORD_SIZE - bts->partial_size);

		memcpy(bts->partial + bts->partial_size, capture->bytes + done, size);
		done += size;
		bts->partial_size = (bts->partial_size + size) % BTS_RECORD_SIZE;
		if (!bts->partial_size)
			TRY(decode_record(bts));
	}
	return NULL;
}

static void destroy(struct decoder *decoder)
{
	free(decoder);
}

struct bkt_error *bts_decoder_create(struct trace *trace, enum isa isa,
				     const struct decoder_host *host, struct decoder **ret)
{
	static const struct decoder_ops ops = { .feed = feed, .flush = flush, .destroy = destroy };
	struct bts_decoder *bts = calloc(1, sizeof(*bts));

	if (!bts)
		return error_no_memory();
	*bts = (struct bts_decoder){
		.base.ops = &ops,
		.trace = trace,
		.host = *host,
		.default_isa = isa,
	};
	*ret = &bts->base;
	return NULL;
}

struct bkt_error *bts_decoder_reach(struct decoder *decoder, const struct origin *origin,
				    uint64_t pc)
{
	struct bts_decoder *bts = (struct bts_decoder *)decoder;

	TRY(locate(bts, origin));
	if (!is_kernel_address(pc) || !bts->kernel_entry)
		return arrive(bts, pc);

	/* The last record was a branch to a bad address, and not an entry to the kernel. */
	TRY(run_to(bts, bts->kernel_entry, true));
	bts->kernel_entry = 0;
	bts->next = 0;
	return NULL;
}

/*
 * The thread is in the first system call from here: an earlier one would have left a record when it
 * returned.
 */
struct bkt_error *bts_decoder_reach_syscall(struct decoder *decoder, const struct origin *origin)
{
	struct bts_decoder *bts = (struct bts_decoder *)decoder;
	struct insn insn = { .kind = INSN_PLAIN };
	uint8_t code[MAX_INSN_SIZE];

	TRY(locate(bts, origin));
	uint64_t address = bts->next;
	while (address && (insn.kind == INSN_PLAIN || insn.kind == INSN_CONDITIONAL)) {
		size_t size = track_read_code(bts->destination.track, bts->destination.space,
					      address, code, sizeof(code));

		if (!insn_decode(bts->isa, address, code, size, &insn))
			break;
		address += insn.size;
	}
	if (insn.kind == INSN_SYSCALL || insn.kind == INSN_FAR)
		return arrive(bts, address);
	return track_add_gap(bts->destination.track, GAP_NOT_TRACED, 0,
			     "no branch was recorded on the way to a system call");
}
