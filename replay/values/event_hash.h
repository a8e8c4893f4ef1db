/* The hashes in a system-call event. They run in the traced process too, without any library. */
#ifndef BACKTRAIL_VALUES_EVENT_HASH_H
#define BACKTRAIL_VALUES_EVENT_HASH_H

#include <stddef.h>
#include <stdint.h>

#define EVENT_HASH_MULTIPLIER 0x9e3779b97f4a7c15

enum {
	EVENT_HASH_SHIFT = 32,
	/* Of a longer buffer, only this much is hashed. */
	MAX_SENT_SIZE = 64 * 1024,
	/* rbx rdx rsi rdi rbp rsp r8 r9 r10 r12 r13 r14 r15: those that a system call keeps. */
	HASHED_REGISTERS = 13,
};

static inline uint64_t event_hash_step(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * EVENT_HASH_MULTIPLIER;
	return hash ^ hash >> EVENT_HASH_SHIFT;
}

/* Never 0. */
static inline uint32_t hash_registers(const uint64_t values[HASHED_REGISTERS])
{
	uint64_t sum = 0;

	for (size_t i = 0; i < HASHED_REGISTERS; i++)
		sum += event_hash_step(i, values[i]);
	return (uint32_t)sum | 1;
}

static inline uint32_t hash_sent_bytes(const uint8_t *bytes, size_t size)
{
	uint64_t hash = size;
	size_t done = 0;

	for (uint64_t word; size - done >= sizeof(word); done += sizeof(word)) {
		__builtin_memcpy(&word, bytes + done, sizeof(word));
		hash = event_hash_step(hash, word);
	}
	for (; done < size; done++)
		hash = event_hash_step(hash, bytes[done]);
	return (uint32_t)hash;
}

#endif
