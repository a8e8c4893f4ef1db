#include "replay/format/export/pt_writer.h"

#include <intel-pt.h>

enum {
	SHORT_TNT_BITS = 6,
};

struct bkt_error *pt_writer_init(struct pt_writer *writer, size_t sync_period)
{
	*writer = (struct pt_writer){ .sync_period = sync_period, .since_sync = sync_period };

	struct pt_config config = {
		.size = sizeof(config),
		.begin = writer->packet,
		.end = writer->packet + sizeof(writer->packet),
	};
	writer->encoder = pt_alloc_encoder(&config);
	return writer->encoder ? NULL : error_no_memory();
}

void pt_writer_deinit(struct pt_writer *writer)
{
	pt_free_encoder(writer->encoder);
	vector_deinit(&writer->bytes);
}

struct bkt_error *pt_writer_check(const struct pt_writer *writer)
{
	return writer->has_failed ? error_no_memory() : NULL;
}

static void encode(struct pt_writer *writer, struct pt_packet packet)
{
	pt_enc_sync_set(writer->encoder, 0);

	int size = pt_enc_next(writer->encoder, &packet);
	struct bkt_error *error =
		vector_append(&writer->bytes, writer->packet, (size_t)MAX(size, 0));
	writer->has_failed |= error || size < 0;
	writer->since_sync += (size_t)MAX(size, 0);
	error_free(error);
}

static void flush_branches(struct pt_writer *writer)
{
	struct pt_packet_tnt tnt = { writer->branch_count, writer->branch_bits };

	if (writer->branch_count)
		encode(writer, (struct pt_packet){ .type = ppt_tnt_8, .payload.tnt = tnt });
	writer->branch_count = 0;
	writer->branch_bits = 0;
}

static void put(struct pt_writer *writer, struct pt_packet packet)
{
	flush_branches(writer);
	encode(writer, packet);
}

static void put_branch(struct pt_writer *writer, bool taken)
{
	writer->branch_bits = (uint8_t)(writer->branch_bits << 1 | taken);
	if (++writer->branch_count == SHORT_TNT_BITS)
		flush_branches(writer);
}

static struct pt_packet_ip compress(uint64_t ip, uint64_t last)
{
	if (last && (ip ^ last) <= UINT16_MAX)
		return (struct pt_packet_ip){ pt_ipc_update_16, ip & UINT16_MAX };
	if (last && (ip ^ last) <= UINT32_MAX)
		return (struct pt_packet_ip){ pt_ipc_update_32, ip & UINT32_MAX };
	if ((uint64_t)((int64_t)(ip << 16) >> 16) == ip)
		return (struct pt_packet_ip){ pt_ipc_sext_48, ip << 16 >> 16 };
	return (struct pt_packet_ip){ pt_ipc_full, ip };
}

static void put_ip(struct pt_writer *writer, enum pt_packet_type type, uint64_t ip)
{
	put(writer,
	    (struct pt_packet){ .type = type, .payload.ip = compress(ip, writer->last_ip) });
	writer->last_ip = ip;
}

static void put_mode(struct pt_writer *writer)
{
	struct pt_packet_mode mode = {
		.leaf = pt_mol_exec,
		.bits.exec = pt_set_exec_mode(writer->isa == ISA_X86_32 ? ptem_32bit : ptem_64bit),
	};

	put(writer, (struct pt_packet){ .type = ppt_mode, .payload.mode = mode });
}

static void put_transaction(struct pt_writer *writer)
{
	struct pt_packet_mode mode = { .leaf = pt_mol_tsx,
				       .bits.tsx.intx = writer->in_transaction };

	put(writer, (struct pt_packet){ .type = ppt_mode, .payload.mode = mode });
	writer->written_transaction = writer->in_transaction;
}

static void put_time(struct pt_writer *writer)
{
	if (writer->tsc)
		put(writer, (struct pt_packet){ .type = ppt_tsc, .payload.tsc.tsc = writer->tsc });
	writer->written_tsc = writer->tsc;
}

/* While tracing is on, IP is about to run. */
static void put_sync(struct pt_writer *writer, uint64_t ip)
{
	put(writer, (struct pt_packet){ .type = ppt_psb });
	writer->last_ip = 0;
	writer->return_count = 0;
	put_time(writer);
	if (writer->in_transaction || writer->written_transaction)
		put_transaction(writer);
	if (writer->is_enabled) {
		put_mode(writer);
		put_ip(writer, ppt_fup, ip);
	}
	put(writer, (struct pt_packet){ .type = ppt_psbend });
	writer->since_sync = 0;
}

static void disable(struct pt_writer *writer)
{
	put(writer, (struct pt_packet){ .type = ppt_tip_pgd });
	writer->is_enabled = false;
}

