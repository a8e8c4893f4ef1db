// A listener is deleted, but stays in the list.
#include <cstdio>
#include <vector>

struct Listener {
	virtual ~Listener() = default;
	virtual void notify(int event) = 0;
};

struct Printer : Listener {
	void notify(int event) override
	{
		std::printf("event %d\n", event);
	}
};

std::vector<Listener *> listeners;

__attribute__((noinline)) void broadcast(int event)
{
	for (Listener *listener : listeners)
		listener->notify(event);
}

int main()
{
	auto *printer = new Printer; // allocation

	listeners.push_back(printer);
	broadcast(1);
	delete printer; // cause
	broadcast(2);
}
