"""The forms of perf.data, the order of its records, and where its code is found."""

import random
import re
import shutil
import struct

import pytest

from intel_support import (addresses, assert_only_what_ran, by_thread, gaps, needs_libipt,
                           needs_x86, numbers, parts_between_gaps, perf_script, pt_file, rows,
                           traced)
from intel_trace import PSB, PT, bts
from perf_data import PID, TRUNCATED, PerfData, compressed, record
from support import backtrail, info, replay, shared

pytestmark = [needs_x86, needs_libipt]
LONG = "-DROUNDS=150"
OTHER = "-DOTHER_BUILD"


@pytest.fixture
def sample(build):
    """A recording with one of each usual record, and its truth."""
    program, truth = traced(build)
    trace = PT(program).run(truth).take()
    data = PerfData.pt()
    data.comm("branches", is_exec=True)
    program.map(data)
    data.build_id(program.path, program.build_id)
    data.trace_start(PID)
    data.aux(0, len(trace))
    data.auxtrace(trace)
    data.exit()
    return data, truth


def test_the_usual_commands_work(sample, tmp_path):
    data, truth = sample
    path = data.save(tmp_path)
    described = info(path)
    assert [(t["tid"], t["name"], t["instructions"], t["gaps"]) for t in described["threads"]] == [
        (PID, "branches", len(truth), 0)]
    assert described["facts"]["records"] == (
        "COMM=1 EXIT=1 MMAP2=1 AUX=1 ITRACE_START=1 AUXTRACE_INFO=1 AUXTRACE=1 TOTAL=7")
    saved = tmp_path / "saved.trail"
    shown = replay(path, "break twice", "reverse-continue", "backtrace", f"record save {saved}")
    assert re.findall(r"^#\d.* (\w+) \(", shown.stdout, re.MULTILINE) == ["twice", "_start"]
    assert addresses(saved) == truth


def test_pipe_form(sample, tmp_path):
    data, truth = sample
    piped = backtrail("export", "--format", "addresses", "-", input=data.as_pipe(), text=False)
    assert numbers(piped.stdout) == truth
    (tmp_path / "piped").write_bytes(data.as_pipe())
    assert addresses(tmp_path / "piped") == truth


@pytest.mark.parametrize("kind", [81, 83])
def test_compressed_records(sample, tmp_path, kind):
    data, truth = sample
    data.compress(kind)
    assert parts_between_gaps(data.save(tmp_path)) == [truth]


def test_a_recording_that_was_never_finished(sample, tmp_path):
    data, truth = sample
    path = data.save(tmp_path, finished=False)
    assert parts_between_gaps(path) == [truth]
    assert "never finished" in backtrail("info", path).stderr


def test_a_file_cut_in_its_trace_ends_with_a_gap(sample, tmp_path):
    data, truth = sample
    whole = data.as_file()
    (tmp_path / "cut").write_bytes(whole[:whole.index(PSB) + 60])
    before, after = parts_between_gaps(tmp_path / "cut")
    assert before == truth[:len(before)] and len(before) > 50 and not after


def test_buffers_are_cut_anywhere_and_come_in_any_order(build, tmp_path):
    program, truth = traced(build)
    trace = PT(program).run(truth).take()
    data = pt_file(program, b"")
    for offset in reversed(range(0, len(trace), 13)):
        data.auxtrace(trace[offset:offset + 13], offset=offset)
    assert parts_between_gaps(data.save(tmp_path)) == [truth]


@pytest.mark.parametrize("sign", ["flag", "hole"])
def test_lost_trace_is_a_gap_though_the_bytes_would_fit(build, tmp_path, sign):
    """A round of the loop is lost from one system call to a later one."""
    program, truth = traced(build)
    stop, go_on = program.system_calls(truth)[0:3:2]
    pt = PT(program, sync_period=1000)
    early, late = pt.run(truth, 0, stop).take(), pt.sync().run(truth, go_on).take()
    data = pt_file(program, b"")
    if sign == "flag":
        data.aux(0, len(early), TRUNCATED)
        data.aux(len(early), len(late))
        data.auxtrace(early + late)
    else:
        data.auxtrace(early + bytes(-len(early) % 8))
        data.auxtrace(late, offset=4096)
    assert parts_between_gaps(data.save(tmp_path)) == [truth[:stop], truth[go_on:]]


