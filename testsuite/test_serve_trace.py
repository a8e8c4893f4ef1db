"""Stock GDB steps through saved traces."""

import shutil

import pytest

from remote import HISTORY_EDGE, Client, in_gdb, server, through_pipe
from support import backtrail, debug, shared
from transcript import frames, instructions, recorded


def shown(trace, *commands, options=(), setup=(), **more):
    return in_gdb([through_pipe(*options, "--trace", trace, "-"), *setup], commands, **more)


def addresses(text):
    return [address for number, address in instructions(text)]


def exported(trace, *options):
    text = backtrail("export", "--format", "addresses", *options, trace).stdout
    return [int(line, 16) for line in text.split()]


def save(program, trace, *commands, args=()):
    debug(program, "start", "record btrace", *commands, f"record save {trace}", args=args)
    return trace


@pytest.mark.parametrize("sysroot", ["", "target:"])
@pytest.mark.xml
def test_a_crash(build, tmp_path, sysroot):
    trace = save(build("crash"), tmp_path / "crash.trail", "continue", args=["abort"])
    rows, libraries, data, vector, stack_pointer, _, hit, stack, back, _, end, again = shown(
        trace, "record instruction-history 1,100000", "info sharedlibrary", "print nowhere",
        "print $xmm0.uint128", "print $sp", "break victim", "reverse-continue", "bt",
        "reverse-finish", "delete", "continue", "continue", sysroot=sysroot)

    assert addresses(rows) == exported(trace)
    assert "libc.so" in libraries
    assert "Cannot access memory" in data and "= 0x" not in vector and "0x" in stack_pointer
    assert "Breakpoint 1, victim (how=<unavailable>)" in hit and "victim(how);" in back
    assert [frame.split()[0] for frame in frames(stack)] == ["victim", "caller", "main"]
    assert HISTORY_EDGE.search(end) and HISTORY_EDGE.search(again)


@pytest.mark.xml
def test_windows(build, tmp_path):
    trace = save(build("ticks"), tmp_path / "long.trail", "break done", "continue", args=[20000])
    truth = exported(trace)
    everything = "record instruction-history 1,100000"
    newest, said, _, rows, pc, _, _, again, *mistakes = shown(
        trace, "info record", "monitor window 1001,1200", "maintenance flush register-cache",
        everything, "print/x $pc", "monitor window off", "maintenance flush register-cache",
        "info record", "monitor window 9,3", "monitor window 0,5", "monitor window 7")

    assert recorded(newest) == recorded(again) < len(truth) / 4
    assert f"1001 to 1200 of {len(truth)}" in said
    assert addresses(rows) == truth[1000:1200] and f"= {truth[1200]:#x}" in pc
    assert [text.split()[0] for text in mistakes] == ["Bad", "Range", "Usage:"]


@pytest.mark.xml
def test_threads_that_have_ended(build, tmp_path):
    trace = save(build("two_workers"), tmp_path / "threads.trail", "continue")
    listing, _, rows, _, hit = shown(trace, "info threads", "thread 2",
                                     "record instruction-history 1,100000", "break first_job",
                                     "reverse-continue")
    assert listing.count('"two_workers"') == 3
    assert addresses(rows) == exported(trace, "--thread", "2")
    assert "Thread 2" in hit and "first_job" in hit


@pytest.mark.xml
def test_without_the_program(build, tmp_path):
    program = shutil.copy(build("calls"), tmp_path / "gone")
    trace = save(program, tmp_path / "calls.trail", "break done", "continue")
    program.unlink()
    (rows,) = shown(trace, "record instruction-history 1,100000")
    assert addresses(rows) == exported(trace)


@pytest.mark.xml
def test_perf_data(build, tmp_path):
    trace = save(build("calls"), tmp_path / "calls.trail", "break done", "continue")
    perf_data = tmp_path / "perf.data"
    if backtrail("export", "--format", "perf", "-o", perf_data, trace, check=False).returncode:
        pytest.skip("this build cannot write Intel PT")
    rows, _, hit = shown(perf_data, "record instruction-history 1,100000", "break mid",
                         "reverse-continue")
    assert addresses(rows) == exported(trace)
    assert "Breakpoint 1, mid (" in hit


@pytest.mark.parametrize("name", ["etm4-juno-uname", "ete-spec-1"])
def test_coresight(name):
    snapshot = shared(f"traces/{name}")
    truth = exported(snapshot, "--range", "1,3000")
    rows, _, step, register = shown(
        snapshot, "record instruction-history 1,100000", "record goto 20", "reverse-stepi",
        "print $sp", debugger="gdb-multiarch",
        setup=["monitor window 1,3000", "maintenance flush register-cache"])
    assert addresses(rows) == truth
    assert f"{dict(instructions(rows))[19]:x} in ??" in step and "<unavailable>" in register


def test_32_bit_arm_is_listed():
    snapshot = shared("traces/ptm-tc2-retstack")
    (rows,) = shown(snapshot, "record instruction-history 1,100000", debugger="gdb-multiarch",
                    setup=["set arm fallback-mode thumb", "monitor window 1,1000"])
    assert addresses(rows) == exported(snapshot, "--range", "1,1000")


def test_a_client_can_run_and_change_nothing(build, tmp_path):
    trace = save(build("calls"), tmp_path / "calls.trail", "next")
    path = str(trace).encode().hex()
    with server("--trace", trace, ":0") as process, Client(process.port) as client:
        assert "runs no program" in client.ask(f"vRun;{str(build('calls')).encode().hex()}")
        assert client.ask("P0=" + "00" * 8) == client.ask("M1000,1:00") == "E01"
        for request in (f"open:{path},0,0", f"open:{path},601,1a4", f"unlink:{path}"):
            assert client.ask(f"vFile:{request}").startswith("F-1")
    assert exported(trace)
