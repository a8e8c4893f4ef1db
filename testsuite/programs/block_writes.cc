// Writes to blocks of each kind of allocator. Comments name the lines that tests look for.
#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

struct alignas(128) Wide {
	long items[16];
};

long counter;

__attribute__((noipa)) static void use(const char *name, void *block)
{
	static_cast<volatile long *>(block)[1] = 7;
	std::printf("%s %p\n", name, block);
}

__attribute__((noipa)) static void freed(void *block)
{
}

static void count(long turns)
{
	for (long i = 1; i <= turns; i++)
		*static_cast<volatile long *>(&counter) += i;
}

int main(int argc, char **argv)
{
	// At this size, glibc's calloc() leaves the return to memset().
	void *block = std::calloc(50, 8); // calloc
	use("calloc", block);
	std::free(block); // calloc freed
	freed(block);

	long *array = new long[9]; // array
	use("array", array);
	delete[] array; // array freed
	freed(array);

	Wide *wide = new Wide; // wide
	use("wide", wide);
	delete wide; // wide freed
	freed(wide);

	block = mmap(nullptr, 8192, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); // mmap
	use("mmap", block);
	munmap(block, 8192); // mmap freed
	freed(block);

	count(12);
	std::thread(count, 3).join();
	return read(0, &counter, sizeof(counter)) < 0;
}
