"""What the histories of the programs in programs/guest show, at the prompt."""

import platform
import re

import pytest

from support import debug

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are x86-64")

FLAGS = ("-pthread", "-Wl,-z,now")
EVERYTHING = ["set record instruction-history-size unlimited",
              "set record function-call-history-size unlimited"]


def recorded(program, *commands, args=()):
    return debug(program, *EVERYTHING, "handle all nostop noprint pass", "start",
                 "record btrace soft", "continue", *commands, args=args).stdout


def indents(listing, function):
    return [len(spaces) for spaces in re.findall(rf"^\d+\t( *){function}\b", listing, re.M)]


def test_a_handler_nests_under_what_it_interrupted(build):
    listing = recorded(build("guest/handler_context", *FLAGS), "info record",
                       "record function-call-history /c 1")
    assert "(0 gaps)" in listing and "SIGSEGV" in listing
    assert len(set(indents(listing, "main"))) == 1
    assert indents(listing, "on_fault")[0] > indents(listing, "main")[0]


def test_levels_come_back_after_a_jump_out_of_handlers(build):
    listing = recorded(build("guest/nested_handlers", *FLAGS), "record function-call-history /c 1")
    assert len(set(indents(listing, "main"))) == 1
    assert indents(listing, "inner")[0] > indents(listing, "outer")[0]


@pytest.mark.parametrize("name, values", [("remapped_code", "123455"),
                                          ("rewritten_code", "1111222233334444")])
def test_old_history_shows_the_old_code(build, name, values):
    listing = recorded(build(f"guest/{name}", *FLAGS), "record instruction-history 1")
    assert "".join(re.findall(r"0x[0-9a-f]+:\tmovl +\$([1-5]), %eax", listing)) == values


def test_each_library_keeps_its_own_names(build):
    libraries = [build("guest/plugin", "-shared", "-fPIC", f"-DNAME=name{n}", f"-DVALUE={n}")
                 for n in (1, 2)]
    listing = recorded(build("guest/reloaded_library", *FLAGS), "record function-call-history 1",
                       args=libraries)
    assert re.findall(r"\t(name\d)$", listing, re.M) == ["name1", "name2"]


def test_generated_code_is_named_by_its_perf_map(build):
    commands = ["start", "record btrace soft", "break finish", "continue",
                "record function-call-history 1", "continue"]
    listing = debug(build("guest/named_code", *FLAGS), *EVERYTHING, *commands).stdout
    assert re.findall(r"\t(generated \w+)$", listing, re.M) == ["generated one", "generated two"]


def test_an_ended_threads_history_stays(build):
    listing = recorded(build("guest/many_threads", *FLAGS), "info threads",
                       "thread apply all record find work")
    assert len(re.findall(r"work ran (?:1 time|once)", listing)) == 2


def test_recording_can_start_at_a_wild_address(build):
    """The fourth fault of this program is at an address of the kernel's."""
    output = debug(build("guest/wild_jumps", *FLAGS), "run", *["continue"] * 3,
                   "info registers rip", "record btrace soft", "continue", "continue").stdout
    assert "0xfffffffffffff000" in output and "exited normally" in output
