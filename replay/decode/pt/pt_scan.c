#include "replay/decode/pt/pt_scan.h"

#include "replay/base/util.h"

enum {
	FULL_TNT_BITS = 6,
	MTC_BITS = 8,
	TMA_BITS = 16,
	TSC_BITS = 56,
};

int pt_scanner_init(struct pt_scanner *scanner, const struct pt_config *config)
{
	*scanner = (struct pt_scanner){
		.decoder = pt_pkt_alloc_decoder(config),
		.config = config,
		.mode = pt_set_exec_mode(ptem_64bit),
	};
	return scanner->decoder ? pt_pkt_sync_set(scanner->decoder, 0) : -pte_nomem;
}

void pt_scanner_deinit(struct pt_scanner *scanner)
{
	pt_pkt_free_decoder(scanner->decoder);
	scanner->decoder = NULL;
}

static uint64_t low_bits(uint64_t value, unsigned count)
{
	return value & (((uint64_t)1 << count) - 1);
}

static uint64_t update_ip(uint64_t last, const struct pt_packet_ip *packet)
{
	static const unsigned updated_bits[] = {
		[pt_ipc_update_16] = 16, [pt_ipc_update_32] = 32, [pt_ipc_update_48] = 48
	};

	switch (packet->ipc) {
	case pt_ipc_suppressed:
		return last;
	case pt_ipc_sext_48:
		return (uint64_t)((int64_t)(packet->ip << 16) >> 16);
	case pt_ipc_full:
		return packet->ip;
	default:
		return last - low_bits(last, updated_bits[packet->ipc]) + packet->ip;
	}
}

/* An MTC gives eight bits of the crystal clock, and a TMA the lowest sixteen. */
static void follow_mtc(struct pt_scanner *scanner, uint8_t count)
{
	const struct pt_config *config = scanner->config;
	uint32_t crystal = (uint32_t)count << config->mtc_freq;
	uint64_t ticks =
		low_bits(crystal - scanner->crystal, MIN(config->mtc_freq + MTC_BITS, TMA_BITS));

	if (!scanner->has_crystal || !config->cpuid_0x15_eax)
		return;
	scanner->crystal = crystal;
	scanner->tsc_base += ticks * config->cpuid_0x15_ebx / config->cpuid_0x15_eax;
	scanner->tsc = scanner->tsc_base;
}

/*
 * A processor may defer TIPs until the TNT before them is full or is flushed, so that the TNT also
 * has branches from after the TIPs. A short TNT with no cause for a flush proves that this
 * processor does not defer them.
 */
static void follow_order(struct pt_scanner *scanner, const struct pt_packet *packet)
{
	switch (packet->type) {
	case ppt_tnt_8:
	case ppt_tnt_64:
		scanner->keeps_order |= scanner->saw_tip_after_short_tnt;
		scanner->saw_tnt = true;
		scanner->saw_short_tnt = packet->payload.tnt.bit_size < FULL_TNT_BITS;
		break;
	case ppt_tip:
		scanner->saw_tip_after_short_tnt |= scanner->saw_short_tnt;
		break;
	case ppt_pad:
		break;
	case ppt_cyc:
	case ppt_mtc: /* These packets may or may not flush a pending TNT. */
		scanner->saw_short_tnt = false;
		scanner->saw_tip_after_short_tnt = false;
		break;
	default:
		scanner->saw_tnt = false;
		scanner->saw_short_tnt = false;
		scanner->saw_tip_after_short_tnt = false;
	}
}

/*
 * Erratum SKD007: an OVF takes the place of a CYC's second byte, and the two then read as two CYCs.
 * The packet decoder of libipt 2.0 has no workaround.
 */
static bool hides_overflow(const struct pt_scanner *scanner, const struct pt_packet *packet)
{
	static const uint8_t overflow[] = { 0x02, 0xf3 };
	const struct pt_config *config = scanner->config;
	const uint8_t *last_byte = config->begin + scanner->offset - 1;

	return config->errata.skd007 && packet->type == ppt_cyc && packet->size == 2 &&
	       last_byte + sizeof(overflow) <= config->end &&
	       memcmp(last_byte, overflow, sizeof(overflow)) == 0;
}

static int read_packet(struct pt_scanner *scanner, struct pt_packet *packet)
{
	int size = pt_pkt_next(scanner->decoder, packet, sizeof(*packet));

	if (size >= 0)
		scanner->offset += (unsigned)size;
	return size;
}

static int next_packet(struct pt_scanner *scanner, struct pt_packet *packet)
{
	int status = read_packet(scanner, packet);

	if (status >= 0 && hides_overflow(scanner, packet)) {
		status = read_packet(scanner, packet);
		packet->type = ppt_ovf;
	}
	if (status < 0)
		return status;
	follow_order(scanner, packet);
	/* A guest's time-stamp counter has an offset of its own. The crystal clock has none. */
	if (scanner->is_in_guest && (packet->type == ppt_tsc || packet->type == ppt_tma))
		return 0;
	switch (packet->type) {
	case ppt_psb:
		scanner->ip = 0;
		break;
	case ppt_pip:
		scanner->is_in_guest = scanner->skips_guests && packet->payload.pip.nr;
		break;
	case ppt_tip:
	case ppt_tip_pge:
	case ppt_tip_pgd:
	case ppt_fup:
		scanner->ip = update_ip(scanner->ip, &packet->payload.ip);
		break;
	case ppt_mode:
		if (packet->payload.mode.leaf == pt_mol_exec)
			scanner->mode = packet->payload.mode.bits.exec;
		else
			scanner->in_transaction = packet->payload.mode.bits.tsx.intx;
		break;
	case ppt_tsc:
		scanner->tsc = packet->payload.tsc.tsc;
		scanner->has_crystal = false;
		break;
	case ppt_tma:
		scanner->tsc_base = scanner->tsc - packet->payload.tma.fc;
		scanner->crystal = packet->payload.tma.ctc;
		scanner->has_crystal = true;
		break;
	case ppt_mtc:
		follow_mtc(scanner, packet->payload.mtc.ctc);
		break;
	default:
		break;
	}
	return 0;
}

