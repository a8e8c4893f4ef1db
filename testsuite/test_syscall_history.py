"""`record syscall-history`, `record find-output`, and system calls in the exports."""

import json
import re

import pytest

import trail_reader
from full_recordings import in_our_gdb, needs_values
from support import PROGRAMS, backtrail, debug, need, replay, run

pytestmark = needs_values

SOURCE = (PROGRAMS / "many_calls.c").read_text().splitlines()
ALL = "1,999999999"
# strace looks further into the arguments of the other calls.
ALIKE = ("openat,write,writev,read,readv,lseek,close,access,symlink,readlink,unlink,socket,connect,"
         "socketpair,sendto,mmap,mprotect,munmap,exit_group,execve")


def place(tag):
    [number] = [n for n, text in enumerate(SOURCE, 1) if text.endswith(f"/* {tag} */")]
    return f"at many_calls.c:{number}"


@pytest.fixture(scope="module")
def program(build):
    return build("many_calls", "-pthread", "-w")


def record(program, directory, mode, *arguments):
    trail = directory / f"{mode}.trail"
    backtrail("record", f"--{mode}", "-o", trail, "--", program, *arguments, check=False,
              cwd=directory)
    return trail


@pytest.fixture(scope="module")
def trail(program, tmp_path_factory):
    return record(program, tmp_path_factory.mktemp("calls"), "full")


def rows(output):
    return [line.split("\t") for line in output.splitlines() if re.match(r"\d+\t\S+[( ]", line)
            and not re.match(r"\d+\tin ", line)]


def history(trail, *arguments):
    return rows(replay(trail, *(f"record syscall-history {each}" for each in arguments)).stdout)


def texts(listed):
    return [row[1] for row in listed]


def normal(text):
    """Without strace's padding, and without what changes from run to run."""
    text = re.sub(r" /\* \d+ vars \*/", "", re.sub(r"\) +=", ") =", text))
    return re.sub(r"0x[0-9a-f]{9,}", "ADDRESS", text)


def test_it_agrees_with_strace(program, tmp_path):
    log = tmp_path / "strace.log"
    run(need("strace"), "-o", log, program, "/bin/true", cwd=tmp_path)
    # Without the exec that starts it. The wait for the thread may or may not be needed.
    theirs = [normal(line) for line in log.read_text().splitlines()[1:]
              if not line.startswith("futex")]
    listed = history(record(program, tmp_path, "full", "/bin/true"), ALL)
    ours = [normal(text) for text in texts(listed) if not text.startswith("futex")]

    def names(lines):
        return [re.match(r"\w+|--- \w+|\+\+\+ .*", line)[0] for line in lines]

    def alike(lines):
        return [line for line in lines if line.partition("(")[0] in ALIKE.split(",")]

    assert names(ours) == names(theirs)
    assert alike(ours) == alike(theirs) and len(alike(ours)) > 50


def test_rows_have_numbers_and_calling_lines(trail):
    [(number, text, caller)] = history(trail, "writev")
    assert text.startswith('writev(3, [{iov_base="gathered "')
    assert caller.endswith(place("gathered"))
    shown = replay(trail, f"record goto {number}", "x/i $pc", "info registers rax").stdout
    assert "syscall" in shown and re.search(r"rax +0x14 ", shown)


def test_filters(trail):
    failed = texts(history(trail, f"/f {ALL}"))
    assert failed == [text for text in texts(history(trail, ALL)) if ") = -1 E" in text]
    assert texts(history(trail, "/f close, WRITE")) == [
        "write(3, 0x8, 1) = -1 EFAULT (Bad address)", "close(99) = -1 EBADF (Bad file descriptor)"]
    assert [text.split()[1] for text in texts(history(trail, "signal"))] == [
        "SIGUSR1", "SIGWINCH", "SIGSEGV"]
    assert texts(history(trail, "/s3 sendto"))[1].startswith('sendto(4, "it "..., 7,')
    assert "Unknown syscall name 'nosuch'." in replay(
        trail, "record syscall-history nosuch", check=False).stderr


def test_paging(trail):
    everything = history(trail, ALL)
    assert texts(everything[-2:]) == ["--- SIGSEGV {si_code=SEGV_MAPERR, si_addr=0x8} ---",
                                      "+++ killed by SIGSEGV +++"]
    assert history(trail, "", "-") == everything[-10:] + everything[-20:-10]
    assert history(trail, "1", "+", "") == everything[:30]
    assert history(trail, f"{everything[5][0]},-3") == everything[3:6]
    assert history(trail, "", "writev")[10][1].startswith("writev(")
    assert "At the end" in replay(trail, *["record syscall-history"] * 2).stdout
    shown = replay(trail, "set record syscall-history-size 0", "record syscall-history").stdout
    assert rows(shown) == everything


