/* ETMv4 and ETE: OpenCSD reads the packets, and they become elements here. */
#include <opencsd/c_api/opencsd_c_api.h>

#include "replay/decode/coresight/coresight_stream.h"
#include "replay/decode/coresight/etm4_queue.h"

enum {
	CONFIG_LOADS_AND_STORES = 0x6,
	CONFIG_CYCLE_COUNTS = 1 << 4,
	CONFIG_CONTEXT_ID = 1 << 6,
	CONFIG_CONDITIONALS = 0x7 << 8,
	CONFIG_RETURN_STACK = 1 << 12,
	CONFIG_DATA = 0x3 << 16,
	IDR0_COMMITS_APART = 1 << 29, /* Cycle counts commit nothing. */
	IDR0_TRANSACTION_START_UNCOUNTED = 1 << 30,
	IDR1_VERSION_SHIFT = 4,
	IDR1_VERSION_MASK = 0xff << IDR1_VERSION_SHIFT,
	IDR2_TRACES_WAITS_SHIFT = 31,
	DEVARCH_REVISION_SHIFT = 16,
	VERSION_WITH_WAITS = 0x43,
	VERSION_WITH_INSTRUMENTATION = 0x53,
	VERSION_ETE = 0x50,
};

enum {
	HEADER_INSTRUMENTATION = 0x09,
	INSTRUMENTATION_PAYLOAD_SIZE = 9,
	EXCEPTION_AT_TARGET = 2,
	ASYNC_ZEROS = 11,
	TRBE_PADDING = 0x70,
};

enum sync_state {
	SEEKING_ASYNC,
	SEEKING_TRACE_INFO,
	SYNCHRONISED,
};

struct etm4_stream {
	struct stream base;
	struct coresight_unit unit;
	dcd_tree_handle_t tree;
	struct follower follower;
	struct element_queue queue;

	enum sync_state sync;
	unsigned to_skip; /* Bytes of a packet that OpenCSD does not know. */
	bool has_pending;
	struct element pending;       /* An exception or a Q element whose address follows. */
	uint32_t cycle_count_commits; /* Of the packet at hand, if it is of format 2. */
	struct bkt_error *error;
};

/* The major and the minor version, a hex digit each. */
static unsigned version_of(const struct coresight_unit *unit)
{
	if (unit->protocol == CORESIGHT_ETE)
		return VERSION_ETE | ((unit->devarch >> DEVARCH_REVISION_SHIFT) & 0xf);
	return (unit->idr1 & IDR1_VERSION_MASK) >> IDR1_VERSION_SHIFT;
}

static struct bkt_error *reset(struct stream *base)
{
	struct etm4_stream *stream = (struct etm4_stream *)base;

	stream->sync = SEEKING_ASYNC;
	base->zeros = stream->to_skip = 0;
	stream->has_pending = false;
	queue_discard(&stream->queue);
	follower_reset(&stream->follower);
	return NULL;
}

static struct bkt_error *lose_sync(struct etm4_stream *stream, enum gap_reason reason,
				   const char *cause)
{
	TRY(reset(&stream->base));
	return flow_add_gap(&stream->base.flow, reason, 0, cause);
}

static struct bkt_error *add_simple(struct etm4_stream *stream, enum element_kind kind)
{
	return queue_add(&stream->queue, &(struct element){ .kind = kind });
}

static struct bkt_error *add_with_address(struct etm4_stream *stream, struct element element,
					  const ocsd_etmv4_i_pkt *packet)
{
	element.address = packet->v_addr.val;
	element.is_thumb = packet->v_addr_ISA;
	return queue_add(&stream->queue, &element);
}

static struct bkt_error *add_address(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	struct element element = { .kind = ELEMENT_ADDRESS };

	if (stream->has_pending)
		element = stream->pending;
	stream->has_pending = false;
	return add_with_address(stream, element, packet);
}

static struct bkt_error *add_context(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	const etmv4_context_t *context = &packet->context;
	bool in_vmid = (stream->unit.config & CORESIGHT_VMID_IS_CONTEXT_ID) &&
		       (context->updated_v || !(stream->unit.config & CONFIG_CONTEXT_ID));
	struct element element = {
		.kind = ELEMENT_CONTEXT,
		.value = in_vmid ? context->VMID : context->ctxtID,
		.is_64_bit = context->SF,
		.is_privileged = context->EL > 0,
		.is_guest = context->EL == 1 && stream->unit.has_guests_at_el1,
		.has_context_id = in_vmid ? context->updated_v : context->updated_c,
	};

	return context->updated ? add_with_address(stream, element, packet) : NULL;
}

static struct bkt_error *await_address(struct etm4_stream *stream, struct element element)
{
	stream->pending = element;
	stream->has_pending = true;
	return NULL;
}

