"""Short names, skips, inlined calls and folding: in listings, steps, reports and exports."""

import collections
import itertools
import json
import os
import re
import shutil

import pexpect
import pytest

from remote import close_terminal
from support import (BACKTRAIL, PROGRAMS, SOURCES, TIMEOUT, backtrail, debug, gdb, info,
                     need, replay, run)
from test_real_programs import RUSTUP

SHORT = "set print short-names on"
EVERYTHING = "set record function-call-history-size 0"
LAMBDA = "main::{lambda at callbacks.cc:29}"
LOOP_COUNT = 100_000

pytestmark = pytest.mark.skipif(SOURCES[0].name != "soft", reason="too long to single-step")


def record(directory, program, *args):
    trail = directory / f"{program.name}.trail"
    backtrail("record", "--all", "-o", trail, "--", program, *args)
    return trail


@pytest.fixture(scope="module")
def callbacks(build, tmp_path_factory):
    """Its program is gone, so all comes from the recording."""
    directory = tmp_path_factory.mktemp("callbacks")
    program = directory / "callbacks"
    shutil.copy(build("callbacks", "-Wl,-z,lazy"), program)
    trail = record(directory, program)
    program.unlink()
    return trail


@pytest.fixture(scope="module")
def inlining(build, tmp_path_factory):
    return record(tmp_path_factory.mktemp("inlining"), build("inlining", "-O2"))


@pytest.fixture(scope="module")
def loops(build, tmp_path_factory):
    return record(tmp_path_factory.mktemp("loops"), build("loops"), LOOP_COUNT)


def rows(trail, *commands):
    """What follows the number in each row of a history."""
    return re.findall(r"(?m)^\d*\t(.*)", replay(trail, *commands).stdout)


def export(trail, *options):
    return backtrail("export", *options, trail).stdout


def folded(trail, *options):
    stacks = collections.Counter()
    for line in export(trail, "--format", "folded", *options).splitlines():
        stack, _, count = line.rpartition(" ")
        stacks[stack] += int(count)
    return stacks


def lines_shown(output):
    return [int(line) for line in re.findall(r"(?m)^(?:0x\w+\t)?(\d+)\t", output)]


def test_only_own_code_and_its_callbacks_are_listed(callbacks):
    assert rows(callbacks, SHORT, "skip system", EVERYTHING, "call-history /c") == [
        "main", "  Shelf::Shelf", "main", "  Shelf::add", "main", f"  {LAMBDA}",
        f"  {LAMBDA}", "main", "  compare", "main", "  Shelf::~Shelf", "main"]
    summary = replay(callbacks, SHORT, "skip system", "record summary").stdout
    assert set(re.findall(r"%  (.*)", summary)) == {
        "main", "Shelf::Shelf", "Shelf::add", LAMBDA, "compare", "Shelf::~Shelf"}


def test_each_kind_of_skip_leaves_out_its_rows(callbacks):
    def names(*skips):
        return set(rows(callbacks, SHORT, *skips, EVERYTHING, "call-history /u"))

    everything = names()
    library = {name for name in everything if name.startswith("std::")}
    assert everything - names("skip -rfu ^std::") == library != set()
    assert everything - names("skip Shelf::add") == {"Shelf::add"}
    assert "std::sort" in everything - names("skip -gfi bits/stl_*.h")
    assert everything - names("skip -fi callbacks.cc -rfu add") == {"Shelf::add"}
    assert names("skip file backs.cc") == everything
    assert names("skip main", "skip compare", "skip disable", "skip enable 2",
                 "skip delete 1") == everything - {"compare"}


