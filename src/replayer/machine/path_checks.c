#include "src/replayer/machine/path_checks.h"

struct bkt_error *path_checks_advance(struct path_checks *checks, struct sandbox *sandbox,
				      uint64_t insns)
{
	for (uint64_t hashed = 0; hashed < insns && !path_checks_are_done(checks);) {
		struct path_check *check = &checks->list.items[checks->done];
		uint64_t first = check->stretch.number;

		if (first < check->stretch.end) {
			TRY(history_path_hash(checks->path, &check->stretch));
			hashed += check->stretch.number - first;
		}
		if (check->stretch.number < check->stretch.end)
			continue;

		struct operation *run = (struct operation *)(sandbox->shared + check->operation);
		__atomic_store_n(&run->hash, check->stretch.hash, __ATOMIC_RELAXED);
		checks->done++;
	}
	return NULL;
}

struct bkt_error *path_checks_accept(struct path_checks *checks, struct sandbox *sandbox,
				     uint64_t operation, uint32_t hash, bool *ret)
{
	size_t index = vector_partition(check, &checks->list, check->operation < operation);

	*ret = false;
	if (index == checks->list.count || checks->list.items[index].operation != operation)
		return NULL;
	while (checks->done <= index)
		TRY(path_checks_advance(checks, sandbox, 1));
	*ret = checks->list.items[index].stretch.hash == hash;
	return NULL;
}
