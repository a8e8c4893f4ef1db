// A handler deals with an exception of its own, and then passes on the one that it had caught.
__attribute__((noinline)) void flush()
{
	throw 1;
}

__attribute__((noinline)) void save()
{
	throw 2.5; // cause
}

__attribute__((noinline)) void save_or_clean_up()
{
	try {
		save();
	} catch (double) {
		try {
			flush();
		} catch (int) {
		}
		throw;
	}
}

int main()
{
	try {
		save_or_clean_up();
	} catch (...) {
		throw;
	}
}
