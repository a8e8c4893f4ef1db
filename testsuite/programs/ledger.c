/* Reads and writes variables in plain code, which GDB's own `record full` can follow. */
struct account {
	int balance;
	long entries[4];
};

struct account account;
int total;
int rate = 3;

static int interest(int amount)
{
	return amount * rate;
}

static int compound(int amount, int years)
{
	if (years == 0)
		return amount;
	return compound(amount + interest(amount), years - 1);
}

static void book(struct account *to, int index, int amount)
{
	to->entries[index] = amount;
	to->balance += amount;
	total = total;
	total += amount;
}

const char *describe(int amount)
{
	total = -1;
	return amount > 0 ? "credit" : "debit";
}

int length(const char *text)
{
	int count = 0;

	while (text[count])
		count++;
	return count;
}

void done(void)
{
}

int main(void)
{
	for (int i = 0; i < 4; i++) {
		int amount = compound(i + 1, 2);

		book(&account, i, amount);
	}
	done();
	return 0;
}
