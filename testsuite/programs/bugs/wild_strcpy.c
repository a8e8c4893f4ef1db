/* A long name runs over the pointer that follows it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct account {
	char owner[16];
	double *balance;
	char spare[32];
};

const char *owners[] = { "Ada", "Bartholomew Featherstonehaugh" };

__attribute__((noinline)) void rename_account(struct account *account, const char *owner)
{
	strcpy(account->owner, owner); /* cause */
}

int main(void)
{
	struct account *account = malloc(sizeof(*account));
	double balance = 10;

	account->balance = &balance;
	for (int i = 0; i < 2; i++) {
		rename_account(account, owners[i]);
		printf("%.2f\n", *account->balance);
	}
	return 0;
}
