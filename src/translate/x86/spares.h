/* A few things of one kind that an ended process has left for the next. Any thread may use them. */
#ifndef BACKTRAIL_TRANSLATE_X86_SPARES_H
#define BACKTRAIL_TRANSLATE_X86_SPARES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum {
	MAX_SPARES = 8
};

/* All zeros is empty. */
struct spares {
	void *_Atomic items[MAX_SPARES];
};

/* NULL if there is none. */
static inline void *spares_take(struct spares *spares)
{
	void *item = NULL;

	for (size_t i = 0; i < MAX_SPARES && !item; i++)
		item = atomic_exchange(&spares->items[i], NULL);
	return item;
}

/* False if there are enough already: the caller then frees ITEM. */
static inline bool spares_put(struct spares *spares, void *item)
{
	for (size_t i = 0; i < MAX_SPARES; i++) {
		void *none = NULL;

		if (atomic_compare_exchange_strong(&spares->items[i], &none, item))
			return true;
	}
	return false;
}

#endif