static struct bkt_error *add_exception(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	struct element element = {
		.kind = ELEMENT_EXCEPTION,
		.value = packet->exception_info.exceptionType,
		.is_target = packet->exception_info.addr_interp == EXCEPTION_AT_TARGET,
	};

	return await_address(stream, element);
}

static struct bkt_error *add_q(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	struct element element = { .kind = ELEMENT_Q, .value = packet->Q_pkt.q_count };

	if (packet->Q_pkt.addr_present)
		return add_with_address(stream, element, packet);
	return await_address(stream, element);
}

static struct bkt_error *add_trace_info(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	if (stream->sync != SYNCHRONISED) {
		/* Elements from before the sync point may still be committed or cancelled. */
		for (uint32_t i = 0; i < MIN(packet->curr_spec_depth, stream->queue.max_depth); i++)
			TRY(add_simple(stream, ELEMENT_OTHER_COUNTED));
		if (packet->trace_info.bits.in_trans_state)
			TRY(add_simple(stream, ELEMENT_TRANSACTION_START));
		stream->sync = SYNCHRONISED;
	}
	return add_simple(stream, ELEMENT_TRACE_INFO);
}

static struct bkt_error *add_correction(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	if (stream->queue.max_depth)
		TRY(queue_add_atoms(&stream->queue, packet->atom.En_bits, packet->atom.num));
	queue_cancel(&stream->queue, packet->cancel_elements);
	if (packet->type != ETM4_PKT_I_CANCEL_F1)
		queue_mispredict(&stream->queue);
	return NULL;
}

static bool commits_with_cycle_counts(const struct coresight_unit *unit)
{
	return unit->idr8 && (unit->config & CONFIG_CYCLE_COUNTS) &&
	       !(unit->idr0 & IDR0_COMMITS_APART);
}

static struct bkt_error *add_cycle_count(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	if (!commits_with_cycle_counts(&stream->unit))
		return NULL;
	return queue_commit(&stream->queue, packet->type == ETM4_PKT_I_CCNT_F2
						    ? stream->cycle_count_commits
						    : packet->commit_elements);
}

static struct bkt_error *add_invalid(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	/* OpenCSD knows this packet from 1.4.0 on. It says nothing about the path. */
	if (packet->type == ETM4_PKT_I_RESERVED && packet->err_hdr_val == HEADER_INSTRUMENTATION &&
	    version_of(&stream->unit) >= VERSION_WITH_INSTRUMENTATION) {
		stream->to_skip = INSTRUMENTATION_PAYLOAD_SIZE;
		return NULL;
	}

	/* Too many zeros for an A-sync are a part of the buffer that was never written. */
	if (packet->type == ETM4_PKT_I_BAD_SEQUENCE && packet->err_type == ETM4_PKT_I_ASYNC) {
		TRY(reset(&stream->base));
		return flow_stop(&stream->base.flow);
	}
	return lose_sync(stream, GAP_BAD_TRACE, BAD_PACKET_CAUSE);
}

/* Any packet that may not come between an element and its address. */
static struct bkt_error *add_element(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	switch ((unsigned)packet->type) {
	case ETM4_PKT_I_ATOM_F1:
	case ETM4_PKT_I_ATOM_F2:
	case ETM4_PKT_I_ATOM_F3:
	case ETM4_PKT_I_ATOM_F4:
	case ETM4_PKT_I_ATOM_F5:
	case ETM4_PKT_I_ATOM_F6:
		return queue_add_atoms(&stream->queue, packet->atom.En_bits, packet->atom.num);
	case ETE_PKT_I_SRC_ADDR_MATCH ... ETE_PKT_I_SRC_ADDR_L_64IS1:
		return add_with_address(stream, (struct element){ .kind = ELEMENT_SOURCE_ADDRESS },
					packet);
	case ETM4_PKT_I_EXCEPT:
		return add_exception(stream, packet);
	case ETM4_PKT_I_Q:
		return add_q(stream, packet);
	case ETM4_PKT_I_EXCEPT_RTN:
	case ETM4_PKT_I_FUNC_RET:
		return stream->unit.is_microcontroller ? add_simple(stream, ELEMENT_OTHER_COUNTED)
						       : NULL;
	case ETM4_PKT_I_TRACE_INFO:
		return add_trace_info(stream, packet);
	case ETM4_PKT_I_TRACE_ON:
		return add_simple(stream, ELEMENT_TRACE_ON);
	case ETM4_PKT_I_COMMIT:
		return queue_commit(&stream->queue, packet->commit_elements);
	case ETM4_PKT_I_CANCEL_F1 ... ETM4_PKT_I_CANCEL_F3:
		return add_correction(stream, packet);
	case ETE_PKT_I_TRANS_ST:
		if (!(stream->unit.idr0 & IDR0_TRANSACTION_START_UNCOUNTED))
			TRY(add_simple(stream, ELEMENT_OTHER_COUNTED));
		return add_simple(stream, ELEMENT_TRANSACTION_START);
	case ETE_PKT_I_TRANS_COMMIT:
		return add_simple(stream, ELEMENT_TRANSACTION_COMMIT);
	case ETE_PKT_I_TRANS_FAIL:
		return add_simple(stream, ELEMENT_TRANSACTION_FAILURE);
	case ETE_PKT_I_PE_RESET:
		return add_simple(stream, ELEMENT_TRACE_ON);
	case ETM4_PKT_I_DISCARD:
		return lose_sync(stream, GAP_LOST, "the trace unit discarded speculative trace");
	default:
		return add_invalid(stream, packet);
	}
}

