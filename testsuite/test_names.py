"""Names stay text, and paths stay paths, whatever bytes they have."""

import json
import os
import re
import shutil
import subprocess

import pytest

from intel_support import needs_libipt, needs_x86
from support import BACKTRAIL, PROGRAMS, backtrail, batch, debug, need, replay, run

pytestmark = needs_x86

# Quotes, markup, shell and printf syntax, controls, a direction override, and invalid UTF-8.
HOSTILE = os.fsdecode(b"\x1b[2J\nFORGED\r\"'<i>&;%s%n$(>ran)`>ran`\x07\xc2\x9b\xe2\x80\xae\xff\\z")
FLAGS = ("-g", "-O1", "-foptimize-sibling-calls", "-nostdlib", "-static",
         "-Dnoipa=noinline", "-mstackrealign")
LOOKING = ["call-history /cil 1,99", "instruction-history /s 1,99", "record summary",
           "record find relay", "backtrace", "frame", "list", "disassemble /s", "x/3i $pc",
           "x/a $pc", "info threads", "info registers rip", "info record", "thread 1",
           "thread apply all backtrace", "break", "info breakpoints", "record goto begin",
           "continue", "reverse-finish", "step 9", "backtrace", "reverse-continue"]
ODD_PATHS = ["two words/déjà vu", "it's \"so\" $HOME; (a|b) #1 \\ *"]


def assert_is_text(output):
    text = output.decode()
    assert "FORGED" in text
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]|\nFORGED", text), text


