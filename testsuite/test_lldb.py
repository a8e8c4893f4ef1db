"""LLDB as the server's client, by itself and through `backtrail lldb`."""

import re
import subprocess

import pytest

from full_recordings import needs_values, record_full
from remote import in_our_lldb, lldb_answers, lldb_options, need_lldb, server
from support import TOP, backtrail, run

pytestmark = needs_values
EXAMPLES = TOP / "doc" / "examples"
FORWARD = "process continue -F"
BACKWARD = "process continue -R"


@pytest.fixture(scope="module")
def jobs(compile_once):
    return compile_once("gcc", EXAMPLES / "jobs.c", ("-g", "-pthread"))


@pytest.fixture(scope="module")
def shop(compile_once):
    return compile_once("gcc", EXAMPLES / "shop.c", ("-g",))


def stop(answer):
    """Why and in which function the last stop was."""
    return re.findall(r"stop reason = (.*)\n +frame #0: \w+ \S+`(\w+)", answer)[-1]


def test_a_crash_is_traced_to_the_store_in_another_thread(jobs, tmp_path):
    need_lldb()
    with server("--once", "--trace", record_full(jobs, tmp_path), ":0") as serving:
        commands = ["image list", "bt", "watchpoint set expression -- &job->total", BACKWARD,
                    "p job->size", "watchpoint delete 1", "b add_up", BACKWARD, BACKWARD, FORWARD]
        result = run(need_lldb(), "-o", f"gdb-remote 127.0.0.1:{serving.port}",
                     *lldb_options(commands, tmp_path), stderr=subprocess.STDOUT)
    images, frames, _, store, size, _, _, *moves = lldb_answers(result.stdout, commands)
    assert str(jobs) in images and "libc.so.6" in images
    assert "signal SIGSEGV" in frames and "main at jobs.c:35" in frames
    assert stop(store) == ("watchpoint 1", "work") and "jobs.c:18" in store
    assert size == "(int) 0\n"
    assert stop(moves[-2]) == ("history boundary", "_start")
    assert stop(moves[-1]) == ("breakpoint 1.1", "add_up")


def test_a_live_process_goes_back_from_its_crash_and_then_dies_of_it(shop, tmp_path):
    crash, call, _, store, _, _, end, death = in_our_lldb(
        [shop, "+3", "-4"], tmp_path, "continue", "p (int)abs(-7)", "watchpoint set variable sold",
        "reverse-continue", "watchpoint delete 1", "register read rip", FORWARD, "continue")
    assert stop(crash)[0] == "signal SIGABRT"
    assert call == "(int) 7\n"
    assert stop(store) == ("watchpoint 1", "sell") and "old value: 3\nnew value: 0" in store
    assert stop(end)[0] == "history boundary"
    assert "exited with status = 6" in death


def test_a_history_without_values_is_searched_thread_by_thread(jobs, tmp_path):
    trace = tmp_path / "jobs.trail"
    backtrail("record", "--all", "-o", trace, "--", jobs, check=False)
    images, _, first, callers, register, second, start, again = in_our_lldb(
        [trace], tmp_path, "image list", "b work", BACKWARD, "monitor backtrace",
        "register read rax", BACKWARD, BACKWARD, FORWARD)
    assert "libc.so.6" in images
    assert [stop(each) for each in (first, second, again)] == [("breakpoint 1.1", "work")] * 3
    assert {re.search(r"\* thread #(\d)", each)[1] for each in (first, second)} == {"2", "3"}
    assert re.match(r"#0  work .*\n#1 .* start_thread", callers)
    assert "unavailable" in register
    assert stop(start)[0] == "history boundary"


def test_a_live_history_without_values_is_replayed_before_the_process_runs_on(shop, tmp_path):
    *_, back, _, end, crash = in_our_lldb(
        [shop, "+3", "-4"], tmp_path, "monitor record stop", "monitor record btrace",
        "tbreak close_shop", "continue", "b sell", BACKWARD, "breakpoint disable", FORWARD,
        "continue")
    assert stop(back) == ("breakpoint 3.1", "sell") and "count=<unavailable>" in back
    assert stop(end) == ("history boundary", "close_shop")
    assert stop(crash)[0] == "signal SIGABRT"


def test_a_breakpoint_in_a_library_that_was_unloaded(build, tmp_path):
    trace = record_full(build("plugin_then_exec"), tmp_path)
    _, back = in_our_lldb([trace], tmp_path, "b zlibVersion", BACKWARD)
    assert stop(back) == ("breakpoint 1.1", "zlibVersion")


def test_breakpoints_outlast_an_exec(build, tmp_path):
    _, replaced, hit = in_our_lldb([build("plugin_then_exec"), "again"], tmp_path, "b done",
                                   "continue", "continue")
    assert "stop reason = exec" in replaced and stop(hit)[1] == "done"


def test_no_thread_passes_a_breakpoint_unseen(jobs, tmp_path):
    _, *hits, crash = in_our_lldb([jobs], tmp_path, "b work", *["continue"] * 3)
    assert [stop(hit) for hit in hits] == [("breakpoint 2.1", "work")] * 2
    assert stop(crash) == ("signal SIGSEGV", "add_up")


def test_the_status_line_is_off(jobs, tmp_path):
    """At a terminal, LLDB can deadlock in drawing it."""
    trace = record_full(jobs, tmp_path)
    [setting] = in_our_lldb([trace], tmp_path, "settings show show-statusline")
    assert setting.endswith("= false\n")


def test_a_replay_does_not_stop_for_the_end_of_a_child(tmp_path):
    trace = record_full("/bin/sh", tmp_path, "-c", "/bin/true; exit")
    _, end = in_our_lldb([trace], tmp_path, BACKWARD, FORWARD)
    assert "SIGCHLD" in end and "stop reason = history boundary" in end


@pytest.mark.parametrize("arguments, env, message", [
    ([], {}, "give a program or a trace"),
    (["-b"], {}, "give a program or a trace"),
    (["true"], {"LLDB": "/missing/lldb"}, "$LLDB: /missing/lldb"),
])
def test_mistakes_are_named(arguments, env, message):
    result = backtrail("lldb", *arguments, env=env, check=False)
    assert result.returncode and message in result.stderr
