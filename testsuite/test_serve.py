"""Stock GDB debugs and records live programs through `backtrail serve`."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

from remote import (SETTINGS, START, TO_DONE, MachineInterface, in_gdb, major_version, served,
                    server, through_pipe)
from support import TIMEOUT, debug, gdb, need, replay
from test_like_gdb import answers, assert_same, marked
from transcript import calls, frames, instructions, recorded

ALL_INSNS = "record instruction-history 1,1000000"
ALL_CALLS = "record function-call-history /c 1,1000000"
BIND_NOW = "-Wl,-z,now"
REPLAY = [
    "info record", "record instruction-history", "record instruction-history -",
    "record instruction-history /s 1,40", "record function-call-history /cli 1,1000",
    "reverse-stepi", "reverse-finish", "reverse-step", "reverse-step", "bt", "reverse-next",
    "info record", "record goto 9", "bt", "next", "finish", "record goto begin", "continue",
]


def steps_over_whole_lines():
    """Going backwards, GDB 13 stops at each of a line's entries in the line table."""
    return major_version(need("gdb")) >= 15


def names(text):
    return [name for level, name in calls(text)]


def same_history(gdb_rows, monitor_rows):
    assert instructions(gdb_rows) == instructions(monitor_rows) != []
    assert "decode error" not in gdb_rows


def without_ids(texts):
    return [re.sub(r"Thread [\d.]+", "Thread", text) for text in texts]


@pytest.mark.parametrize("name, flags", [("calls", []), ("optimised", ["-O2"])])
@pytest.mark.xml
def test_same_as_the_oracle(build, btrace_oracle, name, flags):
    program = build(name, *flags)
    commands = ["next", "info record", "stepi 7", ALL_INSNS, *TO_DONE, *REPLAY]

    theirs = in_gdb([f"target remote | {btrace_oracle} {program}", *START], commands, [program])
    assert without_ids(served(program, *commands)) == without_ids(theirs)
    assert recorded(theirs[1]) > 0


@pytest.mark.xml
def test_same_as_the_oracle_after_an_overflow(build, btrace_oracle):
    program = build("ticks")
    setup = ["set record btrace bts buffer-size 1", "tbreak work", "continue", "record btrace"]
    commands = ["break tick", "continue", "info record", "continue 30", "info record",
                "continue 40", "info record", "delete", *TO_DONE, "info record", ALL_INSNS]

    theirs = in_gdb([f"target remote | {btrace_oracle} {program} 140", *setup], commands, [program])
    ours = served(program, *commands, args=[140], setup=setup)
    assert without_ids(ours) == without_ids(theirs)
    first, stitched, outgrown, renumbered = (recorded(ours[index]) for index in (2, 4, 6, 10))
    assert first < stitched < renumbered < outgrown


def test_same_as_our_prompt(build, source):
    if steps_over_whole_lines():
        pytest.skip("the prompt steps backwards as GDB 13 does")
    program = build("calls")
    options = dict(stderr=subprocess.STDOUT, check=False, env=source.env)
    to_done = ["break done", "continue", "delete"]

    theirs = gdb(program, "set sysroot /", through_pipe("--source", source.name, "-", program),
                 *START, *to_done, *marked(REPLAY), **options)
    ours = debug(program, "start", source.record, *to_done, *marked(REPLAY), **options)
    assert_same(answers(ours), answers(theirs), REPLAY)


@pytest.mark.xml
def test_long_run_shows_its_end(build, tmp_path):
    saved = tmp_path / "long.trail"
    setup = ["monitor set record btrace on-overflow drain", *START, *TO_DONE]
    info, tail, whole, window, found, _, chosen, part, early, own = served(
        build("ticks"), "info record", "record function-call-history", "monitor info record",
        "monitor window", "monitor record find tick", f"monitor record save {saved}",
        "monitor window 1,+40", "info record", "record instruction-history 1,40",
        "monitor record instruction-history 1,40", args=[2000000], setup=setup)

    first, last = map(int, re.search(r"instructions (\d+) to (\d+)", window).groups())
    assert 65536 // 24 < recorded(info) == last - first + 1 < 65536
    assert last == recorded(whole) > 20000000
    assert names(tail)[-3:] == ["tick", "work", "done"]
    assert "2000000" in found.replace(",", "")
    assert recorded(replay(saved, "info record").stdout) == recorded(whole)
    assert "1 to 40 of" in chosen and "(1 gaps)" in part
    same_history(early, own)


