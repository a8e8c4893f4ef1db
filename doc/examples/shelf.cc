/* Fills a shelf, and sorts it with a lambda. */
#include <algorithm>
#include <map>
#include <string>
#include <vector>

struct Shelf {
	std::map<std::string, std::vector<int>> sizes;

	void add(const std::string &name, int size)
	{
		sizes[name].push_back(size);
	}

	void order(const std::string &name)
	{
		std::vector<int> &list = sizes[name];

		std::sort(list.begin(), list.end(), [](int a, int b) { return a > b; });
	}
};

int main()
{
	Shelf shelf;

	for (int i = 0; i < 10000; i++)
		shelf.add("bolt", i);
	shelf.order("bolt");
}
