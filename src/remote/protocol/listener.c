#include "src/remote/protocol/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "replay/base/text.h"
#include "replay/base/util.h"

enum {
	BACKLOG = 4,
	DECIMAL = 10,
	SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK,
};

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_un local;
};

static struct bkt_error *open_stdio(struct listener *listener)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	listener->kind = LISTEN_STDIO;
	listener->fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	listener->out_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (nothing < 0 || listener->fd < 0 || listener->out_fd < 0 ||
	    dup2(nothing, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return error_system(errno, "cannot serve on standard input and output");
	return NULL;
}

static struct bkt_error *open_unix(struct listener *listener, const char *path)
{
	union socket_address address = { .local.sun_family = AF_UNIX };
	size_t room = sizeof(address.local.sun_path) - 1;

	if (!*path || strlen(path) > room)
		return error_new(BKT_ERROR_INVALID, "'%s': a socket's path takes 1 to %zu bytes",
				 path, room);
	memcpy(address.local.sun_path, path, strlen(path));
	AUTO_FREE char *copy = strdup(path);
	if (!copy)
		return error_no_memory();

	/* The file takes the mode of the socket, so it is never open to others. */
	listener->kind = LISTEN_UNIX;
	listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
	if (listener->fd < 0 || fchmod(listener->fd, S_IRUSR | S_IWUSR) < 0 ||
	    bind(listener->fd, &address.any, sizeof(address.local)) < 0)
		return error_system(errno == EADDRINUSE ? EEXIST : errno,
				    "cannot create the socket %s", path);
	listener->path = TAKE(copy);
	if (listen(listener->fd, BACKLOG) < 0)
		return error_system(errno, "cannot listen on %s", path);
	return NULL;
}

static void note_address(struct listener *listener, const union socket_address *address)
{
	if (address->any.sa_family == AF_INET6) {
		listener->port = ntohs(address->v6.sin6_port);
		listener->is_exposed = !IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	} else {
		uint32_t network = ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT;

		listener->port = ntohs(address->v4.sin_port);
		listener->is_exposed = network != IN_LOOPBACKNET;
	}
}

static struct bkt_error *bind_tcp(struct listener *listener, const struct addrinfo *found)
{
	union socket_address bound = { 0 };
	socklen_t size = sizeof(bound);
	int on = 1;

	listener->kind = LISTEN_TCP;
	listener->fd = socket(found->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);
	/* Scripts written for gdbserver look for these words, and try another port. */
	if (listener->fd < 0 ||
	    setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(listener->fd, found->ai_addr, found->ai_addrlen) < 0 ||
	    listen(listener->fd, BACKLOG) < 0 || getsockname(listener->fd, &bound.any, &size) < 0)
		return error_new(BKT_ERROR_SYSTEM, "Can't bind address: %s.", strerror(errno));
	note_address(listener, &bound);
	return NULL;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

static struct bkt_error *open_tcp(struct listener *listener, const char *host, size_t length,
				  const char *port)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	struct addrinfo *found;

	if (!is_number(port) || strtoul(port, NULL, DECIMAL) > UINT16_MAX)
		return error_new(BKT_ERROR_INVALID, "'%s' is not a port from 0 to %u", port,
				 UINT16_MAX);

	bool has_brackets = length > 1 && host[0] == '[' && host[length - 1] == ']';
	AUTO_FREE char *name = has_brackets ? strndup(host + 1, length - 2) : strndup(host, length);
	if (!name)
		return error_no_memory();

	bool is_default = !*name || strcasecmp(name, "localhost") == 0;
	int failure = getaddrinfo(is_default ? "127.0.0.1" : name, port, &hints, &found);
	if (failure)
		return error_new(BKT_ERROR_NOT_FOUND, "%s: %s", name, gai_strerror(failure));

	struct bkt_error *error = bind_tcp(listener, found);
	freeaddrinfo(found);
	return error;
}

static struct bkt_error *open_any(struct listener *listener, const char *comm)
{
	const char *colon = strrchr(comm, ':');

	if (strcmp(comm, "-") == 0 || strcmp(comm, "stdio") == 0)
		return open_stdio(listener);
	if (is_number(comm))
		return open_tcp(listener, "", 0, comm);
	if (!colon || strchr(comm, '/'))
		return open_unix(listener, comm);
	if (text_starts_with(comm, "tcp:") && strchr(comm, ':') != colon)
		comm += strlen("tcp:");
	return open_tcp(listener, comm, colon - comm, colon + 1);
}

struct bkt_error *listener_open(const char *comm, struct listener *ret)
{
	*ret = (struct listener){ .fd = -1, .out_fd = -1 };

	struct bkt_error *error = open_any(ret, comm);
	if (error)
		listener_close(ret);
	return error;
}

void listener_close(struct listener *listener)
{
	close_at_exit(&listener->fd);
	close_at_exit(&listener->out_fd);
	if (listener->path)
		unlink(listener->path);
	free(listener->path);
	*listener = (struct listener){ .fd = -1, .out_fd = -1 };
}

int listener_accept(const struct listener *listener)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCKET_FLAGS);
	int on = 1;

	if (fd >= 0 && listener->kind == LISTEN_TCP) {
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
		setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	}
	return fd;
}