@pytest.mark.xml
def test_a_call_by_the_debugger_leaves_no_false_instruction(build, source):
    before, value, _, after, own, functions = served(
        build("calls"), ALL_INSNS, "print leaf(41)", "next", ALL_INSNS, f"monitor {ALL_INSNS}",
        ALL_CALLS, source=source, setup=[*START, "next", "next"])
    assert "= 42" in value
    same_history(after, own)
    assert instructions(after)[:len(instructions(before))] == instructions(before)
    assert names(functions)[:3] == ["main", "leaf", "main"]


@pytest.mark.xml
def test_a_signal_leaves_no_false_instruction(build, source):
    stop, number, _, _, after, own, functions, end = served(
        build("handled", BIND_NOW), "continue", "print $_siginfo.si_signo", "info record",
        "advance 15", ALL_INSNS, f"monitor {ALL_INSNS}", ALL_CALLS, "continue", source=source)
    assert "received signal SIGUSR1" in stop and "= 10" in number
    same_history(after, own)
    assert "on_signal" in names(functions)
    assert "exited with code 01" in end


@pytest.mark.parametrize("handling, end", [("nostop noprint pass", "with code 01"),
                                           ("nostop print pass", "with code 01"),
                                           ("nostop print nopass", "normally")])
def test_signal_passing(build, handling, end):
    *_, line, stop = served(build("handled"), f"handle SIGUSR1 {handling}", "next 2", "continue")
    assert "return handled" in line and f"exited {end}" in stop


@pytest.mark.xml
def test_segfault(build, source):
    stop, _, stack, _, again, end = served(
        build("crash"), "continue", "reverse-stepi", "bt", "record goto end", "continue",
        "signal SIGSEGV", args=["null"], source=source)
    assert "SIGSEGV" in stop and "0x0000000000000000 in ??" in stop and "SIGSEGV" in again
    assert [frame.split()[0] for frame in frames(stack)] == ["victim", "caller", "main"]
    assert "terminated with signal SIGSEGV" in end


@pytest.mark.xml
def test_exception(build):
    functions, rows, own = served(
        build("exception", BIND_NOW), ALL_CALLS, "record instruction-history",
        "monitor record instruction-history",
        setup=["set record btrace bts buffer-size 8192", "set record instruction-history-size 500",
               "monitor set record instruction-history-size 500", *START, "tbreak after",
               "continue"])
    found = names(functions)
    assert found[found.index("main()") - 1] == "_Unwind_RaiseException"
    assert found[-2:] == ["main()", "after()"]
    assert [row[1] for row in instructions(rows)] == [row[1] for row in instructions(own)] != []


@pytest.mark.xml
def test_vdso(build, source):
    functions, rows, own = served(build("ask_time", BIND_NOW), ALL_CALLS, ALL_INSNS,
                                  f"monitor {ALL_INSNS}", source=source, setup=START + TO_DONE)
    assert sum("clock_gettime" in name for name in names(functions)) >= 4
    same_history(rows, own)


@pytest.mark.xml
def test_dlopen_and_dlclose(build):
    library = build("late_library", "-DLIBRARY", "-shared", "-fPIC")
    loaded, stack, _, _, _, unloaded = served(
        build("late_library"), "info sharedlibrary", "reverse-finish", "record goto end",
        "finish", "next 2", "record function-call-history 1,1000000", args=[library], setup=[
            "set breakpoint pending on", *START, "tbreak plugin_work", "continue"])
    assert str(library) in loaded and "sum = work(sum)" in stack
    # GDB cannot decode code that is gone, so it is given gaps there.
    assert "decode error" in unloaded and "dlclose" in names(unloaded)


@pytest.mark.xml
def test_exec_starts_a_new_history(build):
    stop, first = served(build("greeter", "-static"), "continue", "record instruction-history 1,1",
                         args=["exec"], setup=["set record btrace bts buffer-size 4000000", *START,
                                               "break main"])
    assert "is executing new program" in stop and "Breakpoint 2, main (argc=2" in stop
    assert "<_start+0>" in first


