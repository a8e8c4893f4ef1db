#include "replay/history/role.h"

#include "replay/base/text.h"
#include "replay/image/isa/stack_switch.h"

static const struct {
	const char *name;
	enum run_role role;
} roles[] = {
	{ "setjmp", ROLE_SETJMP },
	{ "sigsetjmp", ROLE_SETJMP },
	{ "getcontext", ROLE_SETJMP },
	{ "longjmp", ROLE_UNWINDER },
	{ "siglongjmp", ROLE_UNWINDER },
	{ "longjmp_chk", ROLE_UNWINDER },
	{ "longjmp_cancel", ROLE_UNWINDER },
	{ "libc_longjmp", ROLE_UNWINDER },
	{ "libc_siglongjmp", ROLE_UNWINDER },
	{ "Unwind_RaiseException", ROLE_UNWINDER },
	{ "Unwind_Resume", ROLE_UNWINDER },
	{ "Unwind_Resume_or_Rethrow", ROLE_UNWINDER },
	{ "Unwind_ForcedUnwind", ROLE_UNWINDER },
	{ "swapcontext", ROLE_SWAP_CONTEXT },
	{ "setcontext", ROLE_SET_CONTEXT },
	{ "runtime.gogo", ROLE_GO_RESUME },
	{ "gogo", ROLE_GO_RESUME },
	{ "runtime.schedule", ROLE_GO_SCHEDULER },
	{ "runtime.newstack", ROLE_GO_KEEPS_GOROUTINE },
	{ "runtime.recovery", ROLE_GO_KEEPS_GOROUTINE },
	{ "runtime.asyncPreempt", ROLE_CALLED_BY_HANDLER },
	{ "runtime.sigpanic0", ROLE_CALLED_BY_HANDLER },
	{ "runtime.sigpanic", ROLE_CALLED_BY_HANDLER },
	{ "dl_runtime_resolve", ROLE_RETURNS_INTO_CALLEE },
};

/* C libraries have several aliases for each of these functions, and Go has two for some. */
enum run_role role_of_symbol(const char *symbol)
{
	static const char internal_prefix[] = "__GI_";
	static const char go_suffix[] = ".abi0";

	if (!symbol)
		return ROLE_NONE;
	if (strncmp(symbol, internal_prefix, strlen(internal_prefix)) == 0)
		symbol += strlen(internal_prefix);
	symbol += strspn(symbol, "_");

	size_t length = strcspn(symbol, "@");
	if (strcmp(symbol + length, "@plt") == 0)
		return ROLE_NONE;
	if (!symbol[length] && text_ends_with(symbol, go_suffix))
		length -= strlen(go_suffix);
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		if (strncmp(symbol, roles[i].name, length) == 0 && !roles[i].name[length])
			return roles[i].role;
	}
	return ROLE_NONE;
}

/* Go's runtime changes to the system's stack and back within one call. */
static bool may_switch_stack(const struct image *image, const struct function *function)
{
	const struct module *module = image_mapping(image, function->mapping).module;

	return module && module_kind(module) != MODULE_GENERATED &&
	       !(function->symbol && text_starts_with(function->symbol, "runtime."));
}

/* A stop can cut a run anywhere, so a short function is read from its start. */
bool ends_stack_switch(struct image *image, function_id id, enum isa isa, uint64_t address,
		       const uint8_t *code, size_t size)
{
	struct function function = image_function(image, id);
	uint64_t from_start = address + size - function.start;
	uint8_t whole[LONGEST_STACK_SWITCH];

	if (!size || !may_switch_stack(image, &function))
		return false;
	if (function.end && function.start < address && from_start <= sizeof(whole) &&
	    image_read(image, function.mapping, function.start, whole, from_start) == from_start)
		return code_switches_stack(isa, whole, from_start);
	return code_switches_stack(isa, code, size);
}
