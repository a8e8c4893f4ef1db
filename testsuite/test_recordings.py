""".trail files as users meet them: saved, moved, cut short, damaged, described and exported."""

import json
import os
import re
import resource
import shutil
import signal
import stat
import struct
import subprocess
import time
from collections import Counter

import pytest

import trail_reader
from support import BACKTRAIL, TIMEOUT, TOP, backtrail, debug, info, replay, run
from transcript import calls, frames, instructions, position, sections

FIXTURE = TOP / "testsuite" / "fixtures" / "version-1.trail"
STORY = ("story", "-O1", "-foptimize-sibling-calls", "-nostdlib", "-static")
DRAIN = "set record btrace on-overflow drain"
FORMATS = ["addresses", "jsonl", "perfetto", "folded"]
TICKS = 200_000


def record_all(trail, *command, source=None):
    choice = ["--source", source.name] if source else []
    backtrail("record", "--all", *choice, "-o", trail, "--", *command, check=False,
              env=source and source.env)
    return trail


def export(name, trail, *options):
    return backtrail("export", "--format", name, *options, trail).stdout


def rows(trail, *options):
    return [json.loads(line) for line in export("jsonl", trail, *options).splitlines()]


def folded(trail, *options):
    lines = export("folded", trail, *options).splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def chunks(trail):
    return [record for record in trail_reader.records(trail.read_bytes())
            if record.kind == trail_reader.CHUNK]


def flip_byte(trail, offset):
    data = bytearray(trail.read_bytes())
    data[offset] ^= 0xff
    trail.write_bytes(data)


@pytest.fixture(scope="module")
def many_chunks(build, tmp_path_factory):
    trail = tmp_path_factory.mktemp("ticks") / "ticks.trail"
    return record_all(trail, build("ticks", "-static"), TICKS)


@pytest.fixture
def copy(many_chunks, tmp_path):
    return tmp_path / shutil.copy(many_chunks, tmp_path)


def test_version_1_opens_in_every_release():
    assert export("addresses", FIXTURE) == FIXTURE.with_suffix(".addresses").read_text()
    text = replay(FIXTURE, "call-history /c 8,14", "info registers rip", "record goto 55",
                  "record goto 63", "backtrace").stdout
    assert calls(text)[:7] == [(1, "relay"), (2, "leaf"), (0, "_start"), (1, "on_signal"),
                               (1, "restore"), (0, "_start"), (1, "fault")]
    assert "0x401045 <fault+6>" in text and "on_signal () at story.c:36" in text
    assert "call_kernel" in frames(text)
    assert info(FIXTURE)["threads"][0]["signal"] == signal.SIGSEGV


def test_every_source_makes_the_same_recording(build, source, steptrace, tmp_path):
    trail = record_all(tmp_path / "story.trail", build(*STORY), source=source)
    run(steptrace, "-o", tmp_path / "truth", build(*STORY), check=False)
    assert export("addresses", trail) == (tmp_path / "truth").read_text()
    assert list(folded(trail)) == list(folded(FIXTURE))
    assert stat.S_IMODE(trail.stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["coroutines", "long_jump", "handled"])
def test_the_specification_is_enough_to_read_a_file(build, tmp_path, name):
    trail = record_all(tmp_path / "t.trail", build(name, "-static"))
    read = trail_reader.Trail(trail)
    lowest = min(level for _, level, _ in read.rows)
    assert read.addresses == [int(line, 16) for line in export("addresses", trail).split()]
    assert [(first, level - lowest, name) for first, level, name in read.rows] == [
        (row["first"], row["level"], row["function"]) for row in rows(trail) if "level" in row]


def test_a_rebuilt_program_does_not_change_the_past(build, tmp_path):
    program = shutil.copy(build("calls", "-static"), tmp_path)
    trail = record_all(tmp_path / "t.trail", program)
    questions = ["break leaf", "reverse-continue", "backtrace", "instruction-history /sr 1,9",
                 "call-history /cli"]
    before = replay(trail, *questions).stdout
    shutil.copy(build("ticks"), program)
    assert replay(trail, *questions).stdout == before
    assert frames(before)[:2] == ["leaf", "main"]


def test_info_counts_what_the_exports_hold(build, tmp_path):
    trail = record_all(tmp_path / "t.trail", build("two_workers", "-static"))
    threads = info(trail)["threads"]
    assert [(thread["id"], thread["gaps"]) for thread in threads] == [(1, 0), (2, 0), (3, 0)]
    for thread in threads:
        only = ("--thread", thread["id"])
        assert export("addresses", trail, *only).count("\n") == thread["instructions"]
        assert sum(folded(trail, *only).values()) == thread["instructions"]
        assert sum("level" in row for row in rows(trail, *only)) == thread["functions"]
    assert export("addresses", trail) == export("addresses", trail, "--thread", 1)
    assert sum(folded(trail).values()) == sum(thread["instructions"] for thread in threads)
    assert f"{threads[2]['instructions']} instructions" in backtrail("info", trail).stdout