def all_output(*arguments, **options):
    return backtrail(*arguments, text=False, stderr=subprocess.STDOUT, **options).stdout


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A crashing program whose path, thread, functions, source file and source text are hostile."""
    directory = tmp_path_factory.mktemp("hostile")
    source = directory / f"{HOSTILE}.c"
    source.write_bytes((PROGRAMS / "story.c").read_bytes().replace(
        b"*pointer = total;", b"*pointer = total; /* \x1b[2J\x07\xff */"))
    program = directory / HOSTILE
    # GCC would put the name, unescaped, in a comment beside inline assembly.
    run(need("clang"), *FLAGS, "-o", program, source)
    program.write_bytes(program.read_bytes().replace(b"fault\0", b"f\x1b\n;\xff\0"))
    run("objcopy", f"--redefine-sym=leaf={HOSTILE}", program)
    run("objcopy", "--strip-debug", program, directory / f"{HOSTILE}-bare")
    return program


@pytest.fixture(scope="module", params=["", "-bare"], ids=["dwarf", "symbols"])
def crash(hostile, request):
    """The program, its recording, and the crash report."""
    program = hostile.with_name(hostile.name + request.param)
    trail = hostile.with_name(program.name + ".trail")
    return program, trail, all_output("record", "-o", trail, "--", program, check=False)


def test_the_crash_report_is_text_and_its_command_is_safe(crash, tmp_path):
    _, trail, report = crash
    assert_is_text(report)
    command = report.decode().splitlines()[-1]
    result = run("bash", "-c", 'backtrail() { printf %s "$2"; };' + command, cwd=tmp_path,
                 text=False)
    assert result.stdout == bytes(trail)
    assert not (tmp_path / "ran").exists()


def test_the_prompt_prints_text(crash):
    program, trail, _ = crash
    live = ["starti", "handle SIGUSR1 nostop", "record btrace", "continue", *LOOKING]
    assert_is_text(all_output("debug", *batch(live), program, check=False))
    assert_is_text(all_output("replay", *batch(LOOKING), trail, check=False))
    assert_is_text(all_output("info", trail))


def test_exports_are_text(crash):
    program, trail, _ = crash
    readable = os.fsencode(program).decode(errors="replace")
    assert json.loads(all_output("info", "--json", trail))["program"] == readable
    assert_is_text(all_output("info", "--json", trail))

    lines = all_output("export", "--format", "jsonl", trail)
    assert_is_text(lines)
    assert {json.loads(line).get("module") for line in lines.splitlines()} == {readable, None}

    events = all_output("export", "--format", "perfetto", trail)
    assert_is_text(events)
    assert json.loads(events)["traceEvents"]

    stacks = all_output("export", "--format", "folded", trail)
    assert_is_text(stacks + b"=FORGED")
    assert all(re.fullmatch(rb"_start(;[^;]+){0,2} \d+", line) for line in stacks.splitlines())


@needs_libipt
def test_names_survive_perf_data(crash, tmp_path):
    _, trail, _ = crash
    exported = tmp_path / HOSTILE
    backtrail("export", "--format", "perf", "-o", exported, trail)
    assert_is_text(all_output("info", exported))
    assert_is_text(all_output("replay", *batch(LOOKING), exported, check=False))


def test_gdb_runs_nothing_that_a_name_holds(crash, tmp_path):
    need("gdb")
    program, trail, _ = crash
    looking = ["info threads", "echo @@@", "monitor record function-call-history /l 1,99"]
    running = ["handle SIGUSR1 nostop noprint", "continue", "run"]
    for operand, commands in (trail, looking), (program, running + looking):
        output = all_output("gdb", "-nx", *batch(commands), "--", operand, cwd=tmp_path)
        from_gdb, _, from_us = output.partition(b"@@@")
        assert not re.search(rb"XML|Undefined command|Python|Traceback", from_gdb), from_gdb
        assert_is_text(from_us)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [
    [HOSTILE], ["info", HOSTILE], ["info", f"--{HOSTILE}"], ["record", "--", HOSTILE],
    ["record", "--source", HOSTILE, "true"], ["record", "-o", f"{HOSTILE}/file", "true"],
    ["export", "--format", HOSTILE, "trace"], ["debug", "-batch", "-x", HOSTILE, "true"],
    ["debug", "-batch", "-ex", "break " + HOSTILE.replace("\n", ""), "true"],
    ["gdb", HOSTILE], ["serve", "--trace", HOSTILE, "-"],
], ids=lambda arguments: "-".join(arguments)[:14].encode(errors="replace").decode())
def test_messages_are_text(arguments, tmp_path):
    assert_is_text(all_output(*arguments, check=False, cwd=tmp_path))


@pytest.fixture(params=ODD_PATHS, ids=["accents", "punctuation"])
def odd(request, build, tmp_path):
    """A program with an odd name, in a directory with another."""
    directory = tmp_path / request.param
    directory.mkdir(parents=True)
    program = directory / "my café"
    shutil.copy(build("calls"), program)
    return program


def test_odd_paths_at_the_prompt(odd):
    directory = odd.parent
    trail = directory / "sauvé 1.trail"
    script = directory / "à faire.txt"
    script.write_text(f"start\nrecord btrace\ncontinue\nrecord save {trail}\n")
    debug(odd, f"source {script}", env={"TMPDIR": str(directory), "HOME": str(directory)})
    assert "leaf ran 5 times" in replay(trail, "record find leaf").stdout
    assert str(odd) in backtrail("info", trail).stdout

    backtrail("export", "--format", "folded", "-o", directory / "é f", trail)
    assert "main;" in (directory / "é f").read_text()

    backtrail("record", "--", odd, cwd=directory, check=False)
    assert len(list(directory.glob("my café.*.trail"))) == 1


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_odd_paths_in_gdb(odd, locale, tmp_path_factory):
    need("gdb")
    # Short enough to hold a socket.
    temporary = tmp_path_factory.mktemp("t") / "é t'"
    temporary.mkdir()
    copy = odd.with_name("back trail")
    shutil.copy(BACKTRAIL, copy)
    trail = odd.with_name("sauvé 1.trail")

    def in_gdb(commands, *operands):
        return run(copy, "gdb", "-nx", *batch(commands), "--", *operands,
                   env={"TMPDIR": str(temporary), "LC_ALL": locale}).stdout

    visit = ["continue", "record function-call-history 1,9999"]
    output = in_gdb(["break leaf", *visit, f"monitor record save {trail}", "delete", "tbreak main",
                     "run", "break leaf", *visit], odd, "an argument")
    assert len(re.findall(r"(?m)^\d+\tleaf$", output)) == 2
    assert re.search(r"#0 +leaf .* at calls.c", in_gdb(["backtrace"], trail))
    assert not list(temporary.iterdir())