def test_overlap_of_snapshots_is_removed(build, tmp_path):
    program, truth = traced(build)
    pt = PT(program, sync_period=10, tsc=1000).sync()
    trace, ends = b"", []
    for stop in program.system_calls(truth):
        trace += pt.time(pt.tsc + 1000).run(truth, ends[-1][0] if ends else 0, stop).take()
        ends.append((stop, len(trace)))
    data = pt_file(program, b"", snapshot=True)
    data.auxtrace(trace[:ends[3][1]], offset=0)
    data.auxtrace(trace[ends[0][1] + 3:], offset=0)
    assert parts_between_gaps(data.save(tmp_path)) == [truth[:ends[3][0]], truth[ends[3][0]:]]

    data = pt_file(program, b"", snapshot=True)
    data.auxtrace(trace[:ends[1][1]], offset=0)
    data.auxtrace(trace[ends[3][1] + 3:], offset=0)
    before, after = parts_between_gaps(data.save(tmp_path))
    assert before == truth[:ends[1][0]] and after == truth[-len(after):]


def test_a_buffer_for_each_thread(build, tmp_path):
    program, truth = traced(build)
    data = pt_file(program, PT(program).run(truth).take())
    data.fork(PID, PID + 1)
    data.auxtrace(PT(program).slice(truth, 40, 400).take(), tid=PID + 1)
    path = data.save(tmp_path)
    assert by_thread(path) == perf_script(path) == {PID: truth, PID + 1: truth[40:400]}


def schedule(build, cpu_wide, timed=True):
    """Three threads of two programs take turns on two CPUs."""
    runs = {PID: traced(build, LONG), PID + 1: traced(build, LONG), 200: traced(build, OTHER)}
    pids = {PID: PID, PID + 1: PID, 200: 200}
    data = PerfData.pt(timed=timed, per_cpu=True, switches=3 if cpu_wide else 2)
    data.comm("first", time=1)
    data.comm("second", pid=200, time=1)
    runs[PID][0].map(data, time=1)
    data.fork(PID, PID + 1, time=2)
    runs[200][0].map(data, pid=200, time=3)
    cpus = [PT(runs[PID][0], sync_period=300, tsc=1000 if timed else None) for _ in range(2)]
    traces, done = [b"", b""], dict.fromkeys(runs, 0)
    chance, time = random.Random(1), 1000
    while waiting := [tid for tid in runs if done[tid] < len(runs[tid][1])]:
        tid, cpu = chance.choice(waiting), chance.randrange(2)
        (cpus[cpu].program, truth), time = runs[tid], time + 10000
        where = {"pid": pids[tid], "cpu": cpu}
        data.switch(tid, other=(0, 0) if cpu_wide else None, time=time, **where)
        data.trace_start(tid, time=time, **where)
        stop = min(done[tid] + chance.randrange(1, 400), len(truth))
        if timed:
            cpus[cpu].tsc = time + 200
        piece = cpus[cpu].sync().slice(truth, done[tid], stop).take()
        if not timed:
            data.aux(len(traces[cpu]), len(piece), tid=tid, **where)
        traces[cpu] += piece
        data.switch(tid, out=True, other=(0, 0) if cpu_wide else None, time=time + 8000, **where)
        done[tid] = stop
    for cpu, trace in enumerate(traces):
        data.auxtrace(trace, cpu=cpu)
    return data, {tid: truth for tid, (_, truth) in runs.items()}


@pytest.mark.parametrize("cpu_wide", [True, False])
def test_cpus_are_merged_by_time(build, tmp_path, cpu_wide):
    data, truths = schedule(build, cpu_wide)
    path = data.save(tmp_path)
    assert by_thread(path) == truths
    assert not gaps(path)
    assert perf_script(path) == truths


def test_cpus_without_timestamps_go_by_aux_records(build, tmp_path):
    data, truths = schedule(build, cpu_wide=False, timed=False)
    path = data.save(tmp_path)
    assert by_thread(path) == truths
    assert not gaps(path)


