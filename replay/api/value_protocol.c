#include "replay/api/value_protocol.h"

#include <errno.h>
#include <sys/socket.h>

bool value_send(int socket, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return false;
		done += MAX(sent, 0);
	}
	return true;
}

bool value_receive(int socket, void *buffer, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = recv(socket, (char *)buffer + done, size - done, 0);

		if (got == 0 || (got < 0 && errno != EINTR))
			return false;
		done += MAX(got, 0);
	}
	return true;
}
