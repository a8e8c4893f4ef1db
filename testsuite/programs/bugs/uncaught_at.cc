// The standard library throws, in a thread.
#include <cstdio>
#include <map>
#include <string>
#include <thread>

int main()
{
	std::map<std::string, int> prices = { { "tea", 3 }, { "cake", 5 } };
	int total = 0;
	std::thread till([&] {
		for (const char *order : { "tea", "coffee" })
			total += prices.at(order); // cause
	});

	till.join();
	std::printf("%d\n", total);
}