@pytest.mark.xml
def test_new_threads_are_recorded_and_replay_apart(build):
    _, first, _, _, other, _, replaying, _, numbers, listing = served(
        build("spinners"), "thread 2", ALL_CALLS, "record goto 5",
        "thread 1", "info record", "thread 2", "info record", "record goto end",
        "thread apply all print own_number", "info threads",
        setup=[*START, "tbreak all_started", "continue"])
    assert "spin" in names(first)
    assert "Replay" not in other and "At instruction 5" in replaying
    assert re.findall(r"\$\d+ = (\d+)", numbers) == ["2", "1", "0"]
    assert listing.count('"spinners"') == 3


def test_locked_thread_that_ends(build):
    stop, end = served(build("two_workers"), "continue", "thread apply 1 print 6 * 7", setup=[
        *START, "tbreak first_job", "continue", "set scheduler-locking on"])
    assert "No unwaited-for children left" in stop and "= 42" in end


@pytest.mark.xml
def test_watchpoints_and_core_files(build, source, tmp_path):
    program, core = build("calls"), tmp_path / "core"
    _, written, _, _, read, _, _, _, hit, _, back = served(
        program, "watch total", "continue", "delete", "rwatch total", "continue", "delete",
        f"gcore {core}", "hbreak factorial", "continue", "delete", "reverse-finish", source=source)
    assert "Hardware watchpoint" in written and "New value = 2" in written
    assert "Value = 2" in read
    assert "factorial (n=3)" in hit and "total += factorial(3)" in back
    assert core.stat().st_size < 4 << 20
    assert "= 2" in in_gdb([], ["print total"], [program, core])[0]


def test_registers_agree_with_gdbserver(build):
    program = build("calls")
    changes = ["set $rbx = 0x1122334455", "set $xmm3.v4_int32 = {1, 2, 3, 4}", "set $st1 = 2.5",
               "set $ftag = 0xfff3", "set $ymm5.v4_int64 = {5, 6, 7, 8}"]
    if platform.machine() == "aarch64":
        changes = ["set $x19 = 0x1122334455", "set $v3.s.u = {1, 2, 3, 4}"]
    changed = [re.match(r"set (\$\w+[.\w]*)", change)[1] for change in changes]
    commands = [*changes, "stepi", *(f"print {name}" for name in changed), "print $pc"]

    setup = ["tbreak leaf", "continue"]
    theirs = in_gdb([f"target remote | {need('gdbserver')} - {program}", *setup], commands,
                    [program])
    assert served(program, *commands, setup=[*setup, "record btrace"]) == theirs
    assert "{1, 2, 3, 4}" in "".join(theirs)


@pytest.mark.xml
def test_widest_vectors(build):
    if "avx512f" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX-512")
    lanes = "{1, 2, 3, 4, 5, 6, 7, 8}"
    *_, low, high, mask = served(
        build("calls"), f"set $zmm2.v8_int64 = {lanes}", f"set $zmm21.v8_int64 = {lanes}",
        "set $k3 = 77", "next 3", "print $zmm2.v8_int64", "print $zmm21.v8_int64", "print $k3")
    assert lanes in low and lanes in high and "= 77" in mask


def test_files(build, tmp_path):
    program = build("calls")
    content = bytes(range(256)) * 600
    (tmp_path / "a").write_bytes(content)
    libraries, auxv, *_ = in_gdb([through_pipe("-", program), *START], [
        "info sharedlibrary", "info auxv", f"remote put {tmp_path}/a {tmp_path}/b",
        f"remote get {tmp_path}/b {tmp_path}/c", f"remote delete {tmp_path}/b"], sysroot="target:")
    assert re.search(r"Yes.*target:.*libc\.so", libraries) and str(program) in auxv
    assert (tmp_path / "c").read_bytes() == content and not (tmp_path / "b").exists()


@pytest.mark.xml
def test_reconnecting_keeps_the_process_and_its_trace(build):
    program = build("calls")
    with server(":0", program) as process:
        connect = f"target remote 127.0.0.1:{process.port}"
        before, _ = in_gdb([connect, *START, "next 5"], [ALL_INSNS, "disconnect"], [program])
        _, after, back, _, _, _, _, stopped, end = in_gdb([], [
            connect, ALL_INSNS, "reverse-step", "record goto end", "record stop", "disconnect",
            connect, "info record", "continue"], [program])
        assert instructions(after) == instructions(before) != []
        assert "mid (" in back
        assert "No recording" in stopped and "exited normally" in end
        assert process.wait(TIMEOUT) == 0


