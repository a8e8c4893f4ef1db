/* Calls on sockets, both of whose ends are the test's. */
#include <linux/filter.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/syscall/rig.h"

enum {
	ROOMY = 512,
	SOCKET_OPTION_LIMIT = 90,
	PROTOCOL_OPTION_LIMIT = 64,
};

static const char text[] = "a message of some length";

static struct sockaddr_un name_of(const char *path)
{
	struct sockaddr_un name = { AF_UNIX };

	memcpy(name.sun_path, path, strlen(path));
	return name;
}

static int bound_socket(int type, const char *path)
{
	struct sockaddr_un name = name_of(path);
	int fd = socket(AF_UNIX, type, 0);

	assert_int_equal(bind(fd, (struct sockaddr *)&name, sizeof(name)), 0);
	return fd;
}

static int connected_socket(int type, const char *own_path, const char *peer_path)
{
	struct sockaddr_un name = name_of(peer_path);
	int fd = bound_socket(type, own_path);

	SAME(SUCCEEDS, connect, fd, &name, sizeof(name));
	return fd;
}

static void send_text(int fd)
{
	SAME(SUCCEEDS, sendto, fd, text, sizeof(text));
}

static void send_descriptor(int fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fd))];
	} control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ (char *)text, sizeof(text) },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	SAME(SUCCEEDS, sendmsg, fd, &message);
}

static socklen_t *length(socklen_t value)
{
	return WATCHED(socklen_t, value);
}

/* Its padding and its flags keep their poison. */
static void fill_header(struct msghdr *header, size_t name_size, size_t size, size_t control_size)
{
	struct iovec iovecs[] = { { rig_buffer(5), 5 }, { rig_buffer(size), size } };

	header->msg_name = name_size ? rig_buffer(ROOMY) : NULL;
	header->msg_namelen = name_size;
	header->msg_iov = rig_copy(iovecs, sizeof(iovecs));
	header->msg_iovlen = ARRAY_SIZE(iovecs);
	header->msg_control = control_size ? rig_buffer(ROOMY) : NULL;
	header->msg_controllen = control_size;
}

static struct msghdr *header_for(size_t name_size, size_t size, size_t control_size)
{
	struct msghdr *header = rig_buffer(sizeof(*header));

	fill_header(header, name_size, size, control_size);
	return header;
}

static struct mmsghdr *headers_for(size_t count, size_t name_size, size_t control_size)
{
	struct mmsghdr *headers = rig_buffer(count * sizeof(*headers));

	for (size_t i = 0; i < count; i++)
		fill_header(&headers[i].msg_hdr, name_size, 10 * (i + 1), control_size);
	return headers;
}

static void accepting(void)
{
	int server = bound_socket(SOCK_STREAM, "server");

	SAME(SUCCEEDS, listen, server, 8);
	rig_interrupt_next();
	SAME(-EINTR, accept, server, rig_buffer(ROOMY), length(ROOMY));
	int client = connected_socket(SOCK_STREAM, "first", "server");

	connected_socket(SOCK_STREAM, "second", "server");
	connected_socket(SOCK_STREAM, "third", "server");
	SAME(SUCCEEDS, accept, server, rig_buffer(ROOMY), length(ROOMY));
	SAME(SUCCEEDS, accept4, server, rig_buffer(ROOMY), length(4), SOCK_CLOEXEC);
	SAME(SUCCEEDS, accept, server, NULL, rig_before_bad_page(0));
	rig_assert_handling(HANDLING_BLOCKING, HANDLING_BLOCKING);
	SAME(SUCCEEDS, getsockname, client, rig_buffer(ROOMY), length(ROOMY));
	SAME(SUCCEEDS, getsockname, client, NULL, length(0));
	SAME(SUCCEEDS, getpeername, client, rig_buffer(ROOMY), length(3));
	SAME(-EINVAL, getpeername, client, rig_buffer(ROOMY), length(-1));
	SAME(SUCCEEDS, socketpair, AF_UNIX, SOCK_STREAM, 0, rig_buffer(ROOMY));
	SAME(-EPROTONOSUPPORT, socketpair, AF_UNIX, SOCK_STREAM, IPPROTO_TCP, rig_buffer(ROOMY));
}

