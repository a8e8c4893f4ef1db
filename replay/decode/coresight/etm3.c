/* ETMv3 and PTM, the protocols of Armv7. OpenCSD follows the code, and gives us ranges of it. */
#include <opencsd/c_api/opencsd_c_api.h>

#include "replay/decode/coresight/coresight_stream.h"

enum {
	/* The unit is alone in its decode tree, but OpenCSD wants a valid ID. */
	ANY_TRACE_ID = 1,
	/* Linux keeps the thread ID above the address-space ID. */
	ASID_BITS = 8,
	ASYNC_ZEROS = 5,
	HALFWORD_SIZE = 2,
	FIRST_WIDE_THUMB_OPCODE = 0xe8, /* In the high byte of an instruction's first halfword. */
};

struct etm3_stream {
	struct stream base;
	dcd_tree_handle_t tree;
	uint64_t cached_code;   /* The code version that OpenCSD has cached, or 0. */
	struct insn_range held; /* ETMv3 traces single instructions, which are joined here. */
	uint64_t next;          /* What follows the last instruction, or 0 after a branch. */
	bool is_synchronised;
	struct bkt_error *error;
};

static struct bkt_error *release_range(struct etm3_stream *stream)
{
	struct insn_range range = stream->held;

	stream->held.count = 0;
	return range.count ? flow_add_range(&stream->base.flow, &range) : NULL;
}

static struct bkt_error *join_range(struct etm3_stream *stream,
				    const ocsd_generic_trace_elem *element)
{
	enum isa isa = element->isa == ocsd_isa_thumb2 ? ISA_T32 : ISA_A32;
	bool is_branch = element->last_i_type == OCSD_INSTR_BR ||
			 element->last_i_type == OCSD_INSTR_BR_INDIRECT;
	struct insn_range *held = &stream->held;

	if (held->end != element->st_addr || held->isa != isa)
		TRY(release_range(stream));
	if (stream->next && stream->next != element->st_addr)
		TRY(flow_add_mismatch(&stream->base.flow, stream->next));
	if (!held->count)
		*held = (struct insn_range){ .address = element->st_addr, .isa = isa };
	held->end = element->en_addr;
	held->count += element->num_instr_range;
	held->not_taken = is_branch && !element->last_instr_exec;
	stream->next = is_branch && element->last_instr_exec ? 0 : element->en_addr;
	return is_branch ? release_range(stream) : NULL;
}

static struct bkt_error *add_event(struct etm3_stream *stream, const ocsd_generic_trace_elem *event)
{
	struct flow *flow = &stream->base.flow;
	uint64_t next = stream->next;

	TRY(release_range(stream));
	stream->next = 0;
	switch (event->elem_type) {
	case OCSD_GEN_TRC_ELEM_NO_SYNC:
		/* The PTM decoder gives no reason for a bad packet. */
		if (event->unsync_eot_info == UNSYNC_BAD_PACKET ||
		    event->unsync_eot_info == UNSYNC_UNKNOWN)
			return flow_add_gap(flow, GAP_BAD_TRACE, 0, BAD_PACKET_CAUSE);
		return flow_stop(flow);
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
		if (event->trace_on_reason == TRACE_ON_OVERFLOW)
			return flow_add_gap(flow, GAP_LOST, 0, UNIT_OVERFLOW_CAUSE);
		return flow_stop(flow);
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
		return flow_add_missing_code(flow, event->st_addr);
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
		/* The PTM decoder takes such a branch for an exception, and omits the way to it. */
		if (!event->exception_number && !event->excep_data_marker)
			return flow_add_gap(flow, GAP_NOT_TRACED, next,
					    "OpenCSD skips the code before a branch that changes "
					    "the processor's state");
		return flow_add_exception(flow, event->exception_number,
					  event->excep_ret_addr ? event->en_addr : next);
	default:
		return flow_add_gap(flow, GAP_BAD_TRACE, 0, "the trace gives no address");
	}
}

static struct bkt_error *set_context(struct etm3_stream *stream, const ocsd_pe_context *context)
{
	if (!context->ctxt_id_valid)
		return NULL;
	TRY(release_range(stream));
	TRY(flow_set_context_id(&stream->base.flow, context->context_id >> ASID_BITS));
	return flow_enter(&stream->base.flow);
}

static struct bkt_error *add_element(struct etm3_stream *stream,
				     const ocsd_generic_trace_elem *element)
{
	switch (element->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		return join_range(stream, element);
	case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
		return set_context(stream, &element->context);
	case OCSD_GEN_TRC_ELEM_NO_SYNC:
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
	case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
		return add_event(stream, element);
	default:
		return NULL;
	}
}

static ocsd_datapath_resp_t on_element(const void *context, ocsd_trc_index_t index,
				       uint8_t trace_id, const ocsd_generic_trace_elem *element)
{
	struct etm3_stream *stream = (struct etm3_stream *)context;

	if (!stream->error)
		stream->error = add_element(stream, element);
	if (stream->error)
		return OCSD_RESP_FATAL_SYS_ERR;
	return stream->cached_code == stream->base.flow.set->code_version ? OCSD_RESP_CONT
									  : OCSD_RESP_WAIT;
}

/* OpenCSD wants four bytes even for an instruction of two, so one that ends the code is padded. */
static uint32_t on_read(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
			uint32_t size, uint8_t *buffer)
{
	const struct etm3_stream *stream = context;
	uint32_t got = (uint32_t)flow_read_code(&stream->base.flow, address, buffer, size);

	if (got < HALFWORD_SIZE || size - got < HALFWORD_SIZE ||
	    buffer[got - 1] >= FIRST_WIDE_THUMB_OPCODE)
		return got;
	memset(buffer + got, 0, HALFWORD_SIZE);
	return got + HALFWORD_SIZE;
}