def test_skip_answers_as_gdb_does(build):
    commands = ["info skip", "skip foo", "skip file a.c", "skip -rfu ^std::", "skip -gfi /usr/*.h",
                "skip -fi a.c -fu f", 'skip -gfi *.c -rfu "a b"', "skip disable 2-3", "info skip",
                "info skip 9", "skip delete 9", "skip", "skip file", "skip -x", "skip -fi",
                "skip -fi a -gfi b", "skip -rfu (", "skip -fi a b", "skip delete 1 4", "info skip"]
    ours = debug(build("loops"), *commands, check=False)
    theirs = gdb(build("loops"), *commands, check=False)
    assert (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr)


@pytest.mark.parametrize("program, flags, skip, steps", [
    ("callbacks", ("-Wl,-z,lazy",), "skip -gfi /usr/include/c++/*/*/*", 3),
    ("callbacks", ("-Wl,-z,lazy",), "skip -rfu ^(std|Shelf)::", 3),
    ("inlining", ("-O2",), "skip inner", 7),
    ("inlining", ("-O2",), "skip outer", 4),
    ("inlining", (), "skip outer", 6),
])
def test_steps_with_skips_stop_where_gdbs_do(build, program, flags, skip, steps):
    path = build(program, *flags)
    commands = [skip, "start", *["step"] * steps]
    expected = lines_shown(gdb(path, *commands).stdout)
    assert lines_shown(debug(path, *commands).stdout) == expected


@pytest.mark.parametrize("recording", ["record btrace", "record full"])
def test_steps_stop_in_callbacks_both_ways(build, recording):
    output = debug(build("callbacks", "-Wl,-z,lazy"), "skip system", "tbreak callbacks.cc:29",
                   "run", recording, *["step"] * 8, *["reverse-step"] * 16, "record goto begin",
                   *["step"] * 8).stdout
    lines = lines_shown(output)
    assert lines[:9] == lines[-9:] == [29, 30, 31, 30, 31, 32, 20, 21, 33]
    assert [line for line, _ in itertools.groupby(lines[9:25])][:5] == [21, 20, 32, 31, 30]


def test_a_step_finds_a_callback_that_is_inlined_into_system_code(build):
    output = debug(build("inlined_lambda", "-O2"), SHORT, "skip system",
                   "tbreak inlined_lambda.cc:11", "run", "record btrace", *["step"] * 3,
                   "reverse-step").stdout
    assert lines_shown(output) == [11, 12, 12, 12, 12]
    assert "{lambda at inlined_lambda.cc:" in output


def test_depth_counts_only_the_levels_that_are_shown(callbacks):
    names = rows(callbacks, SHORT, EVERYTHING, "call-history /ud3")
    assert {"main", "Shelf::add", "compare"} <= set(names) and "std::map::operator[]" not in names
    assert (rows(callbacks, EVERYTHING, "call-history /cuild999")
            == rows(callbacks, EVERYTHING, "call-history /cuil"))


def test_stacks_are_whole_and_free_of_stubs(callbacks):
    commands = ["break compare", "reverse-continue", "backtrace"]
    plain = replay(callbacks, *commands).stdout
    assert "qsort@plt" in plain and "Backtrace stopped" not in plain
    short = replay(callbacks, SHORT, *commands).stdout
    assert not re.search(r"@plt|\?\?|_dl_runtime", short) and "in main ()" in short
    assert "Backtrace stopped" not in replay(callbacks, "backtrace", "record goto 9", "bt").stdout
    assert "*ABS*" not in replay(callbacks, "record summary").stdout


def test_a_stack_that_lacks_callers_still_says_so(build):
    output = debug(build("loops"), "tbreak leaf", "run 5", "record btrace", "stepi 2",
                   "reverse-stepi", "backtrace").stdout
    assert "Backtrace stopped" in output


def test_a_frame_without_a_symbol_has_its_module_and_offset(build, tmp_path):
    program = tmp_path / "bare"
    run(need("strip"), "-o", program, build("loops", "-no-pie"))
    leaf = re.search(r"(\w+) t leaf", run(need("nm"), build("loops", "-no-pie")).stdout)[1]
    output = debug(program, SHORT, f"break *0x{leaf}", "run 1", "backtrace").stdout
    assert f" in bare+{int(leaf, 16):#x} ()" in output and "??" not in output


