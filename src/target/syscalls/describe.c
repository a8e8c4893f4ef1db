#include "src/target/syscalls/describe.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "src/syscall/syscall.h"
#include "src/target/signal_info.h"
#include "src/target/syscalls/constants.h"

enum {
	MAX_ELEMENTS = 32,
};

/* For a call that began before the values did. */
#define NO_TIME UINT64_MAX

struct describer {
	FILE *stream;
	const struct recorded_call *call;
	struct call_memory *memory;
	size_t data_limit;
};

static void write_pointer(FILE *stream, uint64_t address)
{
	if (address)
		fprintf(stream, "%#" PRIx64, address);
	else
		fputs("NULL", stream);
}

/* As a C string, so that no byte of the program's reaches a terminal. */
static void write_quoted(FILE *stream, const uint8_t *bytes, size_t size, bool is_cut)
{
	static const char special[] = "\"\\\t\n\v\f\r";
	static const char letters[] = "\"\\tnvfr";

	fputc('"', stream);
	for (size_t i = 0; i < size; i++) {
		const char *found = bytes[i] ? strchr(special, bytes[i]) : NULL;
		bool digit_follows = i + 1 < size && bytes[i + 1] >= '0' && bytes[i + 1] <= '7';

		if (found)
			fprintf(stream, "\\%c", letters[found - special]);
		else if (bytes[i] >= ' ' && bytes[i] <= '~')
			fputc(bytes[i], stream);
		else
			fprintf(stream, digit_follows ? "\\%03o" : "\\%o", bytes[i]);
	}
	fputs(is_cut ? "\"..." : "\"", stream);
}

/* Each of these writes nothing, and returns false, if the memory is not known. */

static bool write_data(struct describer *describer, uint64_t address, uint64_t size)
{
	size_t shown = MIN(size, describer->data_limit);
	AUTO_FREE uint8_t *bytes = malloc(shown + 1);

	if (!bytes || !call_memory_read(describer->memory, address, bytes, shown))
		return false;
	write_quoted(describer->stream, bytes, shown, shown < size);
	return true;
}

static bool write_string(struct describer *describer, uint64_t address, size_t limit)
{
	uint8_t bytes[PATH_MAX + 1];
	const uint8_t *end = NULL;
	size_t size = 0;

	limit = MIN(limit, (size_t)PATH_MAX);
	while (!end && size <= limit) {
		size_t piece = MIN(limit + 1 - size,
				   RECORDED_PAGE_SIZE - (address + size) % RECORDED_PAGE_SIZE);

		if (!call_memory_read(describer->memory, address + size, bytes + size, piece))
			return false;
		end = memchr(bytes + size, '\0', piece);
		size += piece;
	}
	write_quoted(describer->stream, bytes, end ? (size_t)(end - bytes) : limit, !end);
	return true;
}

static bool write_argv(struct describer *describer, uint64_t address)
{
	FILE *stream = describer->stream;
	uint64_t string;

	if (!call_memory_read(describer->memory, address, &string, sizeof(string)))
		return false;
	fputc('[', stream);
	for (size_t i = 1; string; i++) {
		if (!write_string(describer, string, describer->data_limit))
			write_pointer(stream, string);
		if (!call_memory_read(describer->memory, address + i * sizeof(string), &string,
				      sizeof(string)) ||
		    (string && i == MAX_ELEMENTS)) {
			fputs(", ...", stream);
			break;
		}
		fputs(string ? ", " : "", stream);
	}
	fputc(']', stream);
	return true;
}

/* Only the first FILLED bytes hold data. */
static bool write_iovecs(struct describer *describer, uint64_t address, uint64_t count,
			 uint64_t filled)
{
	struct iovec vectors[MAX_ELEMENTS];
	size_t shown = MIN(count, ARRAY_SIZE(vectors));
	FILE *stream = describer->stream;

	if (!call_memory_read(describer->memory, address, vectors, shown * sizeof(*vectors)))
		return false;
	fputc('[', stream);
	for (size_t i = 0; i < shown; i++) {
		uint64_t size = MIN(vectors[i].iov_len, filled);

		fputs(i ? ", {iov_base=" : "{iov_base=", stream);
		if (!write_data(describer, (uintptr_t)vectors[i].iov_base, size))
			write_pointer(stream, (uintptr_t)vectors[i].iov_base);
		fprintf(stream, ", iov_len=%zu}", vectors[i].iov_len);
		filled -= size;
	}
	fputs(shown < count ? ", ...]" : "]", stream);
	return true;
}

