"""Recording, listing and replay at the prompt, on every source."""

import platform
import re

import pytest

from support import debug, need, replay, run, simulated
from transcript import calls, frames, instructions, position, recorded, sections

DRAIN = "set record btrace on-overflow drain"
ALL_INSNS = "instruction-history 1,99999999"
ALL_CALLS = "call-history /c 1,99999999"
BARE = ("-nostdlib", "-static")
UNPROTECTED = "-fno-stack-protector"
BOUND_NOW = "-Wl,-z,now"


def single_stepped(steptrace, tmp_path, *command, env=None):
    run(steptrace, "-o", tmp_path / "truth", *command, env=env)
    return [int(line, 16) for line in (tmp_path / "truth").read_text().split()]


def addresses(text):
    return [address for _, address in instructions(text)]


@pytest.mark.parametrize("stops", [
    ["continue"],
    ["break *mid_run", "break *repeat", "break *system_call", *["continue"] * 10],
    ["stepi 5", "info record", "stepi 6", "instruction-history", "continue"],
], ids=["none", "breakpoints", "steps"])
def test_stops_leave_the_history_exact(build, source, steptrace, tmp_path, stops):
    program = build("odd_steps", *BARE)
    text = debug(program, "starti", source.record, *stops, source=source).stdout
    assert "exited normally" in text
    listing = sections(program, "starti", source.record, *stops, ALL_INSNS, source=source)[-1]
    assert addresses(listing) == single_stepped(steptrace, tmp_path, program)
    assert listing.endswith("\t[exited with status 0]\n")


def test_numbers_stay_while_the_buffer_holds(build, source):
    *_, early, _, late = sections(build("calls"), "start", source.record, "break mid", "continue",
                                  ALL_INSNS, "continue 2", ALL_INSNS, source=source)
    assert 0 < len(instructions(early)) < len(instructions(late))
    assert instructions(late)[:len(instructions(early))] == instructions(early)


def run_ticks(build, source, count, settings, *commands, **options):
    """Records work() up to done(), and gives the result of all and the output of COMMANDS."""
    marked = [line for command in commands for line in ("echo @@@\\n", command)]
    result = debug(build("ticks"), "break work", "break done", "run", *settings, source.record,
                   "continue", *marked, args=[count], source=source, **options)
    return result, result.stdout.split("@@@\n")[1:]


def test_overflow_renumbers_and_says_so(build, source):
    small = f"set record btrace {source.name} buffer-size 4096"
    ticks = 1400 if source.name == "pt" else 700  # Its trace is the densest.
    _, [whole] = run_ticks(build, source, ticks, [small, DRAIN], ALL_INSNS)
    result, [tail, info] = run_ticks(build, source, ticks, [small], ALL_INSNS, "info record")
    kept = len(instructions(tail))
    assert 0 < kept < len(instructions(whole))
    assert addresses(tail) == addresses(whole)[-kept:]
    assert instructions(tail)[0][0] == 1
    assert "renumbered from 1" in result.stderr
    assert recorded(info) == kept and "overflowed" in info


def test_a_window_keeps_numbers_and_backtraces(build, source):
    settings = [f"set record btrace {source.name} buffer-size 4096",
                "set record btrace insn-number-max 50"]
    _, [whole] = run_ticks(build, source, 700, [DRAIN], ALL_INSNS)
    last = instructions(whole)[-1][0]
    result, [info, window, _, stack, *_] = run_ticks(
        build, source, 700, settings, "info record",
        f"instruction-history {last - 49},{last}", "record goto begin", "backtrace",
        "record goto 3", "instruction-history 3", check=False)
    assert instructions(window) == instructions(whole)[-50:]
    assert (f"Lowest recorded instruction number is {last - 49}.\n"
            f"Highest recorded instruction number is {last}.\n"
            "Log contains 50 instructions.\nMax logged instructions is 50.\n") in info
    assert frames(stack)[-1] == "work"
    assert result.stderr.count("Instruction 3 was dropped") == 2


def test_the_memory_limit_drops_without_renumbering(build):
    *_, whole = sections(build("ticks"), "start", DRAIN, "record btrace", "break done", "continue",
                         "info record", args=[1000000])
    result = debug(build("ticks"), "start", DRAIN, "set record btrace memory-limit 1k",
                   "record btrace", "break done", "continue", "info record", "record goto begin",
                   "backtrace", args=[1000000])
    assert "memory" in result.stderr and '"record btrace memory-limit" was reached' in result.stdout
    assert f"Highest recorded instruction number is {recorded(whole)}." in result.stdout
    assert recorded(result.stdout) < recorded(whole) and frames(result.stdout)[-1] == "main"


def test_stop_at_limit_loses_nothing_unasked(build, source):
    settings = ["set record btrace insn-number-max 40", "set record btrace stop-at-limit on"]
    result, [info] = run_ticks(build, source, 100, settings, "info record")
    assert "Process record: stopped by user." in result.stdout
    assert "Lowest recorded instruction number is 1." in info and recorded(info) == 40


