/* Demangled names of every shape, shortened. */
#include "replay/image/readable/short_name.h"
#include "tests/unit.h"

struct shortening {
	const char *name;
	const char *expected;
};

static const struct shortening cpp_names[] = {
	{ "main()", "main" },
	{ "Shelf::add(std::basic_string<char, std::char_traits<char> > const&, int)",
	  "Shelf::add" },
	{ "std::vector<int, std::allocator<int> >::size() const &", "std::vector::size" },
	{ "std::__cxx11::basic_string<char>::~basic_string()@plt",
	  "std::basic_string::~basic_string@plt" },
	{ "unsigned long const& std::max<unsigned long>(unsigned long const&) [clone .isra.0]",
	  "std::max" },
	{ "decltype (({parm#1}.size)()) count<Bag>(Bag&)", "count" },
	{ "pick<(1)>(2)>::get()", "pick::get" },
	{ "(anonymous namespace)::Parser::name[abi:cxx11]() const", "Parser::name" },
	{ "Set<int>::operator<(Set<int> const&) const", "Set::operator<" },
	{ "std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<" },
	{ "std::operator==<char>(char)", "std::operator==" },
	{ "Pointer<Node>::operator->() const", "Pointer::operator->" },
	{ "Table::operator[](int)", "Table::operator[]" },
	{ "Table::operator()<int>(int)", "Table::operator()" },
	{ "Table::operator unsigned long() const", "Table::operator unsigned long" },
	{ "operator delete[](void*)", "operator delete[]" },
	{ "my_operator<int>(int)", "my_operator" },
	{ "non-virtual thunk to Both::draw(int)", "non-virtual thunk to Both::draw" },
	{ "Shelf::order(int)::{lambda(int, int)#1}::operator()(int, int) const",
	  "Shelf::order::{lambda at shop.cc:11}" },
	{ "main::{lambda()#2}::operator()() const::{lambda(auto:1)#1}::operator()<int>(int) const",
	  "main::{lambda#2}::{lambda at shop.cc:11}" },
	{ "main::{lambda(int)#1}::_FUN(int)", "main::{lambda#1}::_FUN" },
	{ "main::$_12::operator()(int) const", "main::{lambda at shop.cc:11}" },
	{ "std::sort<main::{lambda(int)#1}>(main::{lambda(int)#1})", "std::sort" },
	{ 0 },
};

static const struct shortening rust_names[] = {
	{ "words::Tally<T>::add::h0123456789abcdef", "words::Tally::add" },
	{ "<words::Price as core::fmt::Display>::fmt", "words::Price::fmt" },
	{ "<&T as core::fmt::Debug>::fmt", "core::fmt::Debug::fmt" },
	{ "<core::fmt::Formatter>::pad", "core::fmt::Formatter::pad" },
	{ "<[u8]>::to_vec", "[u8]::to_vec" },
	{ "core[c1f1a4ba060b9bfa]::mem::swap::<fn(u8) -> u8>", "core::mem::swap" },
	{ "core::slice::<impl [T]>::sort_by", "core::slice::sort_by" },
	{ "words::main::{{closure}}", "words::main::{closure at shop.cc:11}" },
	{ "words::main::{closure#1}::{closure#0}",
	  "words::main::{closure#1}::{closure at shop.cc:11}" },
	{ 0 },
};

static const struct shortening other_names[] = {
	{ "parse.part.0", "parse.part.0" },
	{ "puts@plt", "puts@plt" },
	{ "main.(*Queue[go.shape.struct { a []int }]).Push", "main.(*Queue).Push" },
	{ "slices.SortFunc[go.shape.[]int,go.shape.int]", "slices.SortFunc" },
	{ "<>", "<>" },
	{ 0 },
};

/* Names come from files, so each is also tried with its end cut off. */
static void check(const struct shortening *cases)
{
	for (; cases->name; cases++) {
		AUTO_FREE char *whole = name_shorten(cases->name, "src/shop.cc", 11);

		assert_string_equal(whole, cases->expected);
		for (size_t length = 0; cases->name[length]; length++) {
			AUTO_FREE char *cut = strndup(cases->name, length);
			AUTO_FREE char *shortened = name_shorten(cut, NULL, 0);

			assert_in_range(strlen(shortened), length > 0, length);
		}
	}
}

static void cpp_names_lose_types(void **state)
{
	check(cpp_names);
}

static void rust_names_lose_types_and_hashes(void **state)
{
	check(rust_names);
}

static void c_and_go_names_keep_their_shape(void **state)
{
	check(other_names);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cpp_names_lose_types),
		cmocka_unit_test(rust_names_lose_types_and_hashes),
		cmocka_unit_test(c_and_go_names_keep_their_shape),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