static void receiving(void)
{
	int fd = bound_socket(SOCK_DGRAM, "receiver");
	int sender = connected_socket(SOCK_DGRAM, "sender", "receiver");

	SAME(-EAGAIN, recvfrom, fd, rig_buffer(99), 99, MSG_DONTWAIT, rig_buffer(99), length(99));
	rig_assert_noted(0);
	rig_interrupt_next();
	SAME(-EINTR, recvmsg, fd, header_for(ROOMY, 100, ROOMY));
	send_text(sender);
	SAME(SUCCEEDS, recvfrom, fd, rig_buffer(99), 99, MSG_PEEK);
	rig_assert_noted(sizeof(text));
	SAME(SUCCEEDS, recvfrom, fd, rig_buffer(99), 99, MSG_PEEK, rig_buffer(99), length(99));
	SAME(SUCCEEDS, recvfrom, fd, rig_buffer(99), 9, MSG_PEEK, rig_buffer(99), length(3));
	SAME(SUCCEEDS, recvfrom, fd, rig_before_bad_page(9), 9, MSG_PEEK | MSG_TRUNC);
	SAME(SUCCEEDS, recvfrom, fd, NULL, 0, MSG_PEEK | MSG_TRUNC);
	SAME(-EFAULT, recvfrom, fd, rig_before_bad_page(16), 99, MSG_PEEK);
	SAME(-EFAULT, recvfrom, fd, rig_buffer(99), 99, MSG_PEEK, rig_before_bad_page(0),
	     length(9));
	VARYING(-EINVAL, recvfrom, fd, rig_buffer(99), 99, MSG_PEEK, rig_buffer(99), length(-1));
	SAME(SUCCEEDS, recvmsg, fd, header_for(0, 100, 0), MSG_PEEK);
	SAME(SUCCEEDS, recvmsg, fd, header_for(ROOMY, 100, ROOMY), MSG_PEEK);
	SAME(SUCCEEDS, recvmsg, fd, header_for(4, 3, 0), MSG_PEEK | MSG_TRUNC);
	SAME(-EFAULT, recvmsg, fd, NULL, MSG_PEEK);
	struct msghdr *bad = header_for(ROOMY, 100, 0);

	bad->msg_iov[1].iov_base = rig_before_bad_page(8);
	SAME(-EFAULT, recvmsg, fd, bad);
}

static void receiving_control_messages(void)
{
	int fd = bound_socket(SOCK_DGRAM, "receiver");
	int sender = connected_socket(SOCK_DGRAM, "sender", "receiver");

	SAME(SUCCEEDS, setsockopt, fd, SOL_SOCKET, SO_PASSCRED, WATCHED(int, 1), sizeof(int));
	for (size_t size = 0; size <= 64; size += 4) {
		send_descriptor(sender);
		SAME(SUCCEEDS, recvmsg, fd, header_for(ROOMY, 100, size));
	}
}

static void several_messages(void)
{
	int fd = bound_socket(SOCK_DGRAM, "receiver");
	int sender = connected_socket(SOCK_DGRAM, "sender", "receiver");

	SAME(SUCCEEDS, sendmmsg, sender, headers_for(3, 0, 0), 3);
	send_descriptor(sender);
	SAME(SUCCEEDS, recvmmsg, fd, headers_for(1, 0, 0), 1);
	SAME(SUCCEEDS, recvmmsg, fd, headers_for(5, ROOMY, ROOMY), 5, MSG_WAITFORONE);
	SAME(-EAGAIN, recvmmsg, fd, headers_for(2, ROOMY, ROOMY), 2, MSG_DONTWAIT);
	send_text(sender);
	VARYING(SUCCEEDS, recvmmsg, fd, headers_for(1, 4, 0), 1, 0, WATCHED(struct timespec, 9));

	/* The result does not tell of the second message, which is partly stored. */
	struct mmsghdr *bad = headers_for(2, 0, 0);

	send_text(sender);
	send_text(sender);
	bad[1].msg_hdr.msg_iov[1].iov_base = rig_before_bad_page(0);
	assert_int_equal(SAME(SUCCEEDS, recvmmsg, fd, bad, 2), 1);
}

