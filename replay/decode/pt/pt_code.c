#include "replay/decode/pt/pt_code.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "replay/base/file.h"
#include "replay/base/hash_map.h"

enum {
	PIECE_SIZE = 8 << 20,
	COPY_SIZE = 16 * 1024,
	MAX_HOLE_SIZE = 64 * 1024, /* Between the start of a mapping and that of its code. */
	RECENT_VIEWS = 16,
};

/* libipt keeps sections and their blocks in memory up to this size. */
static const uint64_t cache_limit = 4 * GIB;

/* In the module's own addresses, so that all processes that map it share the piece. */
struct piece_key {
	const struct module *module;
	uint64_t start;
	uint64_t end;
};

struct piece {
	struct piece_key key;
	int fd;
	uint64_t size;
};

struct pt_view {
	unsigned users;
	uint64_t version;
	struct space space;
	VECTOR(struct mapping)
	mappings; /* One for each range; without a module if that is missing. */
};

struct pt_code {
	struct image *image;
	struct pt_view *recent[RECENT_VIEWS];
	size_t oldest;

	pthread_mutex_t lock; /* For the rest. */
	VECTOR(struct piece) pieces;
	struct hash_map piece_index; /* To one more than an index. */
};

struct bkt_error *pt_code_create(struct image *image, struct pt_code **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	(*ret)->image = image;
	pthread_mutex_init(&(*ret)->lock, NULL);
	return NULL;
}

void pt_code_destroy(struct pt_code *code)
{
	if (!code)
		return;
	for (size_t i = 0; i < RECENT_VIEWS; i++)
		pt_view_release(code->recent[i]);
	vector_for_each(piece, &code->pieces)
		close(piece->fd);
	vector_deinit(&code->pieces);
	hash_map_deinit(&code->piece_index);
	pthread_mutex_destroy(&code->lock);
	free(code);
}

static struct bkt_error *fill_view(struct pt_view *view, struct image *image,
				   const struct destination *destination)
{
	TRY(space_copy(&view->space, destination->space));
	vector_for_each(range, &view->space.ranges) {
		struct mapping mapping = image_mapping(image, range->mapping);

		if (mapping.module && module_kind(mapping.module) == MODULE_MISSING)
			mapping.module = NULL;
		TRY(vector_push(&view->mappings, mapping));
	}
	view->version = destination->version;
	return NULL;
}

struct bkt_error *pt_view_acquire(struct pt_code *code, const struct destination *destination,
				  struct pt_view **ret)
{
	for (size_t i = 0; i < RECENT_VIEWS; i++) {
		if (code->recent[i] && code->recent[i]->version == destination->version) {
			*ret = code->recent[i];
			(*ret)->users++;
			return NULL;
		}
	}

	struct pt_view *view = calloc(1, sizeof(*view));
	if (!view)
		return error_no_memory();
	view->users = 1;
	pt_view_release(code->recent[code->oldest]);
	code->recent[code->oldest] = view;
	code->oldest = (code->oldest + 1) % RECENT_VIEWS;
	TRY(fill_view(view, code->image, destination));
	view->users++;
	*ret = view;
	return NULL;
}

void pt_view_release(struct pt_view *view)
{
	if (!view || --view->users)
		return;
	space_deinit(&view->space);
	vector_deinit(&view->mappings);
	free(view);
}

uint64_t pt_view_version(const struct pt_view *view)
{
	return view->version;
}

static const struct mapping *mapping_of(const struct pt_view *view, const struct space_range *range)
{
	return &view->mappings.items[range - view->space.ranges.items];
}

bool pt_view_has_code(const struct pt_view *view, uint64_t address)
{
	const struct space_range *range = space_find(&view->space, address);

	return range && mapping_of(view, range)->module;
}

/* Returns the key under which the piece is indexed, or is to be. */
static uint64_t find_piece(struct pt_code *code, struct piece *piece)
{
	uint64_t hash = hash_bytes(&piece->key, sizeof(piece->key), 0);
	uint64_t number;

	pthread_mutex_lock(&code->lock);
	while ((number = hash_map_get(&code->piece_index, hash)) &&
	       memcmp(&code->pieces.items[number - 1].key, &piece->key, sizeof(piece->key)) != 0)
		hash++;
	if (number)
		*piece = code->pieces.items[number - 1];
	pthread_mutex_unlock(&code->lock);
	return hash;
}