def test_inlined_and_tail_calls(inlining):
    assert rows(inlining, "skip system", EVERYTHING, "call-history /cn") == [
        "main", "  work", "    outer [inlined]", "      inner [inlined]", "    outer [inlined]",
        "  work", "    last [tail call]", "main"]
    assert rows(inlining, "skip system", "skip outer", EVERYTHING, "call-history /cnd3")[:3] == [
        "main", "  work", "    inner [inlined]"]


def test_inlined_rows_are_gdbs_frames(build, inlining):
    listing = replay(inlining, "skip system", EVERYTHING, "call-history /ni").stdout
    first = int(re.search(r"inner \[inlined\]\tinst (\d+)", listing)[1])
    [second] = rows(inlining, f"instruction-history {first + 1},+1")
    offset = re.search(r"<work\+(\d+)>", second)[1]
    frames = gdb(build("inlining", "-O2"), f"break *work+{offset}", "run", "backtrace").stdout
    stack = ";".join(reversed(re.findall(r"(?m)^#\d+ +(?:0x\w+ in )?(\w+)", frames)))
    assert stack == "main;work;outer;inner"
    assert folded(inlining, "--skip", "system", "--inlined")[
        "main;work;outer [inlined];inner [inlined]"] == 2


def test_exports_keep_every_instruction_and_nest(callbacks):
    options = ["--skip", "system", "--short-names", "--inlined"]
    stacks = folded(callbacks, *options)
    assert sum(stacks.values()) == info(callbacks)["threads"][0]["instructions"]
    assert {"[skipped]", "main;compare", f"main;{LAMBDA}"} <= set(stacks)

    events = json.loads(export(callbacks, "--format", "perfetto", *options))["traceEvents"]
    phases = collections.Counter(event["ph"] for event in events)
    assert phases["B"] == phases["E"] == 7

    segments = [row for row in map(json.loads, export(callbacks, "--format", "jsonl",
                                                      *options[:3]).splitlines())
                if row["type"] == "segment"]
    addresses = export(callbacks, "--format", "addresses", *options[:2]).split()
    assert len(addresses) == sum(row["last"] - row["first"] + 1 for row in segments) > 0
    assert not any(re.search("@plt|_dl_runtime|_dl_fixup", stack)
                   for stack in folded(callbacks, "--skip", "plt"))
    assert backtrail("export", "--format", "perf", "--skip", "system", callbacks,
                     check=False).returncode == 2


def unfold(lines):
    """Each line's rows, with those of a fold's body written out so many times."""
    starts, result = [], []
    for line in lines:
        starts.append(len(result))
        if fold := re.fullmatch(r"\[the last (\d*) ?rows? x ([\d,]+)\]", line):
            result += result[starts[-1 - int(fold[1] or 1)]:] * (int(fold[2].replace(",", "")) - 1)
        else:
            result.append(line)
    return result


def test_folding_loses_nothing(loops):
    short = rows(loops, "skip system", EVERYTHING, "call-history /co")
    assert len(short) < 25 and "[the last 2 rows x 100,000]" in short
    assert unfold(short) == rows(loops, "skip system", EVERYTHING, "call-history /c")
    span = "200000,220000"
    short = rows(loops, f"instruction-history /op {span}")
    assert len(short) < 60 and unfold(short) == rows(loops, f"instruction-history /p {span}")


@pytest.mark.parametrize("modifiers", ["/ci", "/cid2", "/cin"])
def test_pages_join_up_in_both_directions(callbacks, modifiers):
    setup = ["skip -rfu ^std::_", "skip plt", "skip -gfi *.c"]
    size = "set record function-call-history-size 400"
    whole = rows(callbacks, *setup, EVERYTHING, f"call-history {modifiers}")
    turns = len(whole) // 400 + 1
    assert whole == rows(callbacks, *setup, size, f"call-history {modifiers} 1",
                         *[f"call-history {modifiers} +"] * turns)
    assert sorted(whole) == sorted(rows(callbacks, *setup, size,
                                        *[f"call-history {modifiers} -"] * turns))