def test_without_values_it_has_names_and_lines(program, trail, tmp_path):
    plain = record(program, tmp_path, "all")
    result = replay(plain, f"record syscall-history {ALL}")
    assert "has no values" in result.stderr

    def own_calls(listed):
        return [(row[1].partition("(")[0], row[2]) for row in listed
                if len(row) == 3 and not row[1].startswith("futex")]

    # The number for syscall() passes through memory, as that function is bound on its first call.
    assert own_calls(rows(result.stdout)) == [
        ("unknown" if caller.endswith(place("by number")) else name, caller)
        for name, caller in own_calls(history(trail, ALL))]
    assert "writev(...) = ?" in result.stdout and "--- SIGUSR1 ---" in result.stdout
    for command in ("record syscall-history /f", "record find-output first"):
        assert "values" in replay(plain, command, check=False).stderr


def test_lost_values_are_not_shown(trail, tmp_path):
    values = trail_reader.Values(trail)
    values.alter(next(event for event in values.events if "sent_hash" in event.places), "sent_hash")
    values.save(tmp_path / "altered.trail")
    result = replay(tmp_path / "altered.trail", "record syscall-history write",
                    "record find-output is longer than", check=False)
    assert re.search(r"write\(3, 0x\w+, 44\) = 44", result.stdout)
    assert "Values are unavailable" in result.stderr
    assert re.search(r"The data of \d+ writes? is not known", result.stderr)


def test_find_output_leads_to_the_printf(trail):
    shown = replay(trail, "record find-output second line 1", "info record").stdout
    [(number, text, caller)] = rows(shown)[:1]
    assert text == r'write(1, "first line 1\nsecond line 1\n", 27) = 27'
    assert caller.endswith(place("flush")) and f"At instruction {number}." in shown
    producer = re.search(rf'by printf, called in main {place("second")}: "(.*)"', shown)[1]
    assert f"main () {place('second')}" in replay(trail, producer, "backtrace").stdout


def test_find_output_goes_from_one_to_the_next(trail):
    result = replay(trail, *["record find-output first line"] * 3)
    assert re.findall(r'write\(1, "first line (\d)', result.stdout) == ["0", "1", "0"]
    assert result.stderr.count("this is the first") == 1


@pytest.mark.parametrize("text, tag, words", [
    ("red in t", "gathered", "byte 5 of this call."),
    (r'"two\n"', "gathered", "byte 12 of this call."),
    ("split text", "split", "spread over 2 calls"),
    ("a thread", "thread", "[Switching to thread 2 ("),
    ("line", "flush", "writes it 2 times"),
])
def test_find_output_in_other_calls(trail, text, tag, words):
    shown = replay(trail, f"record find-output {text}").stdout
    assert rows(shown)[0][2].endswith(place(tag)) and words in shown


@pytest.mark.parametrize("text", ["never flushed", "splbetween", "First line"])
def test_find_output_invents_nothing(trail, text):
    result = replay(trail, f"record find-output {text}", check=False)
    assert "No recorded call wrote" in result.stderr


def test_in_a_live_process(program, tmp_path):
    shown = debug(program, "break use_files", "run", "record full", "break use_sockets", "continue",
                  "record syscall-history close", "record find-output gathered", "record goto end",
                  "next", "next", "record syscall-history connect", cwd=tmp_path).stdout
    assert [text.partition("(")[0] for text in texts(rows(shown)) if ") = " in text] == [
        "close", "close", "writev", "connect"]


def test_in_gdb(trail):
    monitored, typed, found, frame = in_our_gdb(
        trail, "monitor record syscall-history writev", "record syscall-history /f close",
        "record find-output a thread", "backtrace")
    assert rows(monitored) == history(trail, "writev") and "EBADF" in typed
    assert "sendmsg(" in found and place("thread") in frame


def test_exports(trail):
    listed = [(int(row[0]), row[1]) for row in history(trail, ALL)[:-1]]
    lines = [json.loads(line) for line in
             backtrail("export", "--format", "jsonl", "--thread", 1, trail).stdout.splitlines()]
    calls = [line for line in lines if line["type"] in ("syscall", "signal")]
    assert [(line.get("instruction") or line["before"], line["text"]) for line in calls] == listed
    assert {"name": "close", "result": -9, "error": "EBADF"}.items() <= next(
        line for line in calls if line["text"].startswith("close(99)")).items()
    segment = None
    for line in lines:
        segment = line if line["type"] == "segment" else segment
        if line["type"] == "syscall":
            assert segment["first"] <= line["instruction"] <= segment["last"]

    chosen = f"{listed[30][0]},{listed[32][0]}"
    events = json.loads(backtrail("export", "--format", "perfetto", "--range", chosen,
                                  trail).stdout)["traceEvents"]
    assert [(event["ts"], event["args"]["text"]) for event in events
            if event.get("args", {}).get("kind") == "syscall"] == listed[30:33]
