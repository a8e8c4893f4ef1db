/* side_effects DELETED WRITTEN SOCKET PID: does four things that a replay must not do again. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sockaddr_un address = { AF_UNIX };

	strncpy(address.sun_path, argv[3], sizeof(address.sun_path) - 1);
	return unlink(argv[1]) || write(open(argv[2], O_WRONLY | O_APPEND), "once", 4) != 4 ||
	       write(STDOUT_FILENO, "written\n", 8) != 8 ||
	       connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof(address)) ||
	       kill(atoi(argv[4]), SIGUSR1);
}
