"""Version 2 of the .trail format as users meet it: old, copied, cut short, damaged and rebuilt."""

import json
import os
import platform
import resource
import shutil
import signal
import struct
import subprocess
import time

import pytest

import trail_reader
from full_recordings import verify
from support import (BACKTRAIL, TIMEOUT, TOP, backtrail, batch, built_with, debug, info, need,
                     replay, run)
from transcript import frames

FIXTURE = TOP / "testsuite" / "fixtures" / "version-2.trail"
WITHOUT_VALUES = FIXTURE.with_name("version-1.trail")
FORMATS = ["addresses", "jsonl", "perfetto", "folded"]
OFTEN = {"BACKTRAIL_CHECKPOINT_MS": "20"}

needs_soft = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs soft")


def export(name, trail):
    return backtrail("export", "--format", name, trail).stdout


def record(trail, *command, **options):
    return backtrail("record", "--full", "-o", trail, "--", *command, check=False, **options)


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    """$TMPDIR, in which nothing may be left."""
    directory = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(directory))
    yield directory
    assert list(directory.iterdir()) == []


def test_version_2_opens_in_every_release():
    assert export("addresses", FIXTURE) == WITHOUT_VALUES.with_suffix(".addresses").read_text()
    values = info(FIXTURE)["values"]
    del values["bytes"]
    assert values == {"instructions": 66, "checkpoints": 2, "tail": 0, "system_calls": 4,
                      "slow_calls": 0, "damaged_records": 0, "losses": []}
    assert "Values: 66 instructions, 2 checkpoints" in backtrail("info", FIXTURE).stdout
    assert info(WITHOUT_VALUES)["values"] is None


@needs_soft
def test_a_recording_that_names_no_processor_draws_no_warning():
    shown = replay(FIXTURE, "record goto 30", "info registers rsp")
    assert "0x" in shown.stdout.splitlines()[-1] and "processor" not in shown.stderr


@needs_soft
def test_version_2_verifies_in_every_release():
    assert verify(FIXTURE) == {"instructions": 66, "verified": 66, "lost": []}


@pytest.mark.parametrize("name", ["addresses", "folded"])
def test_values_do_not_change_an_export(name):
    assert export(name, FIXTURE) == export(name, WITHOUT_VALUES)


@pytest.mark.skipif(not built_with("HAVE_LIBIPT"), reason="it needs libipt")
def test_a_recording_with_values_exports_to_perf(tmp_path):
    backtrail("export", "--format", "perf", "-o", tmp_path / "perf.data", FIXTURE)
    assert export("addresses", tmp_path / "perf.data") == export("addresses", FIXTURE)


def test_values_do_not_change_the_histories_at_the_prompt():
    commands = ["record instruction-history 1,66", "record function-call-history /cil 1,14"]
    shown, expected = (replay(trail, "echo @\\n", *commands).stdout.partition("@\n")[2]
                       for trail in (FIXTURE, WITHOUT_VALUES))
    # Only the kept copy of the program has the names of variables.
    assert shown.replace(" <total>", "") == expected and len(shown.splitlines()) > 80


def test_a_copy_has_the_same_values(tmp_path):
    copy = tmp_path / "copy.trail"
    replay(FIXTURE, f"record save {copy}")
    original, copied = trail_reader.Values(FIXTURE), trail_reader.Values(copy)
    for part in ("checkpoints", "pages", "files", "end"):
        assert getattr(copied, part) == getattr(original, part)
    assert [event.offset for event in copied.events] == [event.offset for event in original.events]
    piped = backtrail("info", "--json", "-", input=copy.read_bytes(), text=False)
    assert json.loads(piped.stdout) == info(FIXTURE)
    for name in FORMATS:
        assert export(name, copy) == export(name, FIXTURE)


@needs_soft
def test_a_recording_without_values_is_version_1(build, tmp_path):
    trail = tmp_path / "t.trail"
    backtrail("record", "--all", "-o", trail, "--", build("ticks", "-static"), 5)
    assert trail_reader.version(trail.read_bytes()) == 1