static struct bkt_error *add_packet(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	switch ((unsigned)packet->type) {
	case ETM4_PKT_I_ADDR_MATCH ... ETM4_PKT_I_ADDR_L_64IS1:
		return add_address(stream, packet);
	case ETM4_PKT_I_ADDR_CTXT_L_32IS0 ... ETM4_PKT_I_ADDR_CTXT_L_64IS1:
		TRY(add_context(stream, packet));
		return add_address(stream, packet);
	case ETM4_PKT_I_CTXT:
		return add_context(stream, packet);
	case ETM4_PKT_I_CCNT_F2 ... ETM4_PKT_I_CCNT_F3:
		return add_cycle_count(stream, packet);
	case ETM4_PKT_I_OVERFLOW:
		return lose_sync(stream, GAP_LOST, UNIT_OVERFLOW_CAUSE);
	case ETM4_PKT_I_ASYNC:
	case ETM4_PKT_I_EVENT:
	case ETM4_PKT_I_IGNORE:
	case ETM4_PKT_I_TIMESTAMP:
	case ETE_PKT_I_TS_MARKER:
	case HEADER_INSTRUMENTATION:
		return NULL;
	default:
		if (stream->has_pending)
			return lose_sync(stream, GAP_BAD_TRACE, BAD_PACKET_CAUSE);
		return add_element(stream, packet);
	}
}

static struct bkt_error *take_packet(struct etm4_stream *stream, const ocsd_etmv4_i_pkt *packet)
{
	if (stream->sync != SYNCHRONISED && packet->type != ETM4_PKT_I_TRACE_INFO) {
		stream->base.flow.began_late |= packet->atom.num > 0;
		return NULL;
	}
	TRY(add_packet(stream, packet));
	if (stream->queue.is_broken)
		return lose_sync(stream, GAP_BAD_TRACE, BAD_PACKET_CAUSE);
	return NULL;
}

static ocsd_datapath_resp_t on_packet(const void *context, ocsd_datapath_op_t operation,
				      ocsd_trc_index_t index, const void *packet)
{
	struct etm4_stream *stream = (struct etm4_stream *)context;

	if (operation != OCSD_OP_DATA)
		return OCSD_RESP_CONT;
	stream->error = take_packet(stream, packet);
	if (stream->error || stream->sync == SEEKING_ASYNC || stream->to_skip)
		return OCSD_RESP_WAIT;
	return OCSD_RESP_CONT;
}

/* Before 1.6.1, OpenCSD takes the flag of this packet from the wrong byte. */
static void on_packet_bytes(const void *context, ocsd_datapath_op_t operation,
			    ocsd_trc_index_t index, const void *packet, uint32_t size,
			    const uint8_t *bytes)
{
	struct etm4_stream *stream = (struct etm4_stream *)context;
	const uint32_t largest_field = 15;

	if (operation != OCSD_OP_DATA || size != 2 || (bytes[0] & ~1) != ETM4_PKT_I_CCNT_F2)
		return;
	stream->cycle_count_commits =
		(bytes[1] >> 4) + (bytes[0] & 1 ? stream->unit.idr8 - largest_field : 1);
}

