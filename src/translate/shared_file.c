#include "src/translate/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "src/process/code_map.h"
#include "src/process/inject.h"
#include "src/process/procfs.h"
#include "src/translate/x86/runtime.h"

/* A segment cannot grow, but its untouched pages cost nothing. */
#define SEGMENT_SIZE (64 * GIB)

enum {
	SEGMENT_KEYS = 256,
	/* Under `ulimit -v`, each segment takes at most this part of the address space. */
	ADDRESS_SPACE_SHARES = 8,
};

static uint64_t limit_of(pid_t pid, enum __rlimit_resource resource)
{
	struct rlimit limit;

	return prlimit(pid, resource, NULL, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

struct bkt_error *shared_file_alias(struct task *task, uint64_t from, uint64_t size, uint64_t to)
{
	return INJECT(task, NULL, SYS_mremap, from, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

static struct bkt_error *create_memfd(struct task *task, uint64_t *guest_fd)
{
	struct scratch scratch;

	scratch_borrow(&scratch, task);
	struct bkt_error *error = process_write(task->process, scratch.address, OWN_MEMORY_NAME,
						sizeof(OWN_MEMORY_NAME));
	if (!error)
		error = INJECT(task, guest_fd, SYS_memfd_create, scratch.address, MFD_CLOEXEC);
	scratch_return(&scratch, task);
	return error;
}

static struct bkt_error *map_memfd(struct shared_file *file, struct task *task, uint64_t guest_fd,
				   int protection)
{
	char path[PROCFS_PATH_SIZE];

	TRY(INJECT(task, NULL, SYS_mmap, file->last_page, GUEST_PAGE_SIZE, protection,
		   MAP_SHARED | MAP_FIXED, guest_fd));
	snprintf(path, sizeof(path), "/proc/%d/fd/%" PRIu64, task->tid, guest_fd);
	file->fd = open(path, O_RDWR | O_CLOEXEC);
	return file->fd < 0 ? error_system(errno, "cannot open %s", path) : NULL;
}

static struct bkt_error *open_memfd(struct shared_file *file, struct task *task, int protection)
{
	uint64_t guest_fd = 0;

	/* We must not leave the program a descriptor that it does not know of. */
	if (!inject_is_allowed(task, &(struct syscall){ SYS_close }, 1))
		return error_new(BKT_ERROR_UNSUPPORTED, "its seccomp filter may forbid our calls");
	TRY(create_memfd(task, &guest_fd));

	struct bkt_error *error = map_memfd(file, task, guest_fd, protection);
	return error_first(error, INJECT(task, NULL, SYS_close, guest_fd));
}

static bool shares_our_ipc_namespace(pid_t tid)
{
	struct stat ours;
	struct stat theirs;

	return stat(procfs_path(getpid(), "ns/ipc").text, &ours) == 0 &&
	       stat(procfs_path(tid, "ns/ipc").text, &theirs) == 0 && ours.st_ino == theirs.st_ino;
}

/* It is marked for removal at once, so that it goes with the last mapping, however we end. */
static struct bkt_error *create_segment(struct shared_file *file, pid_t user_tid, int *ret)
{
	uint64_t address_space = MIN(limit_of(0, RLIMIT_AS), limit_of(user_tid, RLIMIT_AS));
	uint64_t size = MIN(SEGMENT_SIZE, align_down(address_space / ADDRESS_SPACE_SHARES, MIB));
	int flags = IPC_CREAT | IPC_EXCL | SHM_NORESERVE | S_IRWXU;
	struct shmid_ds status;
	struct stat user;
	int id = -1;

	for (int i = 0; i < SEGMENT_KEYS && id < 0; i++)
		id = shmget(OWN_MEMORY_KEY + i, size, flags);
	if (id < 0)
		return error_system(errno, "cannot create shared memory");

	void *bytes = shmat(id, NULL, 0);
	int errnum = errno;
	shmctl(id, IPC_RMID, NULL);
	if (bytes == MAP_FAILED)
		return error_system(errnum, "cannot map shared memory");
	madvise(bytes, size, MADV_DONTFORK);
	madvise(bytes, size, MADV_DONTDUMP);
	file->segment = (struct shared_mapping){ .bytes = bytes, .size = size };

	if (stat(procfs_path(user_tid, "").text, &user) == 0 &&
	    shmctl(id, IPC_STAT, &status) == 0) {
		status.shm_perm.uid = user.st_uid;
		shmctl(id, IPC_SET, &status);
	}
	*ret = id;
	return NULL;
}

static struct bkt_error *open_segment(struct shared_file *file, struct task *task, int protection)
{
	int flags = protection & PROT_EXEC ? SHM_RDONLY | SHM_EXEC : 0;
	uint64_t attached = 0;
	int id = -1;

	if (!shares_our_ipc_namespace(task->tid) || seccomp_inherited_kills(SYS_shmget) ||
	    seccomp_inherited_kills(SYS_shmat) || seccomp_inherited_kills(SYS_shmctl))
		return error_new(BKT_ERROR_UNSUPPORTED, "it cannot share System V memory with us");
	TRY(create_segment(file, task->tid, &id));
	TRY(INJECT(task, &attached, SYS_shmat, id, 0, flags));

	struct bkt_error *error =
		shared_file_alias(task, attached, GUEST_PAGE_SIZE, file->last_page);
	return error_first(error, INJECT(task, NULL, SYS_munmap, attached, file->segment.size));
}

static struct bkt_error *open_as(struct shared_file *file, struct task *task, uint64_t address,
				 int protection, bool is_segment)
{
	*file = (struct shared_file){
		.is_open = true, .fd = -1, .size = GUEST_PAGE_SIZE, .last_page = address
	};

	struct bkt_error *error = is_segment ? open_segment(file, task, protection)
					     : open_memfd(file, task, protection);
	if (error)
		shared_file_close(file);
	return error;
}

struct bkt_error *shared_file_open(struct shared_file *file, struct task *task, uint64_t address,
				   int protection)
{
	/* `ulimit -f` bounds a memfd, and not a segment. Either may be forbidden by seccomp. */
	bool prefers_segment = limit_of(0, RLIMIT_FSIZE) < SEGMENT_SIZE;
	struct bkt_error *error = open_as(file, task, address, protection, prefers_segment);

	if (error)
		error_free(open_as(file, task, address, protection, !prefers_segment));
	if (!file->is_open)
		return error;
	error_free(error);

	/* Later mappings inherit both flags. */
	TRY(INJECT(task, NULL, SYS_madvise, address, GUEST_PAGE_SIZE, MADV_DONTFORK));
	return INJECT(task, NULL, SYS_madvise, address, GUEST_PAGE_SIZE, MADV_DONTDUMP);
}

void shared_file_close(struct shared_file *file)
{
	if (!file->is_open)
		return;
	vector_for_each(mapping, &file->mappings)
		munmap(mapping->bytes, mapping->size);
	vector_deinit(&file->mappings);
	if (file->segment.bytes)
		shmdt(file->segment.bytes);
	close_at_exit(&file->fd);
	*file = (struct shared_file){ 0 };
}

static struct bkt_error *grow_memfd(struct shared_file *file, uint64_t end,
				    struct shared_mapping *mapping)
{
	/* Going past the limit would raise SIGXFSZ. */
	if (end > limit_of(0, RLIMIT_FSIZE))
		return error_system(EFBIG, "cannot share memory under this file size limit");
	TRY(vector_reserve(&file->mappings, file->mappings.count + 1));
	if (ftruncate(file->fd, (off_t)end) < 0)
		return error_system(errno, "cannot grow shared memory");

	mapping->bytes = mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd,
			      (off_t)file->size);
	if (mapping->bytes == MAP_FAILED)
		return error_system(errno, "cannot map shared memory");
	madvise(mapping->bytes, mapping->size, MADV_DONTFORK);
	return vector_push(&file->mappings, *mapping);
}

struct bkt_error *shared_file_extend(struct shared_file *file, struct task *task, uint64_t address,
				     size_t size, struct shared_mapping *ret)
{
	uint64_t end = file->size + size + GUEST_PAGE_SIZE;

	*ret = (struct shared_mapping){ .address = address, .size = size };
	TRY(shared_file_alias(task, file->last_page, size + 2 * (uint64_t)GUEST_PAGE_SIZE,
			      address - GUEST_PAGE_SIZE));
	if (!file->segment.bytes)
		TRY(grow_memfd(file, end, ret));
	else if (end <= file->segment.size)
		ret->bytes = (char *)file->segment.bytes + file->size;
	else
		return error_system(ENOMEM, "cannot grow shared memory");
	file->size = end;
	file->last_page = address + size;
	return NULL;
}
