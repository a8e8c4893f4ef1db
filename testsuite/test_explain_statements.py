"""The numbers and places in the sentences of `backtrail explain` are the program's real ones."""

import pytest

from full_recordings import needs_values
from support import need, run
from test_explain import build_bug, explain, record  # noqa: F401

pytestmark = needs_values


@pytest.mark.parametrize("name, said", [
    ("divide_less_one.c", "The divisor, 0, was computed from 1, which was loaded at "
     "divide_less_one.c:11, from the global samples."),
    ("double_free_reused.c", "freed at double_free_reused.c:8, and again at "
     "double_free_reused.c:12."),
    ("length_negative.c", "the length was set at length_negative.c:10."),
    ("returned_local.c", "or whose function had returned, at returned_local.c:23."),
    ("divide_initial.c", "loaded at divide_initial.c:9 still had its initial value."),
    ("uncaught_rethrown.cc", "Uncaught exception, thrown at uncaught_rethrown.cc:9."),
])
def test_statement(build_bug, record, name, said):  # noqa: F811
    report = explain(record(build_bug(name), "--full")[0])
    assert said in " ".join([report["summary"], *(step["what"] for step in report["steps"])])


def test_a_fault_part_way_through_a_rep_instruction(record, tmp_path):  # noqa: F811
    source = tmp_path / "fill.c"
    source.write_text("""char small[8];
        int main(void) { char *to = small; long count = 1L << 30;
                         asm volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(0)); }""")
    run(need("gcc"), "-g", "-o", tmp_path / "fill", source)
    steps = explain(record(tmp_path / "fill", "--full")[0])["steps"]
    assert "an interrupted rep instruction has changed it" in steps[-1]["what"]