def test_find_counts_and_pages(build, source):
    _, [listing, first, second, end, back, last, by_line] = run_ticks(
        build, source, 15, [], ALL_INSNS, "record find tick", "record find", "record find +",
        "record find -", "record find /e tick", "record find ticks.c:10")
    entries = [int(number) for number in re.findall(r"(?m)^(\d+)\t.* <tick\+0>", listing)]

    def hits(text):
        return [int(number) for number in re.findall(r"(?m)^(\d+)\t#", text)]

    assert len(entries) == 15 and first.startswith("tick ran 15 times.\n")
    assert (hits(first), hits(second)) == (entries[:10], entries[10:])
    assert end == "At the end of the branch trace record.\n"
    assert (hits(back), hits(last)) == (entries[:10], entries[5:])
    assert by_line.startswith("ticks.c:10 ran 15 times.\n")


def test_summary_agrees_with_the_listing(build, source):
    _, [listing, summary] = run_ticks(build, source, 15, [], ALL_INSNS, "record summary /c")
    rows = re.findall(r"(?m)^ *(\d+) +(\d+) +[\d.]+%  (\S+)$", summary)
    assert rows[0][::2] == ("15", "tick")
    assert {name: int(count) for _, count, name in rows} == {
        name: len(re.findall(rf"(?m)^\d+\t.{{21}} <{name}\+", listing))
        for name in ["tick", "work", "done"]}


def test_filters_show_the_programs_own_calls(build, source):
    *_, own, backwards, _, paged_back, before = sections(
        build("lazy_call", "-Wl,-z,lazy"), "start", source.record, "break done", "continue",
        "call-history /cu 1,9999", "call-history /cu -",
        "set record function-call-history-size 1", "call-history /u +", "call-history /u +",
        source=source)
    assert calls(own) == [(0, "main"), (1, "done")]
    assert backwards == "At the start of the branch trace record.\n"
    assert (calls(paged_back), calls(before)) == ([(0, "main")], [(0, "done")])

    shallow = sections(build("calls"), "start", source.record, "break done", "continue",
                       "call-history /cd2 1,99", source=source)[-1]
    assert [name for level, name in calls(shallow) if level] == [
        "mid", "mid", "mid", "factorial", "leaf", "leaf", "done"]


def test_reverse_next_passes_whole_recursive_calls(build, source):
    *_, stack, _, _, after = sections(
        build("calls"), "start", source.record, "break factorial", "continue 1", "continue",
        "delete", "finish", "backtrace", "reverse-next", "reverse-next", "backtrace",
        source=source)
    assert frames(stack) == frames(after) == ["factorial", "main"]


def test_reverse_finish_goes_to_the_frames_own_call(build, source):
    *_, stack = sections(build("calls"), "start", source.record, "break factorial", "continue",
                         "continue", "delete", "finish", "reverse-finish", "backtrace",
                         source=source)
    assert frames(stack) == ["main"]


def test_the_history_outlives_the_program(build, source):
    *_, stack, finish, end, refused = sections(
        build("crash", BOUND_NOW), "start", source.record, "break victim", "continue", "kill",
        "reverse-stepi", "backtrace", "reverse-finish", "continue", "continue",
        source=source, check=False)
    assert frames(stack) == ["victim", "caller", "main"]
    assert "caller () at crash.c" in finish
    assert "No more reverse-execution history." in end and refused == ""


def test_reverse_continue_after_exit(build, source):
    *_, exited, _, stop, stack = sections(
        build("calls", "-static"), "start", source.record, "continue", "break factorial",
        "reverse-continue", "backtrace", source=source)
    assert "exited normally" in exited and "Breakpoint 2, factorial ()" in stop
    assert frames(stack) == ["factorial"] * 3 + ["main"]


@pytest.mark.parametrize("how, innermost",
                         [("letters", []), ("unmapped", ["??"]), ("null", ["??"])])
@pytest.mark.parametrize("ending", [[], ["continue"]], ids=["stopped", "killed"])
def test_backtrace_with_a_destroyed_stack(build, source, how, innermost, ending):
    *_, stack, _, before = sections(
        build("crash", UNPROTECTED), "start", source.record, "continue", *ending, "backtrace",
        "reverse-stepi", "backtrace", args=[how], source=source)
    if platform.machine() == "aarch64":  # There a return to any address faults only on arrival.
        innermost = ["??"]
    assert frames(stack) == [*innermost, "victim", "caller", "main"]
    assert frames(before) == ["victim", "caller", "main"]


@pytest.mark.parametrize("name", ["long_jump", "exception"])
def test_levels_do_not_drift(build, source, name):
    *_, rows, _, stack, finish = sections(
        build(name, BOUND_NOW), "start", source.record, DRAIN, "break after", "continue",
        "call-history /cu 1,99999", "reverse-stepi", "backtrace", "reverse-finish", source=source)
    levels = {function.removesuffix("()"): level for level, function in calls(rows)}
    assert levels["after"] == levels["outer"] == levels["main"] + 1
    assert frames(stack) == ["after", "main"] and "after();" in finish