def test_a_thread_that_ran_unseen_gets_a_gap(build, tmp_path):
    """It goes on at the very address where it stopped, so only the switches tell."""
    program, truth = traced(build)
    first, second, third = program.system_calls(truth)[:3]
    data = PerfData.pt(timed=True, per_cpu=True)
    program.map(data)
    data.fork(PID, PID + 1)
    for turn in range(5):
        data.switch(PID + turn % 2, other=(0, 0), time=1000 * (turn + 1))
    pt = PT(program, tsc=1200).run(truth, 0, first)
    pt.tick_to(2200).sync().run(truth, 0, first).put(b"\x02\xff")
    pt.tsc = 5200
    data.auxtrace(pt.sync().run(truth, second, third).take(), cpu=0)
    assert parts_between_gaps(data.save(tmp_path)) == [truth[:first], truth[second:third]]


@pytest.mark.parametrize("timed", [False, True])
def test_a_late_mapping_changes_nothing(build, tmp_path, timed):
    program, truth = traced(build)
    trace = PT(program, tsc=1000 if timed else None).run(truth).take()
    data = PerfData.pt(timed=timed)
    data.mmap("/absent/loader.so", 0x10000, 0x1000, 0, time=10)
    data.aux(0, len(trace), time=2000)
    data.auxtrace(trace)
    program.map(data, time=3000)
    assert parts_between_gaps(data.save(tmp_path)) == [truth]


@pytest.mark.parametrize("clock", ["tsc", "mtc", "none"])
@pytest.mark.parametrize("is_exec", [False, True], ids=["dlclose", "exec"])
def test_a_reused_address_has_the_code_of_its_time(build, tmp_path, clock, is_exec):
    (old, old_truth), (new, new_truth) = traced(build, LONG), traced(build, LONG, OTHER)
    timed = clock != "none"
    data = PerfData.pt(timed=timed)
    pt = PT(old, sync_period=260, tsc=1000 if timed else None)
    early = pt.run(old_truth).take()
    if timed:
        pt.time(9000) if clock == "tsc" else pt.tick_to(9000)
    pt.program, pt.returns = new, []
    late = pt.run(new_truth).take()
    old.map(data, time=500)
    if not timed:
        data.aux(0, len(early))
    if is_exec:
        data.comm("other", is_exec=True, time=5000)
    new.map(data, time=6000)
    if not timed:
        data.aux(len(early), len(late))
    data.auxtrace(early + late)
    path = data.save(tmp_path)
    assert addresses(path) == old_truth + new_truth
    assert [row["event"] for row in rows(path, "event")] == ["exec"] * is_exec
    assert ("warning" in info(path)["facts"]) == (not timed and not is_exec)
    modules = [row["module"] for row in rows(path, "segment")]
    assert (modules[0], modules[-1]) == (str(old.path), str(new.path))


@pytest.mark.parametrize("kind", ["pt", "bts"])
def test_exec_within_a_record_without_timestamps(build, tmp_path, kind):
    runs = [traced(build), traced(build, OTHER), traced(build, LONG)]
    data = PerfData.pt() if kind == "pt" else PerfData.bts()
    trace = b""
    for program, truth in runs:
        data.comm("next", is_exec=True)
        program.map(data)
        trace += PT(program).run(truth).take() if kind == "pt" else b"".join(bts(program, truth))
    data.aux(0, len(trace))
    data.auxtrace(trace)
    path = data.save(tmp_path)
    assert parts_between_gaps(path) == [[address for _, truth in runs for address in truth]]
    assert [row["event"] for row in rows(path, "event")] == ["exec"] * 2


def test_a_child_inherits_the_mappings_of_its_birth(build, tmp_path):
    (program, truth), (other, _) = traced(build), traced(build, OTHER)
    data = PerfData.pt()
    program.map(data)
    data.fork(200, 200)
    other.map(data)
    data.auxtrace(PT(program).run(truth).take(), tid=200)
    assert by_thread(data.save(tmp_path)) == {200: truth}


def recorded_elsewhere(build, directory, in_mapping=False):
    program, truth = traced(build)
    data = PerfData.pt()
    program.map(data, "/absent/bin/prog", build_id=program.build_id * in_mapping)
    if not in_mapping:
        data.build_id("/absent/bin/prog", program.build_id)
    data.auxtrace(PT(program).run(truth).take())
    return data.save(directory), program, truth