def test_chunks_that_are_passed_unread_count_all_the_same(loops):
    plain = folded(loops)
    in_measure = sum(count for stack, count in plain.items() if ";measure" in stack)
    assert folded(loops, "--skip", "system")["main;measure"] == in_measure
    assert rows(loops, "skip system", "call-history /ld1") == ["main\tat loops.c:27,37"]
    assert (rows(loops, "skip system", "call-history /il")[-2]
            == next(row for row in rows(loops, "set record function-call-history-size 20",
                                        "call-history /uil") if row.startswith("measure")))


@pytest.mark.parametrize("flags", [(), ("-O2", "-s")])
def test_the_summary_adds_up_the_segments(build, tmp_path, flags):
    trail = record(tmp_path, build("loops", *flags), 20_000)
    insns, calls = collections.Counter(), collections.Counter()
    for row in map(json.loads, export(trail, "--format", "jsonl", "--short-names").splitlines()):
        if row["type"] == "segment":
            insns[row["function"]] += row["last"] - row["first"] + 1
            calls[row["function"]] += row["entry"] in ("call", "tail-call", "handler")
    for count, total, name in re.findall(r"(\d+) +(\d+) .*%  (.*)",
                                         replay(trail, SHORT, "record summary").stdout):
        calls[name] -= int(count)
        insns[name] -= int(total)
    assert not any(insns.values()) and not any(calls.values())


def test_the_crash_report_is_readable(build, tmp_path):
    report = backtrail("record", "-o", tmp_path / "crash.trail", "--",
                       build("callbacks", "-Wl,-z,lazy"), env={"CRASH": "1"}, check=False).stderr
    calls = report.partition("Last calls")[2].partition("Last instructions")[0]
    assert LAMBDA in calls and "std::" not in calls and "allocator<" not in report


def test_a_terminal_starts_with_the_readable_view(callbacks):
    child = pexpect.spawn(str(BACKTRAIL), ["replay", "-q", str(callbacks)], encoding="utf-8",
                          timeout=TIMEOUT, env={**os.environ, "TERM": "dumb", "NO_COLOR": "1"})
    child.sendline("call-history /cu")
    child.expect_exact(LAMBDA)
    child.expect_exact("skip disable")
    assert "std::" not in child.before
    close_terminal(child)
    piped = backtrail("replay", "-q", callbacks, input="call-history /u 1,99999\n").stdout
    assert "std::allocator<" in piped


def test_under_monitor(callbacks):
    need("gdb")
    output = backtrail("gdb", "-nx", "-q", "-batch", "-ex", "monitor skip system", "-ex",
                       f"monitor {SHORT}", "-ex", "monitor call-history /cno", "--", callbacks)
    assert f"  {LAMBDA}" in output.stdout + output.stderr


@pytest.mark.long
@pytest.mark.parametrize("source_name, command, expected", [
    ("closures.rs", ["rustc", "-g"],
     {"closures::main", "closures::main::{closure at closures.rs:16}", "closures::first",
      "closures::Price::fmt"}),
    ("sorting.go", ["go", "build"], {"main.init.0", "main.main", "main.main.func1", "main.first"}),
])
def test_rust_and_go(tmp_path, source_name, command, expected):
    if command[0] == "rustc" and run(need("rustc"), "-V", env=RUSTUP, check=False).returncode:
        pytest.skip("rustc has no toolchain")
    program = tmp_path / source_name.partition(".")[0]
    run(need(command[0]), *command[1:], "-o", program, PROGRAMS / source_name, env=RUSTUP)
    assert set(rows(record(tmp_path, program), SHORT, "skip system", EVERYTHING,
                    "call-history")) == expected