static bool write_message(struct describer *describer, uint64_t address, uint64_t filled)
{
	struct msghdr message;

	if (!call_memory_read(describer->memory, address, &message, sizeof(message)))
		return false;
	fputs("{msg_iov=", describer->stream);
	if (!write_iovecs(describer, (uintptr_t)message.msg_iov, message.msg_iovlen, filled))
		write_pointer(describer->stream, (uintptr_t)message.msg_iov);
	fputs(", ...}", describer->stream);
	return true;
}

static void write_unix_path(FILE *stream, const struct sockaddr_un *address, size_t size)
{
	const char *path = address->sun_path;
	size_t length = MIN(size, sizeof(*address)) - offsetof(struct sockaddr_un, sun_path);
	bool is_abstract = length && !*path;

	fputs(is_abstract ? ", sun_path=@" : ", sun_path=", stream);
	write_quoted(stream, (const uint8_t *)path + is_abstract,
		     is_abstract ? length - 1 : strnlen(path, length), false);
}

static bool write_sockaddr(struct describer *describer, uint64_t address, uint32_t size)
{
	union {
		struct sockaddr_un local;
		struct sockaddr_in four;
		struct sockaddr_in6 six;
	} as = { 0 };
	FILE *stream = describer->stream;
	char text[INET6_ADDRSTRLEN];

	if (size < sizeof(sa_family_t) ||
	    !call_memory_read(describer->memory, address, &as, MIN(size, sizeof(as))))
		return false;
	fputs("{sa_family=", stream);
	write_constants(stream, AS_FAMILY, as.local.sun_family);
	if (as.local.sun_family == AF_UNIX)
		write_unix_path(stream, &as.local, size);
	else if (as.local.sun_family == AF_INET)
		fprintf(stream, ", sin_port=htons(%u), sin_addr=inet_addr(\"%s\")",
			ntohs(as.four.sin_port),
			inet_ntop(AF_INET, &as.four.sin_addr, text, sizeof(text)));
	else if (as.local.sun_family == AF_INET6)
		fprintf(stream, ", sin6_port=htons(%u), sin6_addr=\"%s\"", ntohs(as.six.sin6_port),
			inet_ntop(AF_INET6, &as.six.sin6_addr, text, sizeof(text)));
	fputc('}', stream);
	return true;
}

static bool write_timespec(struct describer *describer, uint64_t address)
{
	struct timespec time;

	if (!call_memory_read(describer->memory, address, &time, sizeof(time)))
		return false;
	fprintf(describer->stream, "{tv_sec=%jd, tv_nsec=%ld}", (intmax_t)time.tv_sec,
		time.tv_nsec);
	return true;
}

static bool write_stat(struct describer *describer, uint64_t address)
{
	struct stat status;

	if (!call_memory_read(describer->memory, address, &status, sizeof(status)))
		return false;
	fputs("{st_mode=", describer->stream);
	write_constants(describer->stream, AS_FILE_MODE, status.st_mode & S_IFMT);
	fprintf(describer->stream, "|%#03o, st_size=%jd, ...}", status.st_mode & ~S_IFMT,
		(intmax_t)status.st_size);
	return true;
}

static bool write_fd_pair(struct describer *describer, uint64_t address)
{
	int pair[2];

	if (!call_memory_read(describer->memory, address, pair, sizeof(pair)))
		return false;
	fprintf(describer->stream, "[%d, %d]", pair[0], pair[1]);
	return true;
}

static bool write_wait_status(struct describer *describer, uint64_t address)
{
	FILE *stream = describer->stream;
	int status;

	if (!describer->call->result ||
	    !call_memory_read(describer->memory, address, &status, sizeof(status)))
		return false;
	if (WIFEXITED(status))
		fprintf(stream, "[{WIFEXITED(s) && WEXITSTATUS(s) == %d}]", WEXITSTATUS(status));
	else if (WIFSIGNALED(status))
		fprintf(stream, "[{WIFSIGNALED(s) && WTERMSIG(s) == %s}]",
			signal_text(WTERMSIG(status)).name);
	else
		fprintf(stream, "[%#x]", status);
	return true;
}

