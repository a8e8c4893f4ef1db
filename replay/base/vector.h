/* The one growable array. All zeros is an empty vector; growing moves the items. */
#ifndef BACKTRAIL_BASE_VECTOR_H
#define BACKTRAIL_BASE_VECTOR_H

#include <stddef.h>
#include <string.h>

#include "replay/base/error.h"
#include "replay/base/util.h"

#define VECTOR(type)                                                                               \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count;                                                                      \
		size_t capacity;                                                                   \
	}

typedef VECTOR(uint8_t) byte_vector;
typedef VECTOR(uint32_t) u32_vector;
typedef VECTOR(uint64_t) u64_vector;

#define AUTO_VECTOR CLEANUP(free_at_exit)

MUST_CHECK struct bkt_error *vector_grow(void *items, size_t *capacity, size_t wanted,
					 size_t item_size);

/* Makes room for WANTED items in all. */
#define vector_reserve(vector, wanted)                                                             \
	((wanted) <= (vector)->capacity                                                            \
		 ? NULL                                                                            \
		 : vector_grow(&(vector)->items, &(vector)->capacity, (wanted),                    \
			       sizeof(__typeof__(*(vector)->items))))

#define vector_push(vector, ...)                                                                   \
	({                                                                                         \
		struct bkt_error *grown_ = vector_reserve(vector, (vector)->count + 1);            \
		if (!grown_) {                                                                     \
			(vector)->items[(vector)->count] = (__VA_ARGS__);                          \
			(vector)->count++;                                                         \
		}                                                                                  \
		grown_;                                                                            \
	})

#define vector_append(vector, source, source_count)                                                \
	({                                                                                         \
		size_t added_ = (source_count);                                                    \
		struct bkt_error *grown_ = vector_reserve(vector, (vector)->count + added_);       \
		if (!grown_ && added_) {                                                           \
			memcpy((vector)->items + (vector)->count, (source),                        \
			       added_ * sizeof(__typeof__(*(vector)->items)));                     \
			(vector)->count += added_;                                                 \
		}                                                                                  \
		grown_;                                                                            \
	})

/* Removes REMOVED items from INDEX on, keeping the order of the rest. */
#define vector_remove(vector, index, removed)                                                      \
	do {                                                                                       \
		size_t first_ = (index);                                                           \
		size_t removed_ = (removed);                                                       \
		(vector)->count -= removed_;                                                       \
		if ((vector)->count > first_)                                                      \
			memmove((vector)->items + first_, (vector)->items + first_ + removed_,     \
				((vector)->count - first_) *                                       \
					sizeof(__typeof__(*(vector)->items)));                     \
	} while (0)

#define vector_reverse(vector)                                                                     \
	for (size_t low_ = 0, high_ = (vector)->count; low_ + 1 < high_--; low_++) {               \
		__auto_type swapped_ = (vector)->items[low_];                                      \
		(vector)->items[low_] = (vector)->items[high_];                                    \
		(vector)->items[high_] = swapped_;                                                 \
	}

#define vector_sort(vector, compare)                                                               \
	((vector)->count > 1                                                                       \
		 ? qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), (compare))    \
		 : (void)0)

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

/* Declares ITEM as a pointer to each item in turn. */
#define vector_for_each(item, vector)                                                              \
	for (__auto_type(item) = (vector)->items;                                                  \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)

/* By binary search, how many items come before the first ITEM for which IS_BEFORE is false. */
#define vector_partition(item, vector, is_before)                                                  \
	({                                                                                         \
		size_t low_ = 0;                                                                   \
		for (size_t high_ = (vector)->count; low_ < high_;) {                              \
			size_t middle_ = low_ + (high_ - low_) / 2;                                \
			__auto_type(item) = &(vector)->items[middle_];                             \
			if (is_before)                                                             \
				low_ = middle_ + 1;                                                \
			else                                                                       \
				high_ = middle_;                                                   \
		}                                                                                  \
		low_;                                                                              \
	})

#define vector_deinit(vector)                                                                      \
	do {                                                                                       \
		free((vector)->items);                                                             \
		memset((vector), 0, sizeof(*(vector)));                                            \
	} while (0)

void vector_trim(void *items, size_t *capacity, size_t count, size_t item_size);

/* Gives back the room beyond its items, if it has any items. */
#define vector_shrink(vector)                                                                      \
	vector_trim(&(vector)->items, &(vector)->capacity, (vector)->count,                        \
		    sizeof(__typeof__(*(vector)->items)))

#endif