def test_a_handler_nests_and_is_marked(build, source):
    *_, stack, _, rows, listing = sections(
        build("handled", "-static"), "handle SIGUSR1 nostop noprint", "start", source.record,
        "break on_signal", "continue", "reverse-stepi", "backtrace", "record goto end",
        ALL_CALLS, ALL_INSNS, source=source)
    assert frames(stack)[:2] == ["on_signal", "<signal handler called>"]
    assert frames(stack)[-1] == "main"
    assert calls(rows)[-1] == (calls(rows)[-2][0] + 1, "on_signal")
    assert "on_signal\t[signal handler for SIGUSR1]" in rows
    assert "\t[signal handler for SIGUSR1]\n" in listing and "decode error" not in listing


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86 registers")
def test_the_past_never_shows_present_values(build, source):
    *_, registers, variable, constant, code, _, exposed = sections(
        build("calls"), "start", source.record, "break done", "continue", "record goto 20",
        "info registers rax rip", "x/dw &total", "x/s &greeting", "x/i $pc",
        "set record btrace replay-memory-access read-write", "x/dw &total", source=source)
    assert re.fullmatch(r"rax +<unavailable>\nrip +0x\w+ +0x\w+ <leaf\+\d+>\n", registers)
    assert variable.endswith("<total>:\t<unavailable>\n")
    assert constant.endswith('"hello"\n') and code.startswith("=> ")
    assert exposed.endswith("<total>:\t40\n")


def test_each_thread_has_its_own_history_and_position(build, source):
    if source.name == "etm":  # Threads would have to take turns at an ETR.
        source = simulated("etm", "trbe")
    *_, stop, threads, _, _, ended, _, first, _, second, every = sections(
        build("two_workers", "-static"), "start", source.record, "break checkpoint", "continue",
        "info threads", "record goto 2", "thread 2", "call-history 1,999", "record goto 5",
        "info record", "thread 3", "info record", "thread apply all info record", source=source)
    assert 'Thread 3 "two_workers" hit Breakpoint 2, checkpoint ()' in stop
    assert re.search(r"(?m)^  2 .*\(exited\)", threads)
    assert re.search(r"(?m)^\* 3 .*checkpoint \(\)", threads)
    assert (0, "first_job") in calls(ended) and (0, "second_job") not in calls(ended)
    assert (position(first), position(second)) == (5, 2)
    assert re.findall(r"for thread (\d)", every) == ["3", "2", "1"]


def test_a_saved_recording_answers_as_the_live_one_did(build, source, tmp_path):
    """But for the names of variables, which are not saved."""
    questions = ["instruction-history /s 1,999", "call-history /cli 1,99", "record find leaf",
                 "record summary", "info registers", "break leaf", "reverse-continue", "backtrace",
                 "reverse-finish", "reverse-step", "next", "disassemble", "list"]
    program = tmp_path / "calls"
    program.write_bytes(build("calls").read_bytes())
    program.chmod(0o700)
    trail = tmp_path / "saved run.trail"
    live = sections(program, "break main", "run", source.record, "break done", "continue",
                    "delete", f"record save {trail}", *questions, source=source)[-len(questions):]
    program.unlink()
    saved = replay(trail, *(line for question in questions for line in ("echo @@@\\n", question)))
    assert saved.stdout.split("@@@\n")[1:] == [
        text.replace("Breakpoint 3", "Breakpoint 1").replace(" <total>", "") for text in live]


def test_a_failed_save_keeps_the_history(build, tmp_path):
    result = debug(build("calls"), "start", "record btrace", "next", "info record",
                   f"record save {tmp_path}/absent/x.trail", "info record", check=False)
    assert result.returncode == 1 and "No such file or directory" in result.stderr
    counts = re.findall(r"Recorded (\d+)", result.stdout)
    assert counts[0] == counts[1] != "0"


def test_very_deep_recursion(build):
    *_, outermost, row, finish = sections(
        build("deep"), "start", DRAIN, "record btrace", "break bottom", "continue", "reverse-stepi",
        "backtrace -2", "call-history /c", "reverse-finish", args=[100000])
    assert outermost.startswith("#100000 ") and frames(outermost) == ["descend", "main"]
    assert "[level 100001] bottom" in row and "bottom();" in finish


@pytest.mark.parametrize("command", [
    ["lua5.4", "-e", "local s = 0 for i = 1, 1e6 do s = s + i % 7 end print(s)"],
    ["sqlite3", ":memory:", "with recursive n(i) as (select 1 union all select i + 1 from n "
                            "where i < 50000) select sum(i) from n"],
    ["gzip", "--version"],
], ids=lambda command: command[0])
def test_real_programs(command):
    program = need(command[0])
    _, _, output, rows, *_, before, _, after = sections(
        program, "starti", "record btrace", "continue", "call-history /c", "reverse-stepi",
        "info record", "reverse-finish", "info record", args=command[1:])
    assert output.startswith(run(*command).stdout) and "exited normally" in output
    assert calls(rows)[-1][1] in ("_exit", "__GI__exit")
    assert position(after) < position(before)
