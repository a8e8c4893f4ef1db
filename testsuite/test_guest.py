"""A recorded program behaves as it does untraced. Each program in programs/guest checks itself."""

import os
import platform
import re
import resource
import signal
from pathlib import Path

import pytest

from stress_driver import SOFT, STEP, address_of, record
from support import Source, gdb, need, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are x86-64")

# Bound at start, to keep the dynamic linker out of what is single-stepped.
FLAGS = ("-pthread", "-Wl,-z,now")

# These run the same instructions every time.
STEADY = ["churn", "handler_context", "nested_handlers", "blocked_traps", "wild_jumps",
          "remapped_code", "rewritten_code", "vectors", "far_operands", "uses_gs", "far_jump",
          "sandboxed", "odd_flags", "unreadable_code", "queued_signals", "odd_returns"]
UNSTEADY = ["interrupted_call", "children", "vdso", "restartable", "many_threads",
            "faulting_sequence", "ignored_signals"]


@pytest.fixture
def guest(build):
    return lambda name, *flags: build(f"guest/{name}", *FLAGS, *flags)


def assert_native(recording, program, *arguments):
    native = run(program, *arguments)
    assert (recording.status, recording.output) == (0, native.stdout), recording.notices
    assert not recording.gaps


@pytest.mark.parametrize("name", STEADY)
def test_soft_and_step_agree(guest, name):
    program = guest(name)
    translated, stepped = record(SOFT, program), record(STEP, program)
    assert_native(translated, program)
    assert_native(stepped, program)
    assert translated.addresses == stepped.addresses


@pytest.mark.parametrize("name", UNSTEADY)
@pytest.mark.parametrize("tracer", [SOFT, STEP], ids=lambda tracer: tracer.name)
def test_behaves_natively(guest, name, tracer):
    assert_native(record(tracer, guest(name)), guest(name))


@pytest.mark.parametrize("flags", [("-static",), ("-no-pie", "-fno-pie")], ids=" ".join)
@pytest.mark.parametrize("name", ["churn", "handler_context", "wild_jumps", "vectors",
                                  "odd_returns"])
def test_programs_at_low_addresses(guest, name, flags):
    assert_native(record(SOFT, guest(name, *flags), start=None), guest(name, *flags))


@pytest.mark.parametrize("name", ["churn", "handler_context", "rewritten_code"])
def test_equals_an_independent_stepper(guest, steptrace, tmp_path, name):
    program = guest(name)
    run(steptrace, "-f", f"{address_of(program, 'main'):x}", "-o", tmp_path / "truth", program)
    assert record(SOFT, program).addresses == (tmp_path / "truth").read_text().split()


def test_echo_from_its_first_instruction(steptrace, tmp_path):
    run(steptrace, "-o", tmp_path / "truth", "/bin/echo", "hello", env={"LC_ALL": "C"})
    recording = record(Source("soft", {"LC_ALL": "C"}), "/bin/echo", "hello", start=None)
    assert recording.output == "hello\n"
    assert recording.addresses == (tmp_path / "truth").read_text().split()


@pytest.mark.parametrize("name, words", [("uses_gs", "GS segment"), ("far_jump", "far jump")])
def test_says_what_it_cannot_translate(guest, name, words):
    notices = record(SOFT, guest(name)).notices
    assert words in notices and '"step"' in notices


def test_a_refused_filter_changes_nothing(guest):
    """It makes too many turns to be single-stepped."""
    recording = record(SOFT, guest("refused_filter"), 10_000_000, options=["-d"])
    assert (recording.status, recording.notices) == (0, "")


@pytest.mark.parametrize("tracer", [SOFT, STEP], ids=lambda tracer: tracer.name)
@pytest.mark.parametrize("arguments, fault", [((), signal.SIGSEGV), (("trap",), signal.SIGTRAP)])
def test_a_blocked_fault_kills(guest, tmp_path, tracer, arguments, fault):
    program = guest("blocked_fault")
    assert run(program, *arguments, cwd=tmp_path, check=False).returncode == -fault
    assert record(tracer, program, *arguments, cwd=tmp_path).status == 128 + fault


