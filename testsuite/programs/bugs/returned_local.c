/* A pointer to a local variable outlives its function, and another call uses that stack. */
char **volatile kept;

__attribute__((noinline)) void keep(void)
{
	char *volatile names[8] = { [3] = "x" };

	kept = (char **)&names[3];
}

__attribute__((noinline)) void scribble(void)
{
	volatile long words[8];

	for (volatile long i = 0; i < 8; i++)
		words[i] = 5;
}

int main(void)
{
	keep();
	scribble();
	return **kept; /* cause */
}
