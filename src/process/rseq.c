#include "src/process/rseq.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "src/process/inject.h"

enum {
	GET_RSEQ_CONFIGURATION = 0x420f, /* From Linux 5.13 on. */
	/* A program takes a descriptor's address shortly before the sequence starts. */
	MAX_DISTANCE = 4096,
};

void rseq_sections_deinit(struct rseq_sections *sections)
{
	vector_deinit(&sections->list);
}

void rseq_sections_forget(struct rseq_sections *sections, uint64_t start, uint64_t end)
{
	pthread_mutex_lock(&sections->lock);
	for (size_t i = sections->list.count; i-- > 0;) {
		if (sections->list.items[i].start >= start && sections->list.items[i].start < end)
			vector_remove(&sections->list, i, 1);
	}
	pthread_mutex_unlock(&sections->lock);
}

bool rseq_find(struct rseq_sections *sections, uint64_t address, struct rseq_section *ret)
{
	bool found = false;

	if (!atomic_load(&sections->is_used))
		return false;
	pthread_mutex_lock(&sections->lock);
	vector_for_each(section, &sections->list) {
		if (rseq_section_holds(*section, address)) {
			*ret = *section;
			found = true;
		}
	}
	pthread_mutex_unlock(&sections->lock);
	return found;
}

static bool is_near(uint64_t address, uint64_t pc)
{
	return address - (pc - MAX_DISTANCE) < 2 * (uint64_t)MAX_DISTANCE;
}

struct bkt_error *rseq_learn(struct rseq_sections *sections, const struct process *process,
			     uint64_t candidate, uint64_t pc)
{
	struct rseq_cs descriptor;

	if (!candidate || candidate % _Alignof(struct rseq_cs) ||
	    process_read(process, candidate, &descriptor, sizeof(descriptor)) != sizeof(descriptor))
		return NULL;
	return rseq_note(sections, &descriptor, pc);
}

struct bkt_error *rseq_note(struct rseq_sections *sections, const void *bytes, uint64_t pc)
{
	struct rseq_cs descriptor;
	struct rseq_section known;

	memcpy(&descriptor, bytes, sizeof(descriptor));
	struct rseq_section section = {
		.start = descriptor.start_ip,
		.end = descriptor.start_ip + descriptor.post_commit_offset,
		.abort = descriptor.abort_ip,
	};
	if (descriptor.version || section.end <= section.start || !is_near(section.start, pc) ||
	    !is_near(section.end, pc) || rseq_section_holds(section, section.abort) ||
	    !section.abort || rseq_find(sections, section.start, &known))
		return NULL;

	atomic_store(&sections->is_used, true);
	pthread_mutex_lock(&sections->lock);
	struct bkt_error *error = vector_push(&sections->list, section);
	pthread_mutex_unlock(&sections->lock);
	return error;
}

struct rseq_configuration rseq_configuration_of(struct task *task)
{
	struct rseq_configuration configuration = { 0 };

	ptrace((enum __ptrace_request)GET_RSEQ_CONFIGURATION, task->tid, sizeof(configuration),
	       &configuration);
	return configuration;
}

struct bkt_error *rseq_set_registered(struct task *task, struct rseq_configuration configuration,
				      bool is_registered)
{
	return INJECT(task, NULL, SYS_rseq, configuration.address, configuration.size,
		      is_registered ? 0 : RSEQ_FLAG_UNREGISTER, configuration.signature);
}

uint64_t rseq_pointer_address(struct task *task)
{
	uint64_t address = rseq_configuration_of(task).address;

	return address ? address + offsetof(struct rseq, rseq_cs) : 0;
}

void rseq_disarm(struct task *task)
{
	uint64_t address = rseq_pointer_address(task);
	uint64_t none = 0;

	if (address)
		error_free(process_write(task->process, address, &none, sizeof(none)));
}
