/* A System V segment. */
#include "common.h"

#include <sys/shm.h>

int main(void)
{
	int id = shmget(IPC_PRIVATE, PAGE, 0600);
	char *page = shmat(id, NULL, 0);
	char *again = shmat(id, NULL, SHM_RDONLY);

	shmctl(id, IPC_RMID, NULL);
	watch_writer(page, again);
	shmdt(page);
	shmdt(again);
}