/* NEXT is the argument after the pointer. */
static bool write_pointee(struct describer *describer, enum argument_kind kind, uint64_t address,
			  uint64_t next)
{
	uint64_t result = describer->call->result;

	switch (kind) {
	case AS_PATH:
	case AS_PATH_OUT:
		return write_string(describer, address, PATH_MAX);
	case AS_ARGV:
		return write_argv(describer, address);
	case AS_DATA_IN:
		return write_data(describer, address, next);
	case AS_DATA_OUT:
		return write_data(describer, address, MIN(result, next));
	case AS_IOVEC_IN:
	case AS_IOVEC_OUT:
		return write_iovecs(describer, address, (uint32_t)next,
				    kind == AS_IOVEC_IN ? UINT64_MAX : result);
	case AS_MESSAGE_IN:
	case AS_MESSAGE_OUT:
		return write_message(describer, address,
				     kind == AS_MESSAGE_IN ? UINT64_MAX : result);
	case AS_SOCKADDR:
		return write_sockaddr(describer, address, next);
	case AS_TIMESPEC:
		return write_timespec(describer, address);
	case AS_STAT_OUT:
		return write_stat(describer, address);
	case AS_FD_PAIR_OUT:
		return write_fd_pair(describer, address);
	case AS_WAIT_STATUS_OUT:
		return write_wait_status(describer, address);
	default:
		return false;
	}
}

/* False for a pointer. */
static bool write_number(FILE *stream, enum argument_kind kind, uint64_t value)
{
	if (kind >= FIRST_NAMED_KIND)
		write_constants(stream, kind, value);
	else if (kind == AS_SIGNAL && value > 0 && value < NSIG)
		fputs(signal_text((int)value).name, stream);
	else if (kind == AS_INT || kind == AS_SIGNAL)
		fprintf(stream, "%d", (int)value);
	else if (kind == AS_LONG)
		fprintf(stream, "%" PRId64, (int64_t)value);
	else if (kind == AS_SIZE)
		fprintf(stream, "%" PRIu64, value);
	else if (kind == AS_HEX)
		fprintf(stream, "%#" PRIx64, value);
	else if (kind == AS_MODE || kind == AS_CREATE_MODE)
		fprintf(stream, "%#03o", (uint16_t)value);
	else
		return false;
	return true;
}

static bool creates_file(uint64_t flags)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

static void write_arguments(struct describer *describer, const struct signature *signature,
			    uint64_t entry_time)
{
	const struct recorded_call *call = describer->call;
	bool has_outputs = call->return_time && !syscall_failed(call->result);

	for (size_t i = 0; i < RECORDED_SYSCALL_ARGUMENTS && signature->args[i]; i++) {
		enum argument_kind kind = signature->args[i];
		uint64_t next = i + 1 < RECORDED_SYSCALL_ARGUMENTS ? call->args[i + 1] : 0;
		bool is_output = kind >= FIRST_OUTPUT_KIND;

		if (i > 0 && kind == AS_CREATE_MODE && !creates_file(call->args[i - 1]))
			break;
		fputs(i ? ", " : "", describer->stream);
		if (write_number(describer->stream, kind, call->args[i]))
			continue;
		describer->memory->time = is_output ? call->return_time : entry_time;
		if (!call->args[i] || (is_output ? !has_outputs : entry_time == NO_TIME) ||
		    !write_pointee(describer, kind, call->args[i], next))
			write_pointer(describer->stream, call->args[i]);
	}
}

const char *call_error_name(const struct recorded_call *call)
{
	if (!call->has_result || !syscall_failed(call->result))
		return NULL;
	switch (-call->result) {
	case ERESTARTSYS:
		return "ERESTARTSYS";
	case ERESTARTNOINTR:
		return "ERESTARTNOINTR";
	case ERESTARTNOHAND:
		return "ERESTARTNOHAND";
	case ERESTART_RESTARTBLOCK:
		return "ERESTART_RESTARTBLOCK";
	default:
		return strerrorname_np((int)-call->result) ?: "E???";
	}
}