static struct bkt_error *copy_code(struct image *image, struct space_range range,
				   struct piece *piece)
{
	static const char name[] = "the copy of the traced code";
	uint8_t bytes[COPY_SIZE];

	for (uint64_t offset = 0;
	     offset < range.end - range.start && offset - piece->size < MAX_HOLE_SIZE;) {
		size_t size = image_read(image, range.mapping, range.start + offset, bytes,
					 MIN(range.end - range.start - offset, sizeof(bytes)));

		if (!size) {
			offset++;
			continue;
		}
		if (lseek(piece->fd, (off_t)offset, SEEK_SET) < 0)
			return error_system(errno, "cannot write %s", name);
		TRY(file_write(piece->fd, name, bytes, size));
		offset += size;
		piece->size = offset;
	}
	return NULL;
}

static struct bkt_error *add_piece(struct pt_code *code, struct space_range range, uint64_t hash,
				   struct piece *piece)
{
	piece->fd = memfd_create("code", MFD_CLOEXEC);
	if (piece->fd < 0)
		return error_system(errno, "cannot make a file for the traced code");

	struct bkt_error *error = copy_code(code->image, range, piece);
	pthread_mutex_lock(&code->lock);
	if (!error)
		error = vector_push(&code->pieces, *piece);
	if (error)
		close(piece->fd);
	else
		error = hash_map_put(&code->piece_index, hash, code->pieces.count);
	pthread_mutex_unlock(&code->lock);
	return error;
}

/* If this fails, libipt asks for each instruction: slow, but right. */
static void show_piece(struct pt_memory *memory, const struct piece *piece, uint64_t address)
{
	struct pt_image_section_cache **cache = memory->mode == ptem_32bit
							? &memory->caches->for_32_bits
							: &memory->caches->for_64_bits;
	char path[sizeof("/proc/self/fd/2147483647")];

	if (!*cache) {
		*cache = pt_iscache_alloc(NULL);
		pt_iscache_set_limit(*cache, cache_limit);
	}
	snprintf(path, sizeof(path), "/proc/self/fd/%u", (unsigned)piece->fd & INT32_MAX);

	int section = pt_iscache_add_file(*cache, path, 0, piece->size, address);
	if (section >= 0)
		pt_image_add_cached(memory->image, *cache, section, NULL);
}

/* libipt calls this for an address that is in none of its image's sections. */
static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t address,
		     void *context)
{
	struct pt_memory *memory = context;

	memory->missed = address;
	if (!pt_view_has_code(memory->view, address) || memory->failure)
		return -pte_nomap;

	const struct space_range *whole = space_find(&memory->view->space, address);
	const struct mapping *mapping = mapping_of(memory->view, whole);
	struct space_range range = *whole;
	range.start += align_down(address - range.start, PIECE_SIZE);
	range.end = range.start + MIN(range.end - range.start, PIECE_SIZE);

	struct piece piece = {
		.key = { mapping->module, range.start - mapping->bias, range.end - mapping->bias },
		.fd = -1,
	};
	uint64_t hash = find_piece(memory->code, &piece);
	if (piece.fd < 0 && !memory->is_owner) {
		memory->needs_owner = true;
		return -pte_nomap;
	}
	if (piece.fd < 0)
		memory->failure = add_piece(memory->code, range, hash, &piece);
	if (memory->failure || address - range.start >= piece.size)
		return -pte_nomap;
	show_piece(memory, &piece, range.start);

	ssize_t got = pread(piece.fd, buffer, size, (off_t)(address - range.start));
	return got > 0 ? (int)got : -pte_nomap;
}

void pt_caches_deinit(struct pt_caches *caches)
{
	pt_iscache_free(caches->for_32_bits);
	pt_iscache_free(caches->for_64_bits);
}

int pt_memory_select(struct pt_memory *memory, const struct pt_view *view, enum pt_exec_mode mode)
{
	if (!memory->image || memory->version != view->version || memory->mode != mode) {
		struct pt_image *image = pt_image_alloc(NULL);

		if (!image)
			return -pte_nomem;
		pt_image_set_callback(image, read_code, memory);
		pt_image_free(memory->image);
		memory->image = image;
		memory->version = view->version;
		memory->mode = mode;
	}
	memory->view = view;
	return 0;
}

void pt_memory_deinit(struct pt_memory *memory)
{
	pt_image_free(memory->image);
	error_free(memory->failure);
}