def test_a_core_dump_shows_each_thread_in_its_own_code(guest, tmp_path):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if not re.fullmatch(r"core[^/]*", pattern) or not resource.getrlimit(resource.RLIMIT_CORE)[1]:
        pytest.skip("core dumps do not go to the working directory")
    program = guest("dumps_core", "-static")
    recording = record(SOFT, program, options=["-d"], cwd=tmp_path)
    assert recording.status == 128 + signal.SIGABRT and not recording.gaps
    (core,) = tmp_path.glob("core*")
    stacks = gdb(program, f"core-file {core}", "thread apply all backtrace").stdout
    assert len(re.findall(r"^#\d.* work \(", stacks, re.MULTILINE)) == 2, stacks


def test_code_that_another_thread_changes(guest):
    recording = record(SOFT, guest("cross_modified"), options=["-d"])
    assert recording.status == 0, recording.notices


def test_a_program_that_is_not_dumpable(guest):
    unprivileged = [need("setpriv"), "--bounding-set", "-all"] if os.geteuid() == 0 else []
    program = guest("undumpable")
    assert_native(record(SOFT, program, wrapper=unprivileged), program)


def test_signals_land_anywhere(guest):
    program = guest("timer_storm", "-static")
    assert_native(record(SOFT, program, options=["-d"]), program)


def test_a_wrapping_ring_raises_no_signal(guest):
    recording = record(SOFT, guest("blocked_traps"), 3_000_000, options=["-d", "-b", 4096])
    assert recording.status == 0, recording.notices


@pytest.mark.parametrize("arguments", [(), ("from a thread",)])
def test_follows_exec(guest, arguments):
    program = guest("exec_self", "-static")
    recording = record(SOFT, program, *arguments)
    assert recording.status == 0 and not recording.gaps
    addresses = dict(recording.histories)[len(arguments) + 1]
    before, after = (addresses.index(f"{address_of(program, name):x}")
                     for name in ("before_exec", "after_exec"))
    assert before < after


def test_a_library_takes_the_place_of_another(guest):
    libraries = [guest("plugin", "-shared", "-fPIC", f"-DNAME=name{n}", f"-DVALUE={n}")
                 for n in (1, 2, 3)]
    program = guest("reloaded_library")
    assert_native(record(SOFT, program, *libraries), program, *libraries)


def test_gives_way_to_the_programs_own_mappings(guest):
    recording = record(SOFT, guest("claims_memory"))
    assert recording.status == 0 and not recording.gaps
    assert int(recording.output) >= 3


def test_a_full_code_cache_changes_nothing(guest):
    program = guest("churn")
    roomy, cramped = (record(SOFT, program, start=None, options=["-c", size])
                      for size in (1 << 28, 1 << 16))
    assert_native(cramped, program)
    assert cramped.addresses == roomy.addresses


def test_under_a_limit_on_address_space(guest):
    program = guest("churn", "-static")
    recording = record(SOFT, "/bin/sh", "-c", f"ulimit -v 40000; exec {program}", start=None)
    assert_native(recording, program)
    assert not recording.notices


def test_steps_where_the_limit_leaves_no_room(guest):
    program = guest("far_jump", "-static")
    recording = record(SOFT, "/bin/sh", "-c", f"ulimit -v 6000; exec {program}", start=None)
    assert recording.status == 0 and "cannot be translated: " in recording.notices
    assert f"{address_of(program, 'main'):x}" in recording.addresses


@pytest.mark.parametrize("total, at_once", [(200, 200), (1000, 1)])
def test_many_threads(guest, total, at_once):
    recording = record(SOFT, guest("many_threads"), total, at_once, options=["-d"])
    assert recording.status == 0 and not recording.gaps
    assert len(recording.histories) == total + 1


def test_exit_while_other_threads_are_busy(guest):
    recording = record(SOFT, guest("busy_threads"), options=["-d"])
    assert (recording.status, recording.output) == (0, "busy\ndone 1.5\n")
