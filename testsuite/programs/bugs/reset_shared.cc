// One thread resets a pointer that another goes on to use.
#include <cstdio>
#include <memory>
#include <string>
#include <thread>

struct Settings {
	std::string name = "default";
};

int main()
{
	auto settings = std::make_shared<Settings>();
	std::thread reloader([&] {
		settings.reset(); // cause
	});

	reloader.join();
	std::string copy = settings->name;
	std::puts(copy.c_str());
}
