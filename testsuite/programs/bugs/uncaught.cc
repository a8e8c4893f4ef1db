// One exception is caught, and a second of another type is not.
#include <cstdio>
#include <stdexcept>
#include <string>

__attribute__((noinline)) int port_of(const std::string &address)
{
	if (address.empty())
		throw std::invalid_argument("no address");
	auto colon = address.find(':');

	if (colon == std::string::npos)
		throw std::runtime_error("no port in " + address); // cause
	return std::stoi(address.substr(colon + 1));
}

int main()
{
	for (const char *address : { "a:80", "", "localhost" }) {
		try {
			std::printf("%d\n", port_of(address));
		} catch (const std::invalid_argument &) {
			std::puts("skipped");
		}
	}
}
