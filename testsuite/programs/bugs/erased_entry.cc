// An entry is erased from a map while an iterator is at it.
#include <cstdio>
#include <list>
#include <string>

int main()
{
	std::list<std::string> names;

	for (const char *name : { "ada", "", "grace" })
		names.emplace_back(name); // allocation
	for (auto each = names.begin(); each != names.end(); ++each) {
		if (each->empty())
			names.erase(each); // cause
	}
	std::printf("%zu\n", names.size());
}