/* Replacing its accessor is the only way to empty OpenCSD's cache of code. */
static struct bkt_error *refresh_code(struct etm3_stream *stream)
{
	TRY(flow_enter(&stream->base.flow));
	if (stream->cached_code == stream->base.flow.set->code_version)
		return NULL;
	if (stream->cached_code)
		ocsd_dt_remove_mem_acc(stream->tree, 0, OCSD_MEM_SPACE_ANY);
	stream->cached_code = stream->base.flow.set->code_version;
	if (ocsd_dt_add_callback_mem_acc(stream->tree, 0, UINT32_MAX, OCSD_MEM_SPACE_ANY, on_read,
					 stream) != OCSD_OK)
		return error_no_memory();
	return NULL;
}

static struct bkt_error *reset(struct stream *base)
{
	struct etm3_stream *stream = (struct etm3_stream *)base;

	ocsd_dt_process_data(stream->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	stream->next = 0;
	stream->is_synchronised = false;
	base->zeros = 0;
	return NULL;
}

static struct bkt_error *process(struct etm3_stream *stream, ocsd_datapath_op_t operation,
				 const uint8_t *bytes, uint32_t size, uint32_t *used)
{
	TRY(refresh_code(stream));

	ocsd_datapath_resp_t response =
		ocsd_dt_process_data(stream->tree, operation, 0, size, bytes, used);
	while (OCSD_DATA_RESP_IS_WAIT(response) && !stream->error) {
		TRY(refresh_code(stream));
		response = ocsd_dt_process_data(stream->tree, OCSD_OP_FLUSH, 0, 0, NULL, NULL);
	}
	TRY(TAKE(stream->error));
	if (!OCSD_DATA_RESP_IS_FATAL(response))
		return NULL;

	*used = MAX(*used, 1);
	TRY(release_range(stream));
	TRY(reset(&stream->base));
	return flow_add_gap(&stream->base.flow, GAP_BAD_TRACE, 0, BAD_PACKET_CAUSE);
}

static struct bkt_error *feed(struct stream *base, const uint8_t *bytes, size_t size)
{
	struct etm3_stream *stream = (struct etm3_stream *)base;

	/* OpenCSD reads code before it says where the thread goes on, so it gets the newest. */
	base->flow.set->start = base->flow.set->time = base->flow.set->origin.time;
	if (!stream->is_synchronised)
		stream->is_synchronised =
			stream_find_async(base, ASYNC_ZEROS, 0, bytes, size) < size;
	for (size_t done = 0; done < size;) {
		uint32_t used = 0;

		TRY(process(stream, OCSD_OP_DATA, bytes + done, (uint32_t)MIN(size - done, MIB),
			    &used));
		done += used;
	}
	return NULL;
}

/* Only the end of the trace makes OpenCSD give up the last instruction of ETMv3. */
static struct bkt_error *flush(struct stream *base)
{
	struct etm3_stream *stream = (struct etm3_stream *)base;
	uint32_t used = 0;

	TRY(process(stream, OCSD_OP_EOT, NULL, 0, &used));
	TRY(release_range(stream));
	return reset(base);
}

static void destroy(struct stream *base)
{
	struct etm3_stream *stream = (struct etm3_stream *)base;

	ocsd_destroy_dcd_tree(stream->tree);
	flow_deinit(&base->flow);
	free(stream);
}

static ocsd_err_t add_decoder(dcd_tree_handle_t tree, const struct coresight_unit *unit)
{
	ocsd_core_profile_t profile = unit->is_microcontroller ? profile_CortexM : profile_CortexA;
	ocsd_ptm_cfg ptm = {
		unit->idr0, unit->config, unit->idr1, ANY_TRACE_ID, ARCH_V7, profile,
	};
	ocsd_etmv3_cfg etm3 = {
		unit->idr0, unit->config, unit->idr1, ANY_TRACE_ID, ARCH_V7, profile,
	};
	unsigned char channel;

	if (unit->protocol == CORESIGHT_PTM)
		return ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_PTM,
					      OCSD_CREATE_FLG_FULL_DECODER, &ptm, &channel);
	return ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV3, OCSD_CREATE_FLG_FULL_DECODER,
				      &etm3, &channel);
}

struct bkt_error *etm3_stream_create(const struct coresight_unit *unit, struct flow_set *flows,
				     struct stream **ret)
{
	static const struct stream_ops ops = { feed, flush, reset, destroy };
	struct etm3_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return error_no_memory();
	stream->base.ops = &ops;
	flow_init(&stream->base.flow, flows, unit->cpu);
	stream->tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);

	ocsd_err_t status = stream->tree ? add_decoder(stream->tree, unit) : OCSD_ERR_MEM;
	if (status == OCSD_OK)
		status = ocsd_dt_set_gen_elem_outfn(stream->tree, on_element, stream);
	if (status == OCSD_OK) {
		*ret = &stream->base;
		return NULL;
	}
	destroy(&stream->base);
	if (status == OCSD_ERR_MEM)
		return error_no_memory();
	return error_new(BKT_ERROR_UNSUPPORTED,
			 "OpenCSD cannot decode %s with ETMCR 0x%x: record without data trace",
			 coresight_protocol_name(unit->protocol), unit->config);
}
