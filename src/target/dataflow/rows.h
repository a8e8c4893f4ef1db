/* Origins and writes as a user is shown them. */
#ifndef BACKTRAIL_TARGET_DATAFLOW_ROWS_H
#define BACKTRAIL_TARGET_DATAFLOW_ROWS_H

#include "src/target/dataflow/heap.h"
#include "src/target/dataflow/origin.h"
#include "src/target/dataflow/site.h"

enum {
	MAX_SHOWN_BYTES = 16
};

/* The steps of an origin within one line. STEP is the latest, but with the earliest one's FROM. */
struct origin_row {
	struct origin_step step;
	struct source_site site;
};

typedef VECTOR(struct origin_row) origin_row_vector;

MUST_CHECK struct bkt_error *origin_rows(struct trace *trace, const struct origin *origin,
					 origin_row_vector *ret);

struct shown_bytes {
	bool is_known;
	uint8_t bytes[MAX_SHOWN_BYTES];
};

enum write_row_kind {
	ROW_WRITE,
	ROW_ALLOCATION,
	ROW_RELEASE,
};

struct write_row {
	enum write_row_kind kind;
	uint64_t time; /* That rows are ordered by. */
	struct instant at;
	struct source_site site;

	const char *cause; /* A system call or an allocator; NULL for an instruction. */
	enum write_kind write;
	/* The block, or the bytes that are shown: of a long range, the first that were written. */
	uint64_t address;
	uint64_t size;
	struct shown_bytes old;
	struct shown_bytes new;
	bool is_foreign; /* Others could write there too, so OLD is not known. */
};

struct write_page {
	VECTOR(struct write_row) rows; /* Oldest first. */
	uint64_t start;                /* The times that it covers. */
	uint64_t end;
	bool is_last;    /* In its direction. */
	bool is_foreign; /* Others can write there too, which no row shows. */
	struct search_loss loss;
	struct heap_block block; /* As of END. */
};

void write_page_deinit(struct write_page *page);

/* At most COUNT writes from TIME on or, BACKWARD, before it, with what the allocator did then. */
MUST_CHECK struct bkt_error *dataflow_write_page(struct dataflow *dataflow, uint64_t address,
						 uint64_t size, uint64_t time,
						 enum direction direction, uint64_t count,
						 struct write_page *ret);

/* The last write before TIME that changed SIZE bytes at ADDRESS. RET->AT has no number if none. */
MUST_CHECK struct bkt_error *dataflow_last_change(struct dataflow *dataflow, uint64_t address,
						  uint64_t size, uint64_t time,
						  struct write_row *ret);

/* The same, for PLACE in one of THREAD's registers. */
MUST_CHECK struct bkt_error *dataflow_last_register_change(struct dataflow *dataflow,
							   uint32_t thread, struct place place,
							   uint64_t time, struct write_row *ret);

#endif
