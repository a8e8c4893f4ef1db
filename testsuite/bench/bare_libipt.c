/* The yardstick: counts the instructions in raw PT with libipt's block decoder and nothing else.
 *
 *   bare_libipt TRACE [FILE OFFSET SIZE ADDRESS]...
 */
#include <fcntl.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

static int add_sections(struct pt_image *image, int count, char **words)
{
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	int status = pt_iscache_set_limit(cache, UINT64_MAX / 2);

	for (; count >= 4 && status >= 0; count -= 4, words += 4) {
		int section = pt_iscache_add_file(cache, words[0], strtoull(words[1], NULL, 0),
						  strtoull(words[2], NULL, 0),
						  strtoull(words[3], NULL, 0));

		status = section < 0 ? section : pt_image_add_cached(image, cache, section, NULL);
	}
	return status;
}

int main(int argc, char **argv)
{
	int fd = argc > 1 ? open(argv[1], O_RDONLY) : -1;
	struct stat file;

	if (fd < 0 || fstat(fd, &file) < 0)
		return EXIT_FAILURE;

	struct pt_config config = { .size = sizeof(config) };
	config.begin = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	config.end = config.begin + file.st_size;

	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
	int status = add_sections(pt_blk_get_image(decoder), argc - 2, argv + 2);
	uint64_t total = 0;

	if (status >= 0)
		status = pt_blk_sync_forward(decoder);
	while (status >= 0) {
		struct pt_block block;
		struct pt_event event;

		if (status & pts_event_pending) {
			status = pt_blk_event(decoder, &event, sizeof(event));
		} else {
			status = pt_blk_next(decoder, &block, sizeof(block));
			total += block.ninsn;
		}
	}
	if (status != -pte_eos) {
		fprintf(stderr, "%s\n", pt_errstr(pt_errcode(status)));
		return EXIT_FAILURE;
	}
	printf("%" PRIu64 "\n", total);
	return EXIT_SUCCESS;
}