def test_perfetto_slices_nest_as_the_folded_stacks_do(build, tmp_path):
    trail = record_all(tmp_path / "t.trail", build("coroutines", "-static"))
    stack, since, counts = [], 0, Counter()
    for event in json.loads(export("perfetto", trail))["traceEvents"]:
        if event["ph"] not in "BE":
            continue
        assert event["ts"] >= since
        if stack and event["ts"] > since:
            counts[";".join(stack)] += event["ts"] - since
        since = event["ts"]
        stack = stack + [event["name"]] if event["ph"] == "B" else stack[:-1]
    assert not stack and counts == folded(trail)
    assert {re.split("main;|__start_context;", name)[-1] for name in counts
            if name.endswith("note")} == {"note", "ping;note", "pong;note"}


def test_a_range_starts_with_its_callers():
    assert export("addresses", FIXTURE, "--range", "23,27").split() == export(
        "addresses", FIXTURE).split()[22:27]
    assert folded(FIXTURE, "--range", "23,27") == {"_start;relay;leaf": 3, "_start": 2}
    assert [(row["first"], row["last"]) for row in rows(FIXTURE, "--range", "23,27")] == [
        (23, 25), (26, 27)]


def test_deep_stacks_fold(build, tmp_path):
    trail = record_all(tmp_path / "t.trail", build("deep", "-static"), 100_000)
    stacks = folded(trail)
    assert sum(stacks.values()) == info(trail)["threads"][0]["instructions"]
    assert any(stack.endswith("descend;[deeper];bottom") for stack in stacks)


def test_names_stay_text(build, tmp_path):
    name = 'a";\n\x1b[2J\\z'
    program = tmp_path / name.replace("\n", "")
    run("objcopy", "--strip-debug", f"--redefine-sym=leaf={name}", build(*STORY), program)
    trail = record_all(tmp_path / "t.trail", program)
    assert info(trail)["program"] == str(program)
    assert name in {row.get("function") for row in rows(trail)}
    events = json.loads(export("perfetto", trail))["traceEvents"]
    assert name in {event.get("name") for event in events}
    assert max(stack.count(";") for stack in folded(trail)) == 2
    assert "\x1b" not in backtrail("info", trail).stdout + export("folded", trail)


@pytest.mark.parametrize("name", FORMATS)
def test_exports_end_quietly_on_a_closed_pipe(many_chunks, name):
    reading, writing = os.pipe()
    os.close(reading)
    result = backtrail("export", "--format", name, many_chunks, stdout=writing)
    os.close(writing)
    assert result.stderr == ""


def test_a_recording_can_come_through_a_pipe(many_chunks):
    piped = backtrail("info", "--json", "-", input=many_chunks.read_bytes(), text=False)
    assert json.loads(piped.stdout) == info(many_chunks)


@pytest.mark.parametrize("options, status, message", [
    ([], 2, "--format is missing"),
    (["--format", "svg"], 2, "no format 'svg'"),
    (["--format", "jsonl", "--range", "9,3"], 2, "ends before it begins"),
    (["--format", "jsonl", "--range", "9"], 2, "FIRST,LAST"),
    (["--format", "jsonl", "--thread", "0"], 2, "start at 1"),
    (["--format", "jsonl", "--thread", "2"], 1, "no thread 2"),
    (["--format", "jsonl", "--range", "67,99"], 1, "numbered 1 to 66"),
])
def test_a_failed_export_keeps_the_earlier_file(tmp_path, options, status, message):
    (tmp_path / "out").write_text("earlier")
    result = backtrail("export", *options, "-o", tmp_path / "out", FIXTURE, check=False)
    assert result.returncode == status and message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_an_export_never_replaces_its_trace(copy, many_chunks):
    result = backtrail("export", "--format", "jsonl", "-o", copy, copy, check=False)
    assert result.returncode == 1 and copy.read_bytes() == many_chunks.read_bytes()


@pytest.mark.parametrize("content, message", [
    (b"", "is empty"),
    (b"hello\n", "is not a .trail file"),
    (trail_reader.MAGIC, "cut short"),
    (trail_reader.MAGIC + struct.pack("<I", 1) + bytes(100), "nothing in it can be read"),
    (trail_reader.MAGIC + struct.pack("<I", 3), "version 3 recording, from a newer backtrail"),
])
def test_files_that_cannot_be_read(tmp_path, content, message):
    (tmp_path / "t.trail").write_bytes(content)
    result = backtrail("info", tmp_path / "t.trail", check=False)
    assert result.returncode == 1 and "t.trail" in result.stderr and message in result.stderr


def limit_file_size(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_keeps_the_history_and_the_earlier_file(copy, many_chunks):
    result = replay(copy, f"record save {copy}", "record goto 9", "info record", check=False,
                    preexec_fn=limit_file_size(1000))
    assert result.returncode == 1 and "File too large" in result.stderr
    assert position(result.stdout) == 9
    assert [path.read_bytes() for path in copy.parent.iterdir()] == [many_chunks.read_bytes()]


def test_saving_follows_a_link_and_fills_a_pipe(tmp_path):
    (tmp_path / "real").write_text("earlier")
    (tmp_path / "link").symlink_to("real")
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["cat", tmp_path / "pipe"], stdout=subprocess.PIPE) as reader:
        replay(FIXTURE, f"record save {tmp_path}/link", f"record save {tmp_path}/pipe")
        assert reader.stdout.read() == (tmp_path / "real").read_bytes()
    assert (tmp_path / "link").is_symlink() and rows(tmp_path / "real") == rows(FIXTURE)


