/* Its own code calls the standard library, which calls it back. */
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

struct Shelf {
	std::map<std::string, std::vector<int>> sizes;

	void add(const std::string &name, int size)
	{
		sizes[name].push_back(size);
	}
};

static int compare(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

int main()
{
	Shelf shelf;
	int pair[] = { 2, 1 };

	shelf.add("bolt", 4);
	std::sort(pair, pair + 2, [](int a, int b) {
		return a > b; // the largest first
	});
	qsort(pair, 2, sizeof(*pair), compare); // bound lazily, which takes long
	if (getenv("CRASH"))
		shelf.add(std::string(1, 'x'), *(volatile int *)nullptr);
	return pair[0] - 1;
}