@needs_soft
def test_the_specification_is_enough_to_read_values(build, tmp_path):
    program, trail = build("full/rebuilt"), tmp_path / "t.trail"
    sent = record(trail, program, text=False).stdout
    values = trail_reader.Values(trail)
    last = values.checkpoints[-1]
    assert values.end == last.position and last.position.results == len(values.results) > 0
    assert last.position.time == len(trail_reader.Trail(trail).addresses)
    assert last.threads[0].siginfo[0] == signal.SIGSEGV

    call, = (event for event in values.events if event.kind == "syscall" and event.number == 1)
    assert (call.args[0], call.result, call.sent_size) == (1, len(sent), len(sent))
    assert call.sent_hash == trail_reader.hash_sent_bytes(sent)
    address = call.sent_address
    page = address - address % trail_reader.PAGE_SIZE
    index = len(values.checkpoints) - 1
    assert values.page_at(index, page)[address - page:].startswith(sent)
    seconds, _ = struct.unpack("<qq", sent)
    assert {seconds - 1, seconds} & set(values.results)

    number, = (number for number, file in values.files.items() if file.path == bytes(program))
    assert values.files[number].is_whole and values.whole_file(number) == program.read_bytes()


def test_the_specification_gives_the_hash_of_the_registers():
    events = trail_reader.Values(FIXTURE).events
    kill = next(event for event in events if event.kind == "syscall" and event.number == 62)
    # The signal's frame holds the registers as the call left them, from r8 on.
    frame = next(event for event in events if event.kind == "write").data
    *high, rdi, rsi, rbp, rbx, rdx, _, _, rsp = struct.unpack_from("<16Q", frame, 48)
    del high[3]
    assert kill.registers_hash == trail_reader.hash_registers([rbx, rdx, rsi, rdi, rbp, rsp, *high])


@needs_soft
def test_an_altered_event_is_a_loss(tmp_path):
    values = trail_reader.Values(FIXTURE)
    getpid = next(event for event in values.events if getattr(event, "number", None) == 39)
    values.alter(getpid, "result")
    values.save(tmp_path / "t.trail")
    assert info(tmp_path / "t.trail")["values"]["damaged_records"] == 0
    report = verify(tmp_path / "t.trail")
    assert report["verified"] == 0 and report["lost"]


