/* A record with a pointer in it is read back from a pipe. */
#include <stdio.h>
#include <unistd.h>

struct record {
	long id;
	const int *value;
};

int main(void)
{
	static const long saved[] = { 7, 0x12345678 };
	struct record record;
	int ends[2];

	if (pipe(ends) || write(ends[1], saved, sizeof(saved)) < 0)
		return 1;
	if (read(ends[0], &record, sizeof(record)) < 0) /* cause */
		return 1;
	printf("%ld\n", record.id);
	printf("%d\n", *record.value);
	return 0;
}
