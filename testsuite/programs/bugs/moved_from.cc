// A unique_ptr is used after it has been moved from.
#include <cstdio>
#include <memory>
#include <vector>

struct Job {
	int priority = 3;
};

struct Queue {
	std::vector<std::unique_ptr<Job>> jobs;

	__attribute__((noinline)) void submit(std::unique_ptr<Job> &job)
	{
		jobs.push_back(std::move(job)); // cause
	}
};

int main()
{
	Queue queue;
	auto job = std::make_unique<Job>();

	queue.submit(job);
	std::printf("submitted with priority %d\n", job->priority);
}