/* Returns how many bytes it used. */
static size_t seek_async(struct etm4_stream *stream, const uint8_t *bytes, size_t size)
{
	static const uint8_t async[ASYNC_ZEROS + 1] = { [ASYNC_ZEROS] = ASYNC_END };
	size_t end = stream_find_async(&stream->base, ASYNC_ZEROS, TRBE_PADDING, bytes, size);
	uint32_t used;

	if (end == size)
		return size;
	stream->sync = SEEKING_TRACE_INFO;
	ocsd_dt_process_data(stream->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	ocsd_dt_process_data(stream->tree, OCSD_OP_DATA, 0, sizeof(async), async, &used);
	return end + 1;
}

static struct bkt_error *read_packets(struct etm4_stream *stream, const uint8_t *bytes, size_t size,
				      size_t *ret)
{
	uint32_t used = 0;
	ocsd_datapath_resp_t response = ocsd_dt_process_data(
		stream->tree, OCSD_OP_DATA, 0, (uint32_t)MIN(size, MIB), bytes, &used);

	*ret = used;
	TRY(TAKE(stream->error));
	if (OCSD_DATA_RESP_IS_FATAL(response))
		return lose_sync(stream, GAP_BAD_TRACE, BAD_PACKET_CAUSE);
	return NULL;
}

static struct bkt_error *feed(struct stream *base, const uint8_t *bytes, size_t size)
{
	struct etm4_stream *stream = (struct etm4_stream *)base;

	for (size_t used; size; bytes += used, size -= used) {
		if (stream->to_skip) {
			used = MIN(size, stream->to_skip);
			stream->to_skip -= used;
		} else if (stream->sync == SEEKING_ASYNC) {
			used = seek_async(stream, bytes, size);
		} else {
			TRY(read_packets(stream, bytes, size, &used));
		}
	}
	return NULL;
}

/* Whatever is committed has been followed already. */
static struct bkt_error *flush(struct stream *base)
{
	return NULL;
}

static void destroy(struct stream *base)
{
	struct etm4_stream *stream = (struct etm4_stream *)base;

	ocsd_destroy_dcd_tree(stream->tree);
	queue_deinit(&stream->queue);
	follower_deinit(&stream->follower);
	flow_deinit(&base->flow);
	free(stream);
}

/* The C API gives out no ETE packets, but its ETMv4 reader is the same one, told the version. */
static bool create_packet_reader(struct etm4_stream *stream)
{
	const struct coresight_unit *unit = &stream->unit;
	ocsd_etmv4_cfg config = {
		.reg_idr0 = unit->idr0,
		.reg_idr1 = (unit->idr1 & ~IDR1_VERSION_MASK) | version_of(unit)
									<< IDR1_VERSION_SHIFT,
		.reg_idr2 = unit->idr2,
		.reg_idr8 = unit->idr8,
		.reg_configr = unit->config,
		.reg_traceidr = 1,
		.arch_ver = ARCH_V8,
		.core_prof = unit->is_microcontroller ? profile_CortexM : profile_CortexA,
	};
	unsigned char channel;

	stream->tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);
	if (!stream->tree || ocsd_dt_create_decoder(stream->tree, OCSD_BUILTIN_DCD_ETMV4I,
						    OCSD_CREATE_FLG_PACKET_PROC, &config, &channel))
		return false;
	if (commits_with_cycle_counts(unit) &&
	    ocsd_dt_attach_packet_callback(stream->tree, 0, OCSD_C_API_CB_PKT_MON,
					   (void *)on_packet_bytes, stream))
		return false;
	return !ocsd_dt_attach_packet_callback(stream->tree, 0, OCSD_C_API_CB_PKT_SINK,
					       (void *)on_packet, stream);
}

static struct bkt_error *check_unit(const struct coresight_unit *unit)
{
	if (unit->protocol == CORESIGHT_ETM4 &&
	    (unit->config & (CONFIG_LOADS_AND_STORES | CONFIG_CONDITIONALS | CONFIG_DATA)))
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "TRCCONFIGR 0x%x traces data or conditional instructions: "
				 "record without them",
				 unit->config);
	if (unit->idr8 > MAX_SPECULATION_DEPTH)
		return error_new(BKT_ERROR_UNSUPPORTED,
				 "TRCIDR8 gives a speculation depth of %u, and the limit is %d",
				 unit->idr8, MAX_SPECULATION_DEPTH);
	return NULL;
}

struct bkt_error *etm4_stream_create(const struct coresight_unit *unit, struct flow_set *flows,
				     struct stream **ret)
{
	static const struct stream_ops ops = { feed, flush, reset, destroy };

	TRY(check_unit(unit));

	struct etm4_stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return error_no_memory();
	stream->base.ops = &ops;
	flow_init(&stream->base.flow, flows, unit->cpu);
	stream->unit = *unit;
	stream->follower.flow = &stream->base.flow;
	stream->follower.is_lenient = unit->is_lenient;
	stream->follower.has_return_stack = unit->config & CONFIG_RETURN_STACK;
	stream->follower.waypoints.traces_waits =
		version_of(unit) >= VERSION_WITH_WAITS && unit->idr2 >> IDR2_TRACES_WAITS_SHIFT;
	stream->queue.follower = &stream->follower;
	stream->queue.max_depth = unit->idr8;
	if (!create_packet_reader(stream)) {
		destroy(&stream->base);
		return error_no_memory();
	}
	*ret = &stream->base;
	return NULL;
}
