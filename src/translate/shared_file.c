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
#include "src/translate/codegen/pages.h"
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

/* The program makes a call whose argument number INDEX is a pointer to TEXT. */
static struct bkt_error *inject_with_text(struct task *task, struct syscall call, size_t index,
					  const char *text, uint64_t *ret)
{
	struct scratch scratch;

	scratch_borrow(&scratch, task);
	call.args[index] = scratch.address;

	struct bkt_error *error =
		process_write(task->process, scratch.address, text, strlen(text) + 1);
	if (!error)
		error = inject_syscall(task, &call, ret);
	scratch_return(&scratch, task);
	return error;
}

static struct bkt_error *map_first_page(const struct shared_file *file, struct task *task,
					uint64_t guest_fd, int protection)
{
	return INJECT(task, NULL, SYS_mmap, file->last_page, GUEST_PAGE_SIZE, protection,
		      MAP_SHARED | MAP_FIXED, guest_fd, file->size - GUEST_PAGE_SIZE);
}

static struct bkt_error *open_programs_memfd(struct shared_file *file, pid_t tid, uint64_t guest_fd)
{
	char path[PROCFS_PATH_SIZE];

	snprintf(path, sizeof(path), "/proc/%d/fd/%" PRIu64, tid, guest_fd);
	file->memfd.fd = open(path, O_RDWR | O_CLOEXEC);
	return file->memfd.fd < 0 ? error_system(errno, "cannot open %s", path) : NULL;
}

static struct bkt_error *create_memfd(struct shared_file *file, struct task *task, int protection)
{
	struct syscall call = { SYS_memfd_create, { 0, MFD_CLOEXEC } };
	uint64_t guest_fd = 0;

	/* We must not leave the program a descriptor that it does not know of. */
	if (!inject_is_allowed(task, &(struct syscall){ SYS_close }, 1))
		return error_new(BKT_ERROR_UNSUPPORTED, "its seccomp filter may forbid our calls");
	TRY(inject_with_text(task, call, 0, OWN_MEMORY_NAME, &guest_fd));

	struct bkt_error *error = map_first_page(file, task, guest_fd, protection)
					  ?: open_programs_memfd(file, task->tid, guest_fd);
	return error_first(error, INJECT(task, NULL, SYS_close, guest_fd));
}

/* In another root or namespace, PATH could lead the program to some other file. */
static bool leads_to(pid_t tid, const char *path, int fd)
{
	char in_root[2 * PROCFS_PATH_SIZE];
	struct stat ours;
	struct stat theirs;

	snprintf(in_root, sizeof(in_root), "/proc/%d/root%s", tid, path);
	return fstat(fd, &ours) == 0 && stat(in_root, &theirs) == 0 &&
	       ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

/* Only a program that has all our rights can open it. */
static struct bkt_error *offer_memfd(struct shared_file *file, struct task *task, int protection,
				     uint64_t key)
{
	struct syscall call = { SYS_openat, { AT_FDCWD, 0, O_RDWR | O_CLOEXEC } };
	char path[SCRATCH_SIZE];
	uint64_t guest_fd = 0;

	if (!memory_file_take(key, &file->memfd))
		return error_system(errno, "cannot create shared memory");
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), file->memfd.fd);
	if (!leads_to(task->tid, path, file->memfd.fd))
		return error_new(BKT_ERROR_UNSUPPORTED, "it cannot see our files");
	TRY(inject_with_text(task, call, 1, path, &guest_fd));

	struct bkt_error *error = map_first_page(file, task, guest_fd, protection);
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

/* Files that are kept take address space. */
static bool may_offer_memfd(const struct task *task)
{
	return limit_of(0, RLIMIT_AS) == RLIM_INFINITY && !task->process->seccomp.list.count &&
	       !seccomp_inherited_kills(SYS_memfd_create);
}

enum file_kind {
	FILE_OUR_MEMFD,
	FILE_PROGRAMS_MEMFD,
	FILE_SEGMENT,
};

static bool is_file_size_limited(void)
{
	return limit_of(0, RLIMIT_FSIZE) < SEGMENT_SIZE;
}

static struct bkt_error *open_as(struct shared_file *file, struct task *task,
				 const struct file_request *request, enum file_kind kind)
{
	struct bkt_error *error;

	*file = (struct shared_file){
		.is_open = true,
		.memfd.fd = -1,
		.size = is_file_size_limited() || kind == FILE_SEGMENT
				? GUEST_PAGE_SIZE
				: HUGE_PAGE_SIZE - request->lead,
		.last_page = request->address,
	};
	if (kind == FILE_OUR_MEMFD)
		error = offer_memfd(file, task, request->protection, request->key);
	else if (kind == FILE_PROGRAMS_MEMFD)
		error = create_memfd(file, task, request->protection);
	else
		error = open_segment(file, task, request->protection);
	if (error)
		shared_file_close(file);
	return error;
}

struct bkt_error *shared_file_open(struct shared_file *file, struct task *task,
				   const struct file_request *request)
{
	/* `ulimit -f` bounds a memfd, and not a segment. Either may be forbidden by seccomp. */
	bool prefers_segment = is_file_size_limited();
	enum file_kind first = prefers_segment ? FILE_SEGMENT : FILE_PROGRAMS_MEMFD;
	enum file_kind second = prefers_segment ? FILE_PROGRAMS_MEMFD : FILE_SEGMENT;

	if (request->key && !prefers_segment && may_offer_memfd(task))
		error_free(open_as(file, task, request, FILE_OUR_MEMFD));
	if (file->is_open)
		return NULL;

	struct bkt_error *error = open_as(file, task, request, first);
	if (error)
		error_free(open_as(file, task, request, second));
	if (file->is_open)
		error_free(TAKE(error));
	return error;
}

void shared_file_close(struct shared_file *file)
{
	if (!file->is_open)
		return;
	if (file->segment.bytes)
		shmdt(file->segment.bytes);
	memory_file_release(&file->memfd);
	*file = (struct shared_file){ 0 };
}

static struct bkt_error *grow_memfd(struct shared_file *file, uint64_t end,
				    struct shared_mapping *mapping)
{
	/* Going past the limit would raise SIGXFSZ. */
	if (end > limit_of(0, RLIMIT_FSIZE))
		return error_system(EFBIG, "cannot share memory under this file size limit");
	return memory_file_map(&file->memfd, file->size, mapping->size, &mapping->bytes);
}

struct bkt_error *shared_file_extend(struct shared_file *file, struct task *task, uint64_t address,
				     size_t size, struct shared_mapping *ret)
{
	uint64_t end = file->size + size;

	*ret = (struct shared_mapping){ .address = address, .size = size };
	TRY(shared_file_alias(task, file->last_page, size + GUEST_PAGE_SIZE,
			      address - GUEST_PAGE_SIZE));
	if (!file->segment.bytes)
		TRY(grow_memfd(file, end, ret));
	else if (end <= file->segment.size)
		ret->bytes = (char *)file->segment.bytes + file->size;
	else
		return error_system(ENOMEM, "cannot grow shared memory");
	file->size = end;
	file->last_page = address + size - GUEST_PAGE_SIZE;
	return NULL;
}
