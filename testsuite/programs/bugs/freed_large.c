/* A large block goes back to the kernel when it is freed, so the next use faults. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct image {
	unsigned char *pixels;
	size_t size;
};

__attribute__((noinline)) void load(struct image *image)
{
	image->size = 1 << 20;
	image->pixels = malloc(image->size); /* allocation */
	memset(image->pixels, 7, 8192);
}

__attribute__((noinline)) void unload(struct image *image)
{
	free(image->pixels); /* cause */
}

int main(void)
{
	struct image image;

	load(&image);
	struct image thumbnail = image;

	unload(&image);
	printf("%d\n", thumbnail.pixels[5000]);
	return 0;
}
