#include "replay/decode/coresight/etm4_follow.h"

void follower_deinit(struct follower *follower)
{
	waypoint_cache_deinit(&follower->waypoints);
}

/* Calls and returns go unseen from here, so the return stack no longer matches the unit's. */
static void get_lost(struct follower *follower)
{
	follower->state = FOLLOWER_LOST;
	follower->return_count = 0;
	follower->call_pending = false;
}

void follower_reset(struct follower *follower)
{
	get_lost(follower);
	follower->has_context = false;
	follower->is_gap_shown = false;
}

static void enter_gap(struct follower *follower)
{
	get_lost(follower);
	follower->is_gap_shown = true;
}

static struct bkt_error *mismatch(struct follower *follower)
{
	enter_gap(follower);
	return flow_add_mismatch(follower->flow, follower->pc.address);
}

static void push_return(struct follower *follower, struct location location)
{
	if (!follower->has_return_stack || follower->awaits_sync_address)
		return;
	follower->return_top = (follower->return_top + 1) % RETURN_STACK_SIZE;
	follower->returns[follower->return_top] = location;
	follower->return_count = MIN(follower->return_count + 1, RETURN_STACK_SIZE);
}

static void arrive(struct follower *follower, struct location target)
{
	if (follower->call_pending)
		push_return(follower, follower->pc);
	follower->call_pending = false;
	follower->pc = target;
	follower->state = FOLLOWER_TOLD;
	follower->is_gap_shown = false;
}

static void pop_return(struct follower *follower)
{
	if (!follower->return_count) {
		get_lost(follower);
		return;
	}

	struct location target = follower->returns[follower->return_top];
	follower->return_top = (follower->return_top - 1) % RETURN_STACK_SIZE;
	follower->return_count--;
	arrive(follower, target);
}

/* Something has run from PC on. Says whether PC is known. */
static bool find_pc(struct follower *follower)
{
	if (follower->state == FOLLOWER_BRANCHED)
		pop_return(follower);
	return follower->state != FOLLOWER_LOST && follower->has_context;
}

static struct bkt_error *skip_element(struct follower *follower)
{
	if (follower->is_gap_shown)
		return NULL;
	enter_gap(follower);
	if (follower->flow->state == FLOW_RUNNING)
		return flow_add_gap(follower->flow, GAP_BAD_TRACE, 0, "the trace gives no address");
	follower->flow->began_late = true;
	return NULL;
}

static struct location location_of(const struct follower *follower, const struct element *element)
{
	if (follower->is_64_bit)
		return (struct location){ element->address, ISA_A64 };
	return (struct location){ (uint32_t)element->address,
				  element->is_thumb ? ISA_T32 : ISA_A32 };
}

static struct bkt_error *run_to(struct follower *follower, uint64_t end, bool not_taken)
{
	struct insn_range range = {
		.address = follower->pc.address,
		.end = end,
		.isa = follower->pc.isa,
		.not_taken = not_taken,
	};

	if (end == range.address)
		return NULL;
	follower->pc.address = end;
	follower->state = FOLLOWER_DEDUCED;
	return flow_add_range(follower->flow, &range);
}

/* The code from PC on ends before any waypoint. */
static struct bkt_error *run_into_dead_end(struct follower *follower, const struct waypoint *end)
{
	if (end->kind == WAYPOINT_NONE || (end->is_implausible && !follower->is_lenient))
		return mismatch(follower);

	TRY(run_to(follower, end->next, false));
	enter_gap(follower);
	return flow_add_missing_code(follower->flow, end->next);
}

static struct bkt_error *find_waypoint(struct follower *follower, const struct waypoint **ret)
{
	return waypoint_find(&follower->waypoints, follower->flow, follower->pc.address,
			     follower->pc.isa, ret);
}

static struct bkt_error *pass_waypoint(struct follower *follower, const struct waypoint *waypoint,
				       bool taken)
{
	if (waypoint->kind == WAYPOINT_NO_CODE || waypoint->kind == WAYPOINT_NONE)
		return run_into_dead_end(follower, waypoint);

	bool fits = !waypoint->is_implausible && (taken || !waypoint->is_always_taken);
	if (!fits && !follower->is_lenient)
		return mismatch(follower);

	TRY(run_to(follower, waypoint->next, !taken && waypoint->kind != WAYPOINT_OTHER));
	if (!fits)
		TRY(flow_add_mismatch(follower->flow, waypoint->next));
	if (taken && waypoint->kind == WAYPOINT_DIRECT) {
		if (waypoint->is_call)
			push_return(follower, follower->pc);
		follower->pc = (struct location){ waypoint->target, waypoint->target_isa };
	} else if (taken && waypoint->kind == WAYPOINT_INDIRECT) {
		follower->state = FOLLOWER_BRANCHED;
		follower->call_pending = waypoint->is_call;
	}
	return NULL;
}

struct bkt_error *follower_add_atoms(struct follower *follower, uint32_t taken, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		const struct waypoint *waypoint;

		if (!find_pc(follower))
			return skip_element(follower);
		TRY(find_waypoint(follower, &waypoint));
		TRY(pass_waypoint(follower, waypoint, (taken >> i) & 1));
	}
	return NULL;
}

static struct bkt_error *add_address(struct follower *follower, const struct element *element)
{
	struct location target = location_of(follower, element);

