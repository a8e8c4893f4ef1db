// A method that holds a mutex calls another that takes it.
#include <cstdio>
#include <mutex>
#include <thread>

class Counter
{
	std::mutex mutex;
	int count = 0;

      public:
	int value()
	{
		std::lock_guard<std::mutex> guard(mutex);
		return count;
	}

	void increment()
	{
		std::lock_guard<std::mutex> guard(mutex); // cause
		if (++count == 3)
			std::printf("reached %d\n", value());
	}
};

int main()
{
	Counter counter;
	std::thread worker([&] {
		for (int i = 0; i < 5; i++)
			counter.increment();
	});

	worker.join();
}