def test_a_killed_recorder_leaves_a_file_that_opens(build, tmp_path):
    trail = tmp_path / "t.trail"
    command = [BACKTRAIL, "record", "--all", "-o", trail, build("ticks", "-static"), "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as recorder:
        try:
            assert recorder.stdout.readline() == b"ready\n"
            deadline = time.monotonic() + TIMEOUT
            while info(trail)["threads"][0]["instructions"] < TICKS:
                assert time.monotonic() < deadline
        finally:
            os.killpg(recorder.pid, signal.SIGKILL)
    result = replay(trail, "break tick", "reverse-continue", "backtrace")
    assert "cut short" in result.stderr
    assert frames(result.stdout)[:3] == ["tick", "work", "main"]


def test_a_file_cut_short_opens_up_to_its_last_whole_chunk(copy, many_chunks):
    third = chunks(copy)[2]
    os.truncate(copy, third.body_offset + 1)
    kept = trail_reader.chunk_head(third).first - 1
    assert export("addresses", copy) == export("addresses", many_chunks, "--range", f"1,{kept}")
    assert "cut short" in backtrail("info", copy).stderr


def test_damage_costs_only_the_chunk_that_is_hit(copy, many_chunks):
    hit = chunks(copy)[2]
    head = trail_reader.chunk_head(hit)
    after = head.first + head.instructions
    flip_byte(copy, hit.body_offset + len(hit.body) // 2)

    whole, = info(many_chunks)["threads"]
    damaged, = info(copy)["threads"]
    assert damaged["gaps"] == 1
    assert damaged["instructions"] == whole["instructions"] - head.instructions
    assert [(row["first"], row["last"], row["reason"]) for row in
            rows(copy, "--range", f"{head.first - 9},{after + 9}") if row["type"] == "gap"] == [
        (head.first, after - 1, "damaged-file")]

    listing = replay(copy, f"instruction-history {head.first - 1},{after}")
    assert [number for number, _ in instructions(listing.stdout)] == [head.first - 1, after]
    assert listing.stdout.count("\n") == 3 and f"offset {hit.body_offset}" in listing.stderr
    around = f"{head.segments_before},{head.segments_before + head.segments + 1}"
    assert replay(copy, f"call-history {around}").stdout.count("\n") == 3
    stepped = replay(copy, f"record goto {after}", "reverse-stepi", "info record").stdout
    assert position(stepped) == head.first - 1
    later = f"instruction-history {after},+20"
    assert replay(copy, later).stdout == replay(many_chunks, later).stdout


def test_opening_reads_only_what_is_asked_for(copy):
    for chunk in chunks(copy)[1:-1]:
        flip_byte(copy, chunk.body_offset + len(chunk.body) - 1)
    result = replay(copy, "instruction-history", "record goto 5", "backtrace")
    assert "damaged" not in result.stderr
    assert info(copy)["threads"][0]["gaps"] > 1


def test_the_memory_limit_drops_the_oldest_and_says_so(build):
    result = debug(build("ticks", "-static"), "start", DRAIN, "set record btrace memory-limit 4k",
                   "record btrace", "break done", "continue", "info record", "record goto begin",
                   "backtrace", "record goto 1", args=[20 * TICKS], check=False)
    assert result.stderr.count("memory limit") == 1 and "dropped" in result.stderr.splitlines()[-1]
    assert int(re.search(r"Lowest recorded instruction number is (\d+)", result.stdout)[1]) > TICKS
    assert frames(result.stdout)[-2:] == ["work", "main"]


def test_numbers_pass_32_bits(build, tmp_path):
    trail = record_all(tmp_path / "t.trail", build("long_haul", "-nostdlib", "-static"))
    total = 1 + 18_000_000 * 252 + 3
    assert info(trail)["threads"][0]["instructions"] == total
    text = replay(trail, f"record goto {total - 1}", "reverse-stepi", "info record").stdout
    assert position(text) == total - 2


def test_catching_in_optimised_code_does_not_drift(build, tmp_path):
    trail = record_all(tmp_path / "t.trail", build("cold_catch", "-O2", "-static"))
    caught, = [stack for stack in folded(trail) if stack.endswith(";note()")]
    assert caught.endswith("__libc_start_call_main;main();note()")


def test_coroutine_levels_do_not_drift(build, source):
    *_, listing = sections(build("coroutines", "-static"), "start", source.record, "continue",
                           "call-history /cu 1,999", source=source)
    levels = {name: {level for level, each in calls(listing) if each == name}
              for name in ("main", "ping", "pong")}
    assert [len(each) for each in levels.values()] == [1, 1, 1]
    assert levels["ping"] == levels["pong"]