static void write_result(FILE *stream, const struct recorded_call *call, enum argument_kind kind)
{
	const char *error = call_error_name(call);

	if (!call->has_result)
		fputc('?', stream);
	else if (error && syscall_asks_restart(call->result))
		fprintf(stream, "? %s (Interrupted)", error);
	else if (error)
		fprintf(stream, "-1 %s (%s)", error, strerror((int)-call->result));
	else
		write_number(stream, kind ?: AS_LONG, call->result);
}

static struct bkt_error *write_call(struct describer *describer, const struct syscall_row *row,
				    const char *name)
{
	const struct signature *signature = signature_of(name);
	struct call_memory *memory = describer->memory;
	FILE *stream = describer->stream;
	struct instant entry = { NO_TIME };

	if (name)
		fprintf(stream, "%s(", name);
	else if (row->call.number == UNKNOWN_SYSCALL)
		fputs("unknown(", stream);
	else
		fprintf(stream, "syscall_%#lx(", row->call.number);

	if (memory->dataflow)
		TRY(keep_interruption(
			dataflow_instant_of(memory->dataflow, row->thread, row->number, &entry)));
	if (row->call.has_arguments)
		write_arguments(describer, signature, entry.time);
	else
		fputs("...", stream);
	fputs(") = ", stream);
	write_result(stream, &row->call, signature->result);
	return TAKE(memory->interruption);
}

/* Positive codes mean something else for each signal. NULL for the rare ones. */
static const char *signal_code_name(int number, int code)
{
	static const struct {
		int number;
		int code;
		const char *name;
	} codes[] = {
#define CODE(number, code) { number, code, #code }
		CODE(SIGSEGV, SEGV_MAPERR), CODE(SIGSEGV, SEGV_ACCERR), CODE(SIGBUS, BUS_ADRALN),
		CODE(SIGBUS, BUS_ADRERR),   CODE(SIGILL, ILL_ILLOPC),   CODE(SIGILL, ILL_ILLOPN),
		CODE(SIGFPE, FPE_INTDIV),   CODE(SIGFPE, FPE_FLTDIV),   CODE(SIGCHLD, CLD_EXITED),
		CODE(SIGCHLD, CLD_KILLED),  CODE(SIGCHLD, CLD_DUMPED),  CODE(SIGCHLD, CLD_STOPPED),
#undef CODE
	};

	for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
		if (codes[i].number == number && codes[i].code == code)
			return codes[i].name;
	}
	return NULL;
}

static void write_signal(FILE *stream, const struct recorded_siginfo *signal)
{
	int number = signal->number;
	bool is_sent = signal->code == SI_USER || signal->code == SI_TKILL ||
		       signal->code == SI_QUEUE || number == SIGCHLD;
	bool is_fault = signal->code > 0 && (number == SIGSEGV || number == SIGBUS ||
					     number == SIGILL || number == SIGFPE);

	fprintf(stream, "--- %s ", signal_text(number).name);
	if (signal->has_details) {
		const char *code = signal_code_name(number, signal->code);

		fputs("{si_code=", stream);
		if (code)
			fputs(code, stream);
		else
			write_constants(stream, AS_SIGNAL_CODE, signal->code);
		if (is_sent)
			fprintf(stream, ", si_pid=%" PRId32, signal->sender);
		if (is_fault) {
			fputs(", si_addr=", stream);
			write_pointer(stream, signal->address);
		}
		fputs("} ", stream);
	}
	fputs("---", stream);
}

static void write_mark(FILE *stream, const struct mark *mark)
{
	if (mark->kind == MARK_EXIT)
		fprintf(stream, "+++ exited with %" PRId32 " +++", mark->value);
	else if (mark->kind == MARK_KILLED)
		fprintf(stream, "+++ killed by %s +++", signal_text(mark->value).name);
	else
		fputs("[a gap in the history may hide calls]", stream);
}

struct bkt_error *describe_row(const struct syscall_row *row, const char *name,
			       struct call_memory *memory, size_t data_limit, char **ret)
{
	AUTO_FREE char *text = NULL;
	struct bkt_error *error = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return error_no_memory();
	if (row->kind == ROW_CALL)
		error = write_call(&(struct describer){ stream, &row->call, memory, data_limit },
				   row, name);
	else if (row->kind == ROW_SIGNAL)
		write_signal(stream, &row->signal);
	else
		write_mark(stream, &row->mark);
	if (fclose(stream) != 0)
		error = error_first(error, error_no_memory());
	if (!error)
		*ret = TAKE(text);
	return error;
}
