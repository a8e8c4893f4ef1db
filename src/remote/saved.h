/* A saved trace in the guise of a stopped process. */
#ifndef BACKTRAIL_REMOTE_SAVED_H
#define BACKTRAIL_REMOTE_SAVED_H

#include "src/remote/inferior.h"

/* Gives INFERIOR the threads and code of its target's trace. */
MUST_CHECK struct bkt_error *saved_init(struct inferior *inferior);
void saved_release_code(struct inferior *inferior);

/* Only what cannot have changed, and code that ran. */
size_t saved_read_memory(struct inferior *inferior, uint64_t address, void *buffer, size_t size);

/* At the end of the thread's window, or of its history. */
MUST_CHECK struct bkt_error *saved_registers(struct remote_thread *thread, struct registers *ret);

/* What the kernel and the dynamic linker would say of the process. */
void saved_write_auxv(const struct trace *trace, FILE *stream);
void saved_write_maps(const struct trace *trace, FILE *stream);
MUST_CHECK struct bkt_error *saved_write_libraries(const struct trace *trace, FILE *stream);

#endif