/* Decoders differ on whether a return that is not compressed pops their stack. */
static void put_return(struct pt_writer *writer, uint64_t target)
{
	if (writer->return_count && writer->returns[writer->return_top] == target) {
		writer->return_count--;
		writer->return_top = (writer->return_top - 1) % PT_RETURN_STACK_SIZE;
		put_branch(writer, true);
	} else {
		writer->return_count = 0;
		put_ip(writer, ppt_tip, target);
	}
}

static void note_call(struct pt_writer *writer)
{
	writer->return_top = (writer->return_top + 1) % PT_RETURN_STACK_SIZE;
	writer->returns[writer->return_top] = writer->last_end;
	writer->return_count = MIN(writer->return_count + 1, PT_RETURN_STACK_SIZE);
}

/* Completes the last instruction, towards NEXT if it can. Returns where it went, or 0. */
static uint64_t complete(struct pt_writer *writer, uint64_t next)
{
	struct insn last = writer->last;

	switch (last.kind) {
	case INSN_PLAIN:
		return writer->last_end;
	case INSN_CONDITIONAL:
		writer->line_count = 0;
		put_branch(writer, next == last.target);
		return next == last.target ? next : writer->last_end;
	case INSN_CALL:
		if (last.target != writer->last_end) /* That only finds out the PC. */
			note_call(writer);
		return last.target;
	case INSN_JUMP:
		return last.target;
	default:
		writer->line_count = 0;
	}
	if (!next || last.kind == INSN_SYSCALL || last.kind == INSN_FAR) {
		if (last.kind == INSN_RETURN || last.kind == INSN_CALL_INDIRECT)
			writer->return_count = 0;
		disable(writer);
		return 0;
	}
	if (last.kind == INSN_CALL_INDIRECT)
		note_call(writer);
	if (last.kind == INSN_RETURN)
		put_return(writer, next);
	else
		put_ip(writer, ppt_tip, next);
	return next;
}

static bool has_run_silently(const struct pt_writer *writer, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < writer->line_count; i++) {
		if (start < writer->lines[i].end && end > writer->lines[i].start)
			return true;
	}
	return false;
}

/*
 * A decoder binds a FUP to the first time that its address is reached. To bind one to the second
 * time, in a loop of direct jumps, tracing is first stopped at the instruction before.
 */
static void interrupt(struct pt_writer *writer, uint64_t ip)
{
	if (!writer->is_enabled)
		return;
	if (has_run_silently(writer, ip, ip + 1)) {
		put_ip(writer, ppt_fup, writer->last_address);
		disable(writer);
		put_ip(writer, ppt_tip_pge, writer->last_address);
	}
	put_ip(writer, ppt_fup, ip);
	disable(writer);
}

static void enable(struct pt_writer *writer, uint64_t address, enum isa isa)
{
	if (writer->since_sync >= writer->sync_period)
		put_sync(writer, 0);
	if (writer->tsc != writer->written_tsc)
		put_time(writer);
	if (writer->in_transaction != writer->written_transaction)
		put_transaction(writer);
	writer->isa = isa;
	put_mode(writer);
	put_ip(writer, ppt_tip_pge, address);
	writer->is_enabled = true;
	writer->line_count = 0;
}

void pt_writer_arrive(struct pt_writer *writer, uint64_t address, enum isa isa)
{
	if (writer->is_enabled) {
		uint64_t reached = complete(writer, address);

		if (reached != address || isa != writer->isa)
			interrupt(writer, reached);
		else if (writer->since_sync >= writer->sync_period && !writer->line_count)
			put_sync(writer, address);
	}
	if (!writer->is_enabled)
		enable(writer, address, isa);
	writer->last = (struct insn){ .kind = INSN_PLAIN };
	writer->last_end = address;
}

void pt_writer_execute(struct pt_writer *writer, uint64_t address, const struct insn *insn)
{
	struct pt_line line = { writer->last_end, address + insn->size };

	if (has_run_silently(writer, line.start, line.end) ||
	    writer->line_count == PT_MAX_SILENT_LINES) {
		interrupt(writer, line.start);
		enable(writer, line.start, writer->isa);
	}
	if (writer->line_count && writer->lines[writer->line_count - 1].end == line.start)
		writer->lines[writer->line_count - 1].end = line.end;
	else
		writer->lines[writer->line_count++] = line;
	writer->last = *insn;
	writer->last_address = address;
	writer->last_end = line.end;
}

void pt_writer_stop(struct pt_writer *writer, uint64_t next)
{
	if (writer->is_enabled)
		interrupt(writer, complete(writer, next));
}

void pt_writer_overflow(struct pt_writer *writer)
{
	pt_writer_stop(writer, 0);
	if (writer->since_sync >= writer->sync_period)
		put_sync(writer, 0);
	put(writer, (struct pt_packet){ .type = ppt_ovf });
	writer->since_sync = writer->sync_period;
}

void pt_writer_restart(struct pt_writer *writer)
{
	pt_writer_stop(writer, 0);
	writer->since_sync = writer->sync_period;
}
