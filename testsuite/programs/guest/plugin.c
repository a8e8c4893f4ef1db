/* Built as several libraries of one size, which take each other's place. */
int NAME(void)
{
	return VALUE;
}

int answer(void)
{
	return NAME();
}
