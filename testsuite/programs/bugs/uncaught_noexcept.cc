// An exception leaves a destructor.
#include <cstdio>
#include <stdexcept>
#include <string>

__attribute__((noinline)) void write_out(const std::string &name)
{
	throw std::runtime_error("cannot write " + name); // cause
}

struct File {
	~File()
	{
		write_out(std::string(30, 'x'));
	}
};

int main()
{
	try {
		File file;
	} catch (...) {
		std::puts("caught");
	}
}
