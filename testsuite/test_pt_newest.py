"""Decoding only the end of Intel PT: with --newest, and for the first page on a terminal."""

import os
import re

import pexpect
import pytest

from intel_support import (addresses, gaps, needs_libipt, needs_x86, parts_between_gaps, pt_file,
                           traced)
from intel_trace import PSB, PT
from support import BACKTRAIL, backtrail, info
from test_perf_data import LONG, schedule
from test_perf_recorder import loop, turn
from test_prompt import PROMPT
from test_pt_quirks import LOOP_TRUTH

pytestmark = [needs_x86, needs_libipt]
MIB = 1 << 20


def assert_is_the_end(path, truth, *options):
    before, after = parts_between_gaps(path, *options)
    assert not before and 0 < len(after) < len(truth) and after == truth[-len(after):]


@pytest.fixture
def long_run(build):
    program, truth = traced(build, LONG)
    return program, truth, PT(program).run(truth).take()


@pytest.mark.parametrize("size", [1, 700])
def test_decoding_begins_at_the_psb_before(tmp_path, long_run, size):
    program, truth, trace = long_run
    data = pt_file(program, b"")
    for offset in range(0, len(trace), 512):
        data.auxtrace(trace[offset:offset + 512].ljust(512, b"\0"))
    path = data.save(tmp_path)
    assert_is_the_end(path, truth, "--newest", size)
    assert "only the newest part" in gaps(path, "--newest", size)[0]["text"]

    (tmp_path / "raw").write_bytes(trace + bytes(40000))
    options = ("--elf", program.path, "--newest", 40000 + size)
    assert_is_the_end(tmp_path / "raw", truth, *options)
    kept = 40000 + len(trace) - trace.rindex(PSB, 0, len(trace) - size + len(PSB))
    assert f"newest {kept} of" in info(tmp_path / "raw", *options)["facts"]["decoded"]
    assert_is_the_end(tmp_path / "raw", truth, "--elf", program.path, "--newest", size)


def test_a_short_trace_stays_whole(tmp_path, long_run):
    program, truth, trace = long_run
    path = pt_file(program, trace).save(tmp_path)
    assert parts_between_gaps(path, "--newest", "1M") == [truth]
    assert "decoded" not in info(path, "--newest", "1M")["facts"]


def test_snapshots_still_lose_their_overlap(tmp_path, long_run):
    program, truth, _ = long_run
    pt = PT(program, tsc=1000)
    trace = b""
    for start in range(0, len(truth), 200):
        trace += pt.time(pt.tsc + 1000).run(truth, start, start + 200).take()
    trace = trace[trace.index(PSB):]
    fifth = len(trace) // 40 * 8
    data = pt_file(program, b"", snapshot=True)
    for start, stop in (0, 2 * fifth), (fifth, 4 * fifth), (2 * fifth, None):
        data.auxtrace(trace[start:stop], offset=start)
    before, older, newer = parts_between_gaps(data.save(tmp_path), "--newest", 3 * fifth + 100)
    kept = older + newer
    assert not before and older and newer and len(kept) < len(truth) and kept == truth[-len(kept):]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("size", [1500, 2500, 3500])
def test_a_thread_that_changes_cpus_has_no_hole(build, tmp_path, timed, size):
    data, truths = schedule(build, cpu_wide=False, timed=timed)
    path = data.save(tmp_path)
    threads = info(path, "--newest", size)["threads"]
    assert threads
    for thread in threads:
        found = addresses(path, "--newest", size, "--thread", thread["id"])
        assert found and found == truths[thread["tid"]][-len(found):] and thread["gaps"] == 1


def test_histories_begin_where_a_wrapped_snapshot_does(tmp_path):
    """The thread's turns before that are left out, also those on a CPU that has them all."""
    data = loop(tmp_path, timed=True, per_cpu=True, snapshot=True)
    turns = [turn(data, cpu, 1000 * (index + 1)) for index, cpu in enumerate([0, 1, 0, 0, 1])]
    data.auxtrace(turns[1] + turns[4], cpu=1)
    data.auxtrace(turns[0] + bytes(400), cpu=0)
    data.auxtrace(turns[2][-3:] + turns[3] + bytes(400), cpu=0)
    assert parts_between_gaps(data.save(tmp_path), "--newest", 300) == [[], LOOP_TRUTH[:6] * 2]


def test_what_is_saved_stays_marked(tmp_path, long_run):
    program, truth, trace = long_run
    saved = tmp_path / "saved.trail"
    backtrail("replay", "-batch", "-ex", f"record save {saved}", "--newest", 500,
              pt_file(program, trace).save(tmp_path))
    assert_is_the_end(saved, truth)
    assert "for Intel PT only" in backtrail("info", "--newest", 500, saved).stderr


@pytest.mark.parametrize("size", ["0", "much"])
def test_a_bad_size(size):
    assert backtrail("info", "--newest", size, "absent", check=False).returncode == 2


def padded_file(directory, trace, padding):
    """TRACE after a hole of PADDING bytes, which are quickly written but have to be read."""
    with open(directory / "raw", "wb") as file:
        file.seek(padding)
        file.write(trace)
    return directory / "raw"


def open_on_terminal(program, path):
    return pexpect.spawn(str(BACKTRAIL), ["replay", "--elf", str(program.path), str(path)],
                         encoding="utf-8", timeout=60, env={**os.environ, "TERM": "dumb"})


def last_row(text):
    number, address = re.findall(r"^(\d+)\s+(0x\w+)", text, re.MULTILINE)[-1]
    return int(number), int(address, 16)


def shown_until(terminal, text):
    terminal.expect_exact(text)
    return terminal.before


@pytest.fixture
def two_laps(long_run):
    """The program twice, further apart than the first page reaches."""
    program, truth, trace = long_run
    return program, truth, trace + trace + bytes(MIB // 2)


def test_a_terminal_gets_the_last_page_first_and_then_the_true_numbers(tmp_path, two_laps):
    program, truth, trace = two_laps
    path = padded_file(tmp_path, trace, 32 * MIB)
    in_script = backtrail("replay", "-batch", "-ex", "record instruction-history", "--elf",
                          program.path, path)
    with open_on_terminal(program, path) as terminal:
        shown_until(terminal, "For now, the numbers count from near that end.")
        number, address = last_row(shown_until(terminal, "Decoding all of the trace."))
        assert number < len(truth) and address == truth[-1]
        assert "now count from the start" in shown_until(terminal, PROMPT)
        terminal.sendline("record instruction-history")
        assert last_row(shown_until(terminal, PROMPT)) == last_row(in_script.stdout)
        assert last_row(in_script.stdout) == (2 * len(truth) + 1, truth[-1])
        terminal.sendline("quit")
        terminal.expect(pexpect.EOF)


def test_ctrl_c_keeps_the_end(tmp_path, two_laps):
    program, truth, trace = two_laps
    path = padded_file(tmp_path, trace, 64 * 1024 * MIB)  # Reading that would take a minute.
    with open(path, "r+b") as file:
        file.write(trace)  # So that the file is recognised at once.
    with open_on_terminal(program, path) as terminal:
        early = last_row(shown_until(terminal, "Decoding all of the trace."))
        terminal.sendintr()
        assert "Only the end of the trace is decoded" in shown_until(terminal, PROMPT)
        terminal.sendline("record instruction-history")
        assert last_row(shown_until(terminal, PROMPT)) == early
        terminal.sendline("quit")
        terminal.expect(pexpect.EOF)
    path.unlink()
