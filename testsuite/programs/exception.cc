// Leaves two calls at once.
namespace parser
{
void inner(int code)
{
	throw code;
}
} // namespace parser

extern "C" void outer()
{
	parser::inner(1);
}

extern "C" void after()
{
}

int main()
{
	try {
		outer();
	} catch (int) {
		after();
	}
	return 0;
}
