/* Maps a file and never reads it. A library then takes the address. */
#include "../guest/check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

static const char *place;

static void while_file_is_mapped(void)
{
}

static int find_size(struct dl_phdr_info *info, size_t size, void *ret)
{
	for (int i = 0; strstr(info->dlpi_name, "libm.so") && i < info->dlpi_phnum; i++) {
		if (info->dlpi_phdr[i].p_type == PT_LOAD)
			*(size_t *)ret = info->dlpi_phdr[i].p_vaddr + info->dlpi_phdr[i].p_memsz;
	}
	return 0;
}

int main(void)
{
	int fd = open("data", O_RDWR | O_CREAT, 0600);
	struct link_map *library = dlopen("libm.so.6", RTLD_NOW);
	void *base = (void *)library->l_addr;
	size_t size = 0;

	dl_iterate_phdr(find_size, &size);
	CHECK(dlclose(library) == 0 && ftruncate(fd, (off_t)size) == 0);
	place = mmap(base, size, PROT_READ, MAP_PRIVATE | MAP_FIXED_NOREPLACE, fd, 0);
	CHECK(place == base);
	while_file_is_mapped();
	CHECK(munmap(base, size) == 0);
	library = dlopen("libm.so.6", RTLD_NOW);
	printf("%s\n", (void *)library->l_addr == base ? "reused" : "elsewhere");
	return 0;
}
