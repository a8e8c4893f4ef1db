/* Preloaded into a server that has no option for it, this makes it listen only on 127.0.0.1. */
#include <errno.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, const struct sockaddr *address, socklen_t size)
{
	struct sockaddr_in loopback;

	if (address->sa_family == AF_INET6) {
		errno = EAFNOSUPPORT;
		return -1;
	}
	if (address->sa_family == AF_INET) {
		loopback = *(const struct sockaddr_in *)address;
		loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		address = (const struct sockaddr *)&loopback;
	}
	return (int)syscall(SYS_bind, fd, address, size);
}
