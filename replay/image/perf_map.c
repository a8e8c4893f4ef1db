#include "replay/image/perf_map.h"

#include <ctype.h>

#include "replay/base/file.h"
#include "replay/base/text.h"

enum {
	MAX_LINE_SIZE = 64 * KIB,
};

void perf_map_deinit(struct perf_map *map)
{
	vector_deinit(&map->entries);
	space_deinit(&map->owners);
}

static bool take_number(char **text, uint64_t *ret)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	*ret = strtoull(*text, text, 16);

	size_t spaces = strspn(*text, " \t");

	*text += spaces;
	return spaces > 0;
}

static struct bkt_error *add_line(struct perf_map *map, struct names *names, char *line)
{
	struct perf_map_entry entry;
	uint64_t size;

	line = text_trim(line);
	if (!take_number(&line, &entry.start) || !take_number(&line, &size) ||
	    entry.start + size <= entry.start)
		return NULL;
	entry.end = entry.start + size;
	entry.name = names_add(names, line);
	if (!entry.name)
		return error_no_memory();

	struct space_range owner = { entry.start, entry.end, .mapping = map->entries.count };

	TRY(vector_push(&map->entries, entry));
	return space_insert(&map->owners, owner);
}

static struct bkt_error *read_lines(struct perf_map *map, struct names *names, int fd)
{
	AUTO_FREE char *buffer = malloc(MAX_LINE_SIZE);
	size_t size;

	if (!buffer)
		return error_no_memory();
	do {
		char *line = buffer;

		TRY(file_read_up_to(fd, map->path, buffer, MAX_LINE_SIZE, map->consumed, &size));
		for (char *end; (end = memchr(line, '\n', size - (size_t)(line - buffer)));
		     line = end + 1) {
			*end = '\0';
			TRY(add_line(map, names, line));
		}
		/* A line that is still being written waits; one that is too long is dropped. */
		map->consumed +=
			line == buffer && size == MAX_LINE_SIZE ? size : (size_t)(line - buffer);
	} while (size == MAX_LINE_SIZE);
	return NULL;
}

struct bkt_error *perf_map_update(struct perf_map *map, struct names *names)
{
	AUTO_CLOSE int fd = -1;
	struct stat status;

	if (!map->path || stat(map->path, &status) != 0)
		return NULL;
	if (status.st_ino != map->inode || (uint64_t)status.st_size < map->consumed)
		map->consumed = 0;
	map->inode = status.st_ino;
	if ((uint64_t)status.st_size == map->consumed)
		return NULL;

	error_free(file_open_regular(map->path, NULL, &fd));
	return fd >= 0 ? read_lines(map, names, fd) : NULL;
}

const struct perf_map_entry *perf_map_find(const struct perf_map *map, uint64_t address,
					   uint64_t *limit)
{
	size_t index = space_index_from(&map->owners, address);

	*limit = UINT64_MAX;
	if (index == map->owners.ranges.count)
		return NULL;

	const struct space_range *owner = &map->owners.ranges.items[index];

	*limit = address < owner->start ? owner->start : owner->end;
	return address < owner->start ? NULL : &map->entries.items[owner->mapping];
}