@pytest.mark.xml
def test_several_inferiors(build, tmp_path):
    greeter, other = build("greeter"), build("calls")
    started, _, _, second, _, _, first, *_, end, kept = in_gdb([
        through_pipe("--multi", "-", target="extended-remote"), f"set remote exec-file {other}",
        "start", "record btrace", "next 3", f"add-inferior -exec {greeter}", "inferior 2",
        f"set remote exec-file {greeter}", "set environment GREETING good day",
        f"set cwd {tmp_path}", "break done"],
        ["run 'two words' x", "record btrace", "stepi 2", "info record", "inferior 1",
         "reverse-next", "info record", "record goto end", "kill", "inferior 2", "continue",
         "monitor info record"], [other])
    assert f"argument <two words>\nargument <x>\ngreeting <good day> in <{tmp_path}>" in started
    assert recorded(second) == 2 and recorded(first) > 20 and "Replay" in first
    assert "exited with code 03" in end and recorded(kept) > 2


@pytest.mark.xml
def test_attach_and_detach(build):
    program = build("ticks")
    with subprocess.Popen([program, "0"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            info, end = in_gdb([through_pipe("--attach", "-", process.pid), "record btrace",
                                "break tick", "continue", "continue 9"], ["info record", "detach"])
            assert recorded(info) > 100 and "detached" in end
            assert "TracerPid:\t0" in Path(f"/proc/{process.pid}/status").read_text()
            assert "backtrail" not in Path(f"/proc/{process.pid}/maps").read_text()
            assert process.poll() is None
        finally:
            process.kill()


def machine_interface(program, *settings):
    session = MachineInterface(need("gdb"), *SETTINGS, "-i=mi", "-iex", "set sysroot", program)
    for setting in settings:
        session.ask(f"-gdb-set {setting}")
    session.move("-target-select " + through_pipe("-", program).removeprefix("target "))
    return session


@pytest.mark.xml
def test_machine_interface_in_reverse(build):
    with machine_interface(build("calls")) as session:
        session.ask("-break-insert -t main")
        session.move("-exec-continue")
        session.ask("record btrace")
        session.ask("-break-insert -t done")
        session.move("-exec-continue")
        assert session.move("-exec-finish --reverse")["line"] == "37"
        assert session.move("-exec-next --reverse")["line"] == "36"
        assert session.move("-exec-step --reverse")["func"] == (
            "factorial" if steps_over_whole_lines() else "leaf")
        session.ask("-break-insert mid")
        here = session.move("-exec-continue --reverse")
        assert (here["reason"], here["func"]) == ("breakpoint-hit", "mid")
        assert re.findall(r'func="(\w+)"', session.ask("-stack-list-frames")) == ["mid", "main"]
        assert session.move("-exec-step-instruction --reverse")["addr"] < here["addr"]
        assert session.move("-exec-next-instruction")["addr"] == here["addr"]


@pytest.mark.xml
def test_non_stop(build):
    with machine_interface(build("spinners"), "mi-async on", "non-stop on") as session:
        session.ask("-break-insert -t all_started")
        session.move("-exec-continue")
        session.ask("record btrace")
        assert session.ask("-thread-info").count('state="running"') == 2

        # Until thread 3 has had a processor, it has no history.
        session.ask("-break-insert -t -p 3 turn")
        assert session.stop()["thread-id"] == "3"
        session.ask("-exec-continue --thread 3")

        session.ask("-break-insert -p 2 turn")
        for _ in range(2):
            assert session.stop()["thread-id"] == "2"
            session.ask("-exec-continue --thread 2")
        session.stop()
        session.ask("-break-delete")
        stop = session.move("-exec-interrupt --thread 3")
        assert stop["thread-id"] == "3"
        assert recorded(session.ask('-interpreter-exec --thread 3 console "info record"')) > 0
        session.ask("-exec-continue --thread 3")

        assert session.move("-exec-step-instruction --thread 2 --reverse")["func"] == "turn"
        assert session.ask("-thread-info").count('state="running"') == 1
        session.ask('-interpreter-exec --thread 2 console "record goto end"')
        session.ask("-data-evaluate-expression --thread 1 finish=1")
        assert session.move("-exec-continue --all")["reason"] == "exited-normally"
