/* The divisor is not the number that was stored. */
int samples = 8;

__attribute__((noinline)) void keep_one(void)
{
	samples = 1; /* cause */
}

__attribute__((noinline)) int variance(int squares)
{
	return squares / (samples - 1);
}

int main(int argc, char **argv)
{
	keep_one();
	return variance(argc + 40);
}
