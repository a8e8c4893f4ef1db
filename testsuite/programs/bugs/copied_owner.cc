// A class that owns memory has no copy constructor, so passing it by value deletes twice.
#include <cstdio>

struct Buffer {
	char *bytes;

	explicit Buffer(int size)
	{
		bytes = new char[size](); // allocation
	}

	__attribute__((noinline)) ~Buffer()
	{
		delete[] bytes; // cause
	}
};

__attribute__((noinline)) void show(Buffer buffer)
{
	std::printf("[%s]\n", buffer.bytes);
}

int main()
{
	Buffer buffer(40);

	show(buffer);
}