/* Returns one end of a connection that has the text waiting, or -1 without a loopback device. */
static int tcp_connection(void)
{
	struct sockaddr_in name = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	struct sockaddr *address = (struct sockaddr *)&name;
	socklen_t size = sizeof(name);
	int server = socket(AF_INET, SOCK_STREAM, 0);
	int client = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(server, address, size) != 0 || listen(server, 1) != 0 ||
	    getsockname(server, address, &size) != 0 || connect(client, address, size) != 0)
		return -1;
	send_text(client);
	return accept(server, NULL, NULL);
}

static void discarding(void)
{
	int fd = tcp_connection();

	if (fd < 0)
		return;
	SAME(SUCCEEDS, recvfrom, fd, rig_buffer(4), 4, MSG_TRUNC);
	SAME(SUCCEEDS, recvfrom, fd, rig_before_bad_page(0), 4, MSG_TRUNC);
	SAME(SUCCEEDS, recvmsg, fd, header_for(ROOMY, 1, 0), MSG_TRUNC);
	SAME(SUCCEEDS, recvmmsg, fd, headers_for(1, 0, 0), 1, MSG_TRUNC);
}

static void ask_all_options(int fd, int level, int end)
{
	uint8_t *value = rig_buffer(ROOMY);
	socklen_t *size = length(0);
	uint8_t poison = *value;

	for (int option = 0; option < end; option++) {
		if (level == IPPROTO_TCP && option == TCP_ZEROCOPY_RECEIVE)
			continue;
		if (level != SOL_SOCKET && (option == IP_MSFILTER || option == MCAST_MSFILTER))
			continue;
		for (socklen_t limit = 2; limit < ROOMY; limit *= 10) {
			memset(value, poison, ROOMY);
			*size = limit;
			VARYING(EITHER, getsockopt, fd, level, option, value, size);
		}
	}
}

static void socket_options(void)
{
	struct sock_filter accept_all[] = { BPF_STMT(BPF_LD | BPF_IMM, 1),
					    BPF_STMT(BPF_RET | BPF_K, UINT32_MAX) };
	struct sock_fprog program = { ARRAY_SIZE(accept_all), accept_all };
	int fd = bound_socket(SOCK_DGRAM, "socket");
	int tcp = socket(AF_INET, SOCK_STREAM, 0);

	SAME(EITHER, setsockopt, fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
	ask_all_options(fd, SOL_SOCKET, SOCKET_OPTION_LIMIT);
	ask_all_options(tcp, IPPROTO_TCP, PROTOCOL_OPTION_LIMIT);
	ask_all_options(tcp, IPPROTO_IP, PROTOCOL_OPTION_LIMIT);
}

static void socket_controls(void)
{
	static const unsigned interface_requests[] = { SIOCGIFADDR,  SIOCGIFBRDADDR, SIOCGIFDSTADDR,
						       SIOCGIFFLAGS, SIOCGIFHWADDR,  SIOCGIFINDEX,
						       SIOCGIFMAP,   SIOCGIFMETRIC,  SIOCGIFNETMASK,
						       SIOCGIFMTU,   SIOCGIFTXQLEN };
	static const unsigned requests[] = { SIOCINQ,    SIOCOUTQ,  SIOCOUTQNSD,
					     SIOCATMARK, SIOCGPGRP, FIOGETOWN };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		SAME(SUCCEEDS, ioctl, fd, requests[i], rig_buffer(ROOMY));
	for (size_t i = 0; i < ARRAY_SIZE(interface_requests); i++)
		SAME(EITHER, ioctl, fd, interface_requests[i], memcpy(rig_buffer(ROOMY), "lo", 3));
	SAME(SUCCEEDS, ioctl, fd, SIOCGIFCONF, WATCHED(struct ifconf, 0));
	SAME(SUCCEEDS, ioctl, fd, SIOCGIFCONF,
	     WATCHED(struct ifconf, ROOMY, { rig_buffer(ROOMY) }));
}

int run_socket_scenarios(void)
{
	const struct CMUnitTest tests[] = {
		SCENARIO(accepting),
		SCENARIO(receiving),
		SCENARIO(receiving_control_messages),
		SCENARIO(several_messages),
		SCENARIO(discarding),
		SCENARIO(socket_options),
		SCENARIO(socket_controls),
	};

	return cmocka_run_group_tests_name("sockets", tests, NULL, NULL);
}
