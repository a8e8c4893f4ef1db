// A reference into a vector is kept while the vector grows.
#include <cstdio>
#include <vector>

struct Shape {
	const int *sides;
	long area;
};

const int three = 3, four = 4;

__attribute__((noinline)) void add_squares(std::vector<Shape> &shapes)
{
	shapes.push_back({ &four, 16 }); // cause
}

int main()
{
	std::vector<Shape> shapes;

	shapes.push_back({ &three, 6 }); // allocation
	const Shape &first = shapes.front();

	add_squares(shapes);
	std::printf("%d sides\n", *first.sides);
}