	/* A sync point, or branch broadcasting, repeats what the code has told us. */
	if (follower->state == FOLLOWER_DEDUCED && follower->pc.address != target.address)
		TRY(mismatch(follower));
	arrive(follower, target);
	follower->awaits_sync_address = false;
	return flow_expect(follower->flow, target.address);
}

static struct bkt_error *add_context(struct follower *follower, const struct element *element)
{
	follower->has_context = !element->is_guest;
	follower->is_64_bit = element->is_64_bit;
	follower->flow->is_privileged = element->is_privileged;
	if (follower->state != FOLLOWER_BRANCHED)
		follower->pc.isa = location_of(follower, element).isa;
	if (element->has_context_id)
		TRY(flow_set_context_id(follower->flow, element->value));
	if (!element->is_guest)
		return NULL;
	enter_gap(follower);
	return flow_add_gap(follower->flow, GAP_NOT_TRACED, 0, GUEST_TEXT);
}

static struct bkt_error *run_to_exception(struct follower *follower, uint64_t address)
{
	const struct waypoint *waypoint;

	if (!find_pc(follower))
		return skip_element(follower);
	if (address == follower->pc.address)
		return NULL;

	TRY(find_waypoint(follower, &waypoint));
	bool is_ahead = address > follower->pc.address;
	if (waypoint->kind == WAYPOINT_NO_CODE && (!is_ahead || address > waypoint->next))
		return run_into_dead_end(follower, waypoint);
	if (!is_ahead || (address > waypoint->next && !follower->is_lenient))
		return mismatch(follower);
	if (address > waypoint->next)
		TRY(flow_add_mismatch(follower->flow, follower->pc.address));
	return run_to(follower, address, false);
}

static struct bkt_error *add_exception(struct follower *follower, const struct element *element)
{
	uint64_t address = location_of(follower, element).address;

	if (element->is_target)
		TRY(add_address(follower, element));
	TRY(run_to_exception(follower, address));
	if (follower->state != FOLLOWER_LOST)
		follower->state = follower->is_lenient ? FOLLOWER_TOLD : FOLLOWER_LOST;
	return flow_add_exception(follower->flow, element->value, address);
}

static struct bkt_error *add_source_address(struct follower *follower,
					    const struct element *element)
{
	struct location source = location_of(follower, element);
	const struct waypoint *waypoint;

	while (find_pc(follower) && follower->pc.address <= source.address) {
		TRY(find_waypoint(follower, &waypoint));
		if (source.address < waypoint->next)
			return pass_waypoint(follower, waypoint, true);
		TRY(pass_waypoint(follower, waypoint, false));
	}

	/* The path to that branch is unknown, but it was taken. */
	TRY(follower->state == FOLLOWER_LOST ? skip_element(follower) : mismatch(follower));
	arrive(follower, source);
	return follower_add_atoms(follower, 1, 1);
}

static struct bkt_error *run_counted(struct follower *follower, uint32_t count, uint64_t target)
{
	const struct waypoint *waypoint;

	while (find_pc(follower) && count) {
		TRY(find_waypoint(follower, &waypoint));
		if (count < waypoint->count && target > follower->pc.address &&
		    target < waypoint->next)
			return run_to(follower, target, false);
		if (count == waypoint->count && waypoint->kind != WAYPOINT_NO_CODE)
			return pass_waypoint(follower, waypoint,
					     target != waypoint->next || waypoint->is_always_taken);
		if (count < waypoint->count || waypoint->kind != WAYPOINT_OTHER)
			break;
		count -= waypoint->count;
		TRY(pass_waypoint(follower, waypoint, true));
	}
	enter_gap(follower);
	return flow_add_gap(follower->flow, GAP_NOT_TRACED, 0,
			    "the trace counts these instructions but omits their path; "
			    "record without Q elements");
}

static struct bkt_error *add_q(struct follower *follower, const struct element *element)
{
	struct location target = location_of(follower, element);

	TRY(run_counted(follower, element->value, target.address));
	arrive(follower, target);
	return NULL;
}

struct bkt_error *follower_add(struct follower *follower, const struct element *element)
{
	switch (element->kind) {
	case ELEMENT_ATOM:
		return follower_add_atoms(follower, element->taken, 1);
	case ELEMENT_EXCEPTION:
		return add_exception(follower, element);
	case ELEMENT_SOURCE_ADDRESS:
		return add_source_address(follower, element);
	case ELEMENT_Q:
		return add_q(follower, element);
	case ELEMENT_OTHER_COUNTED:
		break;
	case ELEMENT_ADDRESS:
		return add_address(follower, element);
	case ELEMENT_CONTEXT:
		return add_context(follower, element);
	case ELEMENT_TRACE_INFO:
		follower->return_count = 0;
		follower->awaits_sync_address = true;
		break;
	case ELEMENT_TRACE_ON:
		get_lost(follower);
		follower->is_gap_shown = false;
		return flow_stop(follower->flow);
	case ELEMENT_TRANSACTION_START:
		flow_begin_transaction(follower->flow);
		break;
	case ELEMENT_TRANSACTION_COMMIT:
		return flow_end_transaction(follower->flow, false);
	case ELEMENT_TRANSACTION_FAILURE:
		follower->state = FOLLOWER_LOST;
		return flow_end_transaction(follower->flow, true);
	}
	return NULL;
}
