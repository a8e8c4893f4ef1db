// Fills standard containers, and has destroyed them by the time that it ends.
#include <map>
#include <string>
#include <vector>

void stocked()
{
}

int main()
{
	std::vector<int> counts = { 3, 1, 4 };
	std::map<std::string, int> shelves;

	shelves["a name too long to be kept inline"] = counts[2] + counts.size();
	stocked();
	counts.clear();
	shelves.clear();
}
