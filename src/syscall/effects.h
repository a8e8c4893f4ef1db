/* The `predict` functions of the table's rows. */
#ifndef BACKTRAIL_SYSCALL_EFFECTS_H
#define BACKTRAIL_SYSCALL_EFFECTS_H

#include "src/syscall/syscall.h"

void predict_arch_prctl(const uint64_t *args, struct syscall_effect *effect);
void predict_madvise(const uint64_t *args, struct syscall_effect *effect);
void predict_map_shadow_stack(const uint64_t *args, struct syscall_effect *effect);
void predict_mmap(const uint64_t *args, struct syscall_effect *effect);
void predict_mprotect(const uint64_t *args, struct syscall_effect *effect);
void predict_mremap(const uint64_t *args, struct syscall_effect *effect);
void predict_munmap(const uint64_t *args, struct syscall_effect *effect);
void predict_prctl(const uint64_t *args, struct syscall_effect *effect);
void predict_prlimit(const uint64_t *args, struct syscall_effect *effect);
void predict_process_madvise(const uint64_t *args, struct syscall_effect *effect);
void predict_remap_file_pages(const uint64_t *args, struct syscall_effect *effect);
void predict_seccomp(const uint64_t *args, struct syscall_effect *effect);
void predict_setrlimit(const uint64_t *args, struct syscall_effect *effect);
void predict_unknown_extent(const uint64_t *args, struct syscall_effect *effect);

#endif