@pytest.mark.parametrize("kind", [trail_reader.EVENTS, trail_reader.PAGES, trail_reader.CHECKPOINT])
def test_damaged_values_leave_the_history(tmp_path, kind):
    data, trail = bytearray(FIXTURE.read_bytes()), tmp_path / "t.trail"
    hit = next(each for each in trail_reader.records(FIXTURE.read_bytes()) if each.kind == kind)
    data[hit.body_offset + len(hit.body) // 2] ^= 1
    trail.write_bytes(data)
    assert f"damaged at offset {hit.body_offset}" in backtrail("info", trail).stderr
    assert info(trail)["values"]["damaged_records"] == 1
    assert export("folded", trail) == export("folded", FIXTURE)
    assert export("addresses", trail) == export("addresses", FIXTURE)
    assert frames(replay(trail, "record goto 63", "backtrace").stdout)[0] == "call_kernel"
    if platform.machine() == "x86_64":
        result = backtrail("verify", trail, check=False)
        assert result.returncode == 1
        assert f"offset {hit.body_offset}" in result.stdout + result.stderr


def check_start_of_recording(trail):
    described = info(trail)
    assert described["cut_short"] and described["values"]["checkpoints"] > 1
    report = verify(trail)
    assert report["verified"] >= described["values"]["instructions"] - described["values"]["tail"]
    if described["values"]["tail"]:
        assert "only their history and events" in backtrail("info", trail).stdout


@needs_soft
def test_a_killed_recorder_leaves_values_that_replay(build, tmp_path):
    trail = tmp_path / "t.trail"
    command = [BACKTRAIL, "record", "--full", "-o", trail, build("full/loops", "-pthread"), "mutex",
               str(10**12)]
    with subprocess.Popen(command, env={**os.environ, **OFTEN}, start_new_session=True) as recorder:
        try:
            deadline = time.monotonic() + TIMEOUT
            while "Values: " not in (text := backtrail("info", trail, check=False).stdout) or (
                    " 1 checkpoints" in text):
                assert time.monotonic() < deadline
        finally:
            os.killpg(recorder.pid, signal.SIGKILL)
    check_start_of_recording(trail)


@needs_soft
def test_a_file_cut_short_replays_up_to_its_last_checkpoint(build, tmp_path):
    trail = tmp_path / "t.trail"
    record(trail, build("full/loops", "-pthread"), "read", 300_000, env=OFTEN)
    whole = info(trail)["values"]["instructions"]
    chunks = [each for each in trail_reader.records(trail.read_bytes())
              if each.kind == trail_reader.CHUNK]
    os.truncate(trail, chunks[-1].body_offset)
    check_start_of_recording(trail)
    assert info(trail)["values"]["instructions"] < whole


@needs_soft
def test_a_disk_that_fills_keeps_the_start(build, tmp_path):
    trail, size = tmp_path / "t.trail", 2 << 20
    result = record(trail, build("full/loops", "-pthread"), "read", 1_000_000,
                    env={**OFTEN, "TMPDIR": str(tmp_path)},
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    assert result.returncode == 1 and "File too large" in result.stderr
    check_start_of_recording(trail)


@needs_soft
def test_a_live_process_is_saved_as_it_grows(build, tmp_path):
    first, second = tmp_path / "1.trail", tmp_path / "2.trail"
    debug(build("ticks"), "break main", "run", "record full", "break tick", "continue",
          f"record save {first}", "delete", "break done", "continue", f"record save {second}",
          args=[1000])
    early, late = verify(first), verify(second)
    assert early["lost"] == late["lost"] == [] and 0 < early["verified"] < late["verified"]


@needs_soft
def test_recording_into_a_pipe(build, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["cp", tmp_path / "pipe", tmp_path / "t.trail"]):
        record(tmp_path / "pipe", build("full/rebuilt"))
    report = verify(tmp_path / "t.trail")
    assert report["verified"] == report["instructions"] > 0


@pytest.fixture(params=["rebuilt", "deleted", "no build ID", "separate debug file"])
def orphan(request, build, tmp_path):
    """A recording of a crash, whose program is no longer what it was."""
    flags = ["-Wl,--build-id=none"] * (request.param == "no build ID")
    program, trail = tmp_path / "prog", tmp_path / "t.trail"
    shutil.copy(build("full/rebuilt", *flags), program)
    if request.param == "separate debug file":
        run(need("objcopy"), "--only-keep-debug", "prog", "prog.debug", cwd=tmp_path)
        run("objcopy", "--strip-all", "--add-gnu-debuglink=prog.debug", "prog", cwd=tmp_path)
    record(trail, program)
    for path in tmp_path.glob("prog*"):
        path.unlink()
    if request.param != "deleted":
        shutil.copy(build("full/rebuilt", "-DSPARE=9", *flags), program)
    return trail


@needs_soft
def test_symbols_come_from_the_kept_copy(orphan, scratch):
    assert "file rebuilt.c, line 23" in replay(orphan, "break never_called").stdout.replace(
        str(TOP / "testsuite" / "programs" / "full") + "/", "")
    program, = (module for module in info(orphan)["modules"] if module["path"].endswith("/prog"))
    assert program["kept"] == program["missing"]


@needs_soft
def test_gdb_shows_variables_after_a_rebuild(orphan, scratch):
    need("gdb")
    result = backtrail("gdb", "-nx", *batch(["print *job"]), "--", orphan)
    assert "{spare = {0}, total = 4711, result = 0x0}" in result.stdout
