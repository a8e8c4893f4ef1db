#include "replay/api/value_client.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "replay/base/text.h"

enum {
	LAUNCHER_STACK_SIZE = 64 * 1024,
};

struct value_client {
	int file;
	const struct observer *observer;
	char *program;
	int socket; /* -1 while there is no server. */
};

struct launch {
	char *program;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
};

/* The one that was installed with us, wherever the tree has been moved; or else one on PATH. */
static char *find_program(void)
{
	static const char *const places[] = { "../bin", "../../bin" };
	const char *chosen = secure_getenv("BACKTRAIL_PROGRAM");
	Dl_info library;

	if (chosen && *chosen)
		return strdup(chosen);
	if (!dladdr(places, &library) || !library.dli_fname || library.dli_fname[0] != '/')
		return strdup(PACKAGE);

	int length = (int)(text_base_name(library.dli_fname) - library.dli_fname);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		char *path = text_format("%.*s%s/" PACKAGE, length, library.dli_fname, places[i]);

		if (!path || access(path, X_OK) == 0)
			return path;
		free(path);
	}
	return strdup(PACKAGE);
}

struct bkt_error *value_client_create(int file, const struct observer *observer,
				      struct value_client **ret)
{
	AUTO_FREE struct value_client *client = malloc(sizeof(*client));
	char *program = client ? find_program() : NULL;

	if (!program)
		return error_no_memory();
	*client = (struct value_client){ file, observer, program, -1 };
	*ret = TAKE(client);
	return NULL;
}

static void stop_server(struct value_client *client)
{
	char unread;

	if (client->socket < 0)
		return;
	/* Closing would not do: the host may have forked. */
	shutdown(client->socket, SHUT_WR);
	while (value_receive(client->socket, &unread, sizeof(unread)))
		continue;
	close(client->socket);
	client->socket = -1;
}

void value_client_destroy(struct value_client *client)
{
	if (!client)
		return;
	stop_server(client);
	free(client->program);
	free(client);
}

/* The exit status is an error number. */
static int run_launcher(void *context)
{
	struct launch *launch = context;
	char option[] = VALUE_SERVER_OPTION;
	char *const argv[] = { launch->program, option, NULL };

	return posix_spawnp(NULL, launch->program, &launch->actions, &launch->attributes, argv,
			    environ);
}

/*
 * The host must not get SIGCHLD for the server, nor find it with wait(). A child can be hidden from
 * both until it calls exec, so a hidden one starts the server and leaves it an orphan.
 */
static int spawn_orphan(struct launch *launch)
{
	AUTO_FREE char *stack = malloc(LAUNCHER_STACK_SIZE);
	sigset_t all, old;
	int status = 0;

	if (!stack)
		return ENOMEM;
	/* No handler of the host's may run in the launcher, which shares its memory. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);

	pid_t pid =
		clone(run_launcher, stack + LAUNCHER_STACK_SIZE, CLONE_VM | CLONE_VFORK, launch);
	int failure = pid < 0 ? errno : 0;
	if (pid > 0 && waitpid(pid, &status, __WCLONE) == pid && WIFEXITED(status))
		failure = WEXITSTATUS(status);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return failure;
}

/* In a session of its own, the server is out of reach of the terminal's Ctrl-C. */
static int prepare_launch(struct launch *launch, int file, int socket)
{
	short flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
	sigset_t none, all;

	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_setflags(&launch->attributes, flags);
	posix_spawnattr_setsigmask(&launch->attributes, &none);
	posix_spawnattr_setsigdefault(&launch->attributes, &all);

	int failure = posix_spawn_file_actions_adddup2(&launch->actions, file, STDIN_FILENO);
	if (!failure)
		failure = posix_spawn_file_actions_adddup2(&launch->actions, socket, STDOUT_FILENO);
	if (!failure)
		failure = posix_spawn_file_actions_addopen(&launch->actions, STDERR_FILENO,
							   "/dev/null", O_WRONLY, 0);
	return failure;
}

static struct bkt_error *start_server(struct value_client *client)
{
	struct launch launch = { client->program };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot create a socket");
	posix_spawn_file_actions_init(&launch.actions);
	posix_spawnattr_init(&launch.attributes);

	/* The second end is never descriptor 0, which is replaced first. */
	int failure = prepare_launch(&launch, client->file, ends[1]) ?: spawn_orphan(&launch);
	posix_spawn_file_actions_destroy(&launch.actions);
	posix_spawnattr_destroy(&launch.attributes);
	close(ends[1]);
	if (failure) {
		close(ends[0]);
		return error_system(failure, "cannot start %s to replay the recording",
				    client->program);
	}
	client->socket = ends[0];
	return NULL;
}

static struct bkt_error *server_ended(const struct value_client *client)
{
	return error_system(EPIPE, "%s did not answer: it was killed, or is of another release",
			    client->program);
}

static struct bkt_error *exchange(struct value_client *client, const struct value_request *request,
				  byte_vector *bytes, struct value_reply *ret)
{
	if (!value_send(client->socket, request, sizeof(*request)))
		return server_ended(client);
	do {
		if (!value_receive(client->socket, ret, sizeof(*ret)) ||
		    ret->size > MAX_VALUE_BYTES)
			return server_ended(client);
		ret->text[sizeof(ret->text) - 1] = '\0';
		if (ret->kind == REPLY_WARNING)
			observer_notice(client->observer, "%s", ret->text);
	} while (ret->kind == REPLY_WARNING);

	TRY(vector_reserve(bytes, bytes->count + ret->size + 1));
	if (!value_receive(client->socket, bytes->items + bytes->count, ret->size))
		return server_ended(client);
	bytes->count += ret->size;
	return NULL;
}

struct bkt_error *value_client_ask(struct value_client *client, const struct value_request *request,
				   byte_vector *bytes, struct value_reply *ret)
{
	if (client->socket < 0)
		TRY(start_server(client));

	struct bkt_error *error = exchange(client, request, bytes, ret);
	if (error)
		stop_server(client);
	else if (ret->kind == REPLY_ERROR)
		error = error_new(ret->error_code, "%s", ret->text);
	return error;
}
