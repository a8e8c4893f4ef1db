/* C++ names: scopes, overloads, templates, operators and local functions. */
#define KEEP __attribute__((noinline))

volatile int total;

namespace shapes
{
struct box {
	int side;

	KEEP explicit box(int length) : side(length)
	{
	}

	KEEP ~box()
	{
		total = side;
	}

	KEEP int area() const
	{
		return side * side;
	}

	KEEP bool operator<(const box &other) const
	{
		return side < other.side;
	}
};

KEEP int area(int side)
{
	return side * side;
}

KEEP int area(int width, int height)
{
	return width * height;
}
} // namespace shapes

template <typename T> KEEP T larger(T a, T b)
{
	return a < b ? b : a;
}

namespace
{
KEEP int hidden(const char *text)
{
	return *text;
}
} // namespace

KEEP static int local(long value)
{
	return value + total;
}

extern "C" KEEP int plain(const shapes::box *box, unsigned long &count)
{
	return box->side + count;
}

int main(int argc, char **argv)
{
	shapes::box small(argc), large(argc + 1);
	unsigned long count = argc;

	total = small.area() + shapes::area(argc) + shapes::area(argc, 2) + (small < large);
	total = larger(argc, 2) + larger<long>(argc, 3) + hidden(argv[0]) + local(argc);
	return plain(&small, count) == 0;
}