def install(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


@pytest.mark.parametrize("place", ["cache", "old cache", "symfs", "elf"])
def test_where_code_is_found(build, tmp_path, place):
    path, program, truth = recorded_elsewhere(build, tmp_path)
    digits = program.build_id.hex()
    entry = tmp_path / ".debug" / ".build-id" / digits[:2] / digits[2:]
    target, options = {"cache": (entry / "elf", []), "old cache": (entry, []),
                       "symfs": (tmp_path / "absent/bin/prog", ["--symfs", tmp_path]),
                       "elf": (tmp_path / "prog", ["--elf", tmp_path / "prog"])}[place]
    install(program.path, target)
    assert addresses(path, *options, env={"HOME": str(tmp_path)}) == truth


@pytest.mark.parametrize("in_mapping", [False, True])
def test_another_build_is_not_used(build, tmp_path, in_mapping):
    path, program, truth = recorded_elsewhere(build, tmp_path, in_mapping)
    other, _ = traced(build, OTHER)
    install(other.path, tmp_path / "absent/bin/prog")
    result = backtrail("info", "--symfs", tmp_path, path)
    assert f"its build ID is {other.build_id.hex()}" in result.stderr
    assert f"/absent/bin/prog, build ID {program.build_id.hex()}" in result.stdout
    assert addresses(path, "--symfs", tmp_path) == []
    assert f"{truth[0]:#x} is in /absent/bin/prog" in gaps(path, "--symfs", tmp_path)[0]["text"]


def refusal(directory, content):
    (directory / "bad").write_bytes(content)
    result = backtrail("info", directory / "bad", check=False, timeout=20)
    assert result.returncode == 1 and str(directory / "bad") in result.stderr
    return result.stderr


def test_without_branch_trace_it_says_how_to_record(sample, tmp_path):
    data, _ = sample
    data.records = data.records[1:3]
    assert "perf record -e intel_pt//u" in refusal(tmp_path, data.as_file())


def test_expansion_is_limited(sample, tmp_path):
    data, _ = sample
    data.records += compressed([record(68, bytes(60000))] * 1000, piece_size=60000)
    assert "expand more than 200 times" in refusal(tmp_path, data.as_file())


def test_the_number_of_files_is_limited(sample, tmp_path):
    data, _ = sample
    for number in range(17000):
        data.mmap(f"/absent/{number}", (1 << 32) + number * 4096, 4096, 0)
    assert "more than 16384 files" in refusal(tmp_path, data.as_file())


def test_sizes_must_fit_in_the_file(sample, tmp_path):
    content = bytearray(sample[0].as_file())
    struct.pack_into("<Q", content, 32, 1 << 50)
    assert "the events go past the end of the file" in refusal(tmp_path, content)


def test_damage_gives_gaps_or_an_error(sample, tmp_path):
    data, truth = sample
    whole = data.as_file()
    chance = random.Random(1)
    path = tmp_path / "damaged"
    for turn in range(120):
        content = bytearray(whole)
        if turn % 3:
            content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        else:
            del content[chance.randrange(len(content)):]
        path.write_bytes(content)
        result = backtrail("export", "--format", "addresses", path, check=False, timeout=20)
        assert result.returncode == 0 or result.returncode == 1 and str(path) in result.stderr
        if turn % 3 == 0:
            assert_only_what_ran([numbers(result.stdout)], truth)


@pytest.mark.parametrize("name", ["perf-pt-echo", "perf-pt-echo-piped"])
def test_real_captures(name):
    directory = shared(f"traces/{name}")
    expected = (directory / "expected.txt").read_text()
    described = info(directory / "perf.data")
    assert described["facts"]["records"] == re.search(r"\[records\]\n(.*)", expected)[1]
    tid = int(re.search(r"tid=(\d+)", expected)[1])
    assert [t["name"] for t in described["threads"] if t["tid"] == tid and t["gaps"]] == ["echo"]
    needed = " ".join(text for name, text in described["facts"].items() if "needed" in name)
    assert "ld-2" in needed and "libc-2" in needed


def test_real_raw_trace():
    found = gaps(shared("traces/pt-hello-packets/trace.pt"))
    assert [gap["reason"] for gap in found] == ["unknown-code"]
