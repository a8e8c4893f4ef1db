/*
 * Between names, lines and addresses, with GDB's choices. Each lookup is in one mapping, takes
 * and gives run-time addresses, and adds to the end of the vector that it is given.
 */
#ifndef BACKTRAIL_IMAGE_LOOKUP_H
#define BACKTRAIL_IMAGE_LOOKUP_H

#include "replay/base/vector.h"
#include "replay/image/image.h"

/* Those called NAME, one for each address. Parameters and outer scopes may be left out. */
MUST_CHECK struct bkt_error *image_find_symbols(struct image *image, mapping_id mapping,
						const char *name, symbol_vector *symbols);

/* The functions among which RESOLVER, a SYMBOL_IFUNC, chooses. None if its code does not tell. */
MUST_CHECK struct bkt_error *image_ifunc_choices(struct image *image, mapping_id mapping,
						 const struct symbol *resolver,
						 u64_vector *choices);

/* The names that begin with PREFIX, in no order and perhaps repeated. */
MUST_CHECK struct bkt_error *image_complete_symbol(struct image *image, mapping_id mapping,
						   const char *prefix, name_vector *names);

/*
 * The function or object for "<NAME+OFFSET>". ADDRESS can lie below the symbol's, in a part that
 * the compiler moved out of a function.
 */
bool image_symbol_at(struct image *image, mapping_id mapping, uint64_t address, struct symbol *ret);

struct line_search {
	bool has_file; /* Some code here comes from such a file. */
	uint32_t line; /* The first line with code, from the one asked for on; 0 if none. */
	source_line_vector
		locations; /* Each START is where a breakpoint goes. The caller frees it. */
};

/*
 * FILE is a whole path or its last components. There is one location for each function or inlined
 * copy, past any prologue. Over several mappings, keep those with the lowest line.
 */
MUST_CHECK struct bkt_error *image_find_line(struct image *image, mapping_id mapping,
					     const char *file, uint32_t line,
					     struct line_search *ret);

/* Where `break` and `step` stop in the function that starts at ADDRESS; else ADDRESS itself. */
uint64_t image_skip_prologue(struct image *image, mapping_id mapping, uint64_t address);

/* Where a function is defined: FILE, PATH and LINE. False without debug information. */
bool image_function_source(struct image *image, function_id id, struct source_line *ret);

/* The name as GDB's frames print it: without parameters if there is debug information. */
const char *image_function_frame_name(struct image *image, function_id id);

/* The inlined calls that hold ADDRESS, innermost first. */
MUST_CHECK struct bkt_error *image_inlined_at(struct image *image, mapping_id mapping,
					      uint64_t address, inlined_call_vector *calls);

/* Where the function of CALL is defined: FILE, PATH and LINE. They are zeros if nothing tells. */
struct source_line image_inlined_source(struct image *image, mapping_id mapping,
					const struct inlined_call *call);

#endif
