/* At -O2 its lambda exists only within functions of std::sort. */
#include <algorithm>

volatile int sink;

int main(int argc, char **argv)
{
	int items[40] = { 0 };

	sink = 1;
	std::sort(items, items + 39 + argc, [](int a, int b) {
		sink = a;
		return a > b;
	});
	return items[0];
}