int pt_scanner_read_at(struct pt_scanner *scanner, uint64_t offset, struct pt_packet *ret)
{
	int status = pt_pkt_sync_set(scanner->decoder, offset);

	scanner->offset = offset;
	return status < 0 ? status : next_packet(scanner, ret);
}

int pt_scanner_next_tip(struct pt_scanner *scanner, uint64_t from, struct pt_tip *ret)
{
	for (;;) {
		bool is_wanted = scanner->offset >= from;
		struct pt_packet packet;
		int status = next_packet(scanner, &packet);

		if (status < 0)
			return status;
		if (is_wanted && (packet.type == ppt_tip || packet.type == ppt_tip_pge) &&
		    packet.payload.ip.ipc != pt_ipc_suppressed) {
			ret->enables = packet.type == ppt_tip_pge;
			ret->can_restart = !scanner->saw_tnt || scanner->keeps_order;
			return 0;
		}
	}
}

/* Returns how many bytes they took, or 0. */
static size_t encode(uint8_t *buffer, size_t size, const struct pt_packet *packets, size_t count)
{
	struct pt_config config = { .size = sizeof(config), .begin = buffer, .end = buffer + size };
	struct pt_encoder *encoder = pt_alloc_encoder(&config);
	uint64_t offset = 0;

	if (!encoder)
		return 0;
	for (size_t i = 0; i < count; i++)
		pt_enc_next(encoder, &packets[i]);
	pt_enc_get_offset(encoder, &offset);
	pt_free_encoder(encoder);
	return offset;
}

static struct pt_packet fup(uint64_t ip)
{
	return (struct pt_packet){ .type = ppt_fup, .payload.ip = { pt_ipc_full, ip } };
}

uint8_t *pt_scanner_write_prologue(const struct pt_scanner *scanner, uint8_t *end)
{
	uint64_t tsc = scanner->has_crystal ? scanner->tsc_base : scanner->tsc;
	const struct pt_packet packets[] = {
		{ .type = ppt_psb },
		{ .type = ppt_tsc, .payload.tsc.tsc = low_bits(tsc, TSC_BITS) },
		{ .type = scanner->has_crystal ? ppt_tma : ppt_pad,
		  .payload.tma.ctc = (uint16_t)scanner->crystal },
		{ .type = ppt_mode, .payload.mode = { pt_mol_exec, .bits.exec = scanner->mode } },
		{ .type = ppt_mode,
		  .payload.mode = { pt_mol_tsx, .bits.tsx.intx = scanner->in_transaction } },
		fup(scanner->ip),
		{ .type = ppt_psbend },
	};
	uint8_t buffer[PT_MAX_PROLOGUE_SIZE];
	size_t size = encode(buffer, sizeof(buffer), packets, ARRAY_SIZE(packets));

	return memcpy(end - size, buffer, size);
}

void pt_write_epilogue(uint8_t *begin, uint64_t ip)
{
	const struct pt_packet packets[] = { fup(ip), { .type = ppt_tip_pgd } };

	encode(begin, PT_EPILOGUE_SIZE, packets, ARRAY_SIZE(packets));
}

/* Only the first two do so rightly. libipt reports the others when it comes to them. */
static bool ends_header(enum pt_packet_type type)
{
	return type == ppt_psbend || type == ppt_ovf || type == ppt_tnt_8 || type == ppt_tnt_64 ||
	       type == ppt_tip || type == ppt_tip_pge || type == ppt_tip_pgd;
}

int pt_read_header(const struct pt_errata *errata, uint8_t *bytes, size_t size,
		   struct pt_header *ret)
{
	struct pt_config config = {
		.size = sizeof(config),
		.begin = bytes,
		.end = bytes + size,
		.errata = *errata,
	};
	struct pt_packet packet = { .type = ppt_psb };
	struct pt_scanner scanner;
	int status = pt_scanner_init(&scanner, &config);

	*ret = (struct pt_header){ 0 };
	while (status >= 0 && !ends_header(packet.type)) {
		status = next_packet(&scanner, &packet);
		if (status >= 0 && packet.type == ppt_fup)
			ret->ip = scanner.ip;
		if (status >= 0 && packet.type == ppt_pip)
			ret->is_in_guest = packet.payload.pip.nr;
	}
	ret->tsc = scanner.tsc;
	ret->is_damaged = status < 0 || (packet.type != ppt_psbend && packet.type != ppt_ovf);
	pt_scanner_deinit(&scanner);
	return status;
}
