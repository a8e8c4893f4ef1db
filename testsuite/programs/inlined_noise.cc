/* Usage: inlined_noise WORD. Its length and the heap steer only inlined library code. */
#include <stdexcept>
#include <string>
#include <unordered_map>

#define NOINLINE __attribute__((noinline))

static volatile size_t total;

NOINLINE void use_templates(const char *word)
{
	std::unordered_map<int *, std::string> names;

	for (int i = 0; i < 100; i++)
		names[new int] = word;
	total = names.size();
}

NOINLINE void check(const char *word)
{
	if (word[0] == '!')
		throw std::runtime_error("refused");
}

NOINLINE void guard(const char *word)
{
	try {
		check(word);
	} catch (const std::exception &) {
		total = 0;
	}
}

NOINLINE void finish(const char *word)
{
	if (word[1] == 'z')
		total = 1;
}

int main(int, char **argv)
{
	use_templates(argv[1]);
	guard(argv[1]);
	finish(argv[1]);
	return 0;
}
