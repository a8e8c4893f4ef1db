"""Decoding BTS. The truth is what single-stepping saw."""

import pytest

from intel_support import gaps, needs_x86, parts_between_gaps, rows, traced
from intel_trace import KERNEL, bts, bts_record
from perf_data import TRUNCATED, PerfData
from support import need, run

pytestmark = needs_x86
RECORD = 24


def bts_file(program, *buffers):
    data = PerfData.bts()
    program.map(data)
    for records in buffers:
        data.auxtrace(b"".join(records))
    return data


@pytest.mark.parametrize("flags", [(), ("-m32",)])
def test_every_instruction(build, tmp_path, flags):
    program, truth = traced(build, *flags)
    records = bts(program, truth, interrupts=range(3, len(truth), 11))
    padding = [bts_record(0, 0)] * 2
    path = bts_file(program, records[:20] + padding, records[20:]).save(tmp_path)
    assert parts_between_gaps(path) == [truth]


def test_perf_reads_the_same_branches(build, tmp_path):
    program, truth = traced(build)
    records = bts(program, truth)
    path = bts_file(program, records).save(tmp_path)
    listing = run(need("perf"), "script", "-f", "-i", path, "--itrace=b", "-F", "hw:ip,addr").stdout
    branches = [[int(word, 16) for word in line.split("=>")] for line in listing.splitlines()]
    ours, = parts_between_gaps(path)
    jumps = [[a, b] for a, b in zip(ours, ours[1:])
             if program.insns[a].end != b or program.insns[a].kind == "jmp"]
    assert jumps == [branch for branch in branches if max(branch) < KERNEL]


def test_without_records_of_entering_the_kernel(build, tmp_path):
    program, truth = traced(build)
    records = bts(program, truth, interrupts=range(3, len(truth) - 30, 11), entries=False)
    path = bts_file(program, records).save(tmp_path)
    assert parts_between_gaps(path) == [truth[:truth.index(program.symbols["system_call"], -25)]]


def test_a_signal_handler_nests(build, tmp_path):
    program, truth = traced(build, "-DSIGNAL")
    path = bts_file(program, bts(program, truth)).save(tmp_path)
    assert parts_between_gaps(path) == [truth]
    assert [row["event"] for row in rows(path, "event")] == ["signal", "signal-return"]


def test_a_lost_record_is_a_gap(build, tmp_path):
    program, truth = traced(build)
    call = truth.index(program.symbols["twice"])
    records = bts(program, truth)
    records.remove(bts_record(truth[call - 1], truth[call]))
    path = bts_file(program, records).save(tmp_path)
    before, after = parts_between_gaps(path)
    assert before + after == truth[:len(before)] + truth[-len(after):]
    assert len(before) < call < len(truth) - len(after) < call + 10
    assert "does not fit" in gaps(path)[0]["text"]


def test_the_unused_end_of_the_ring_is_no_loss(build, tmp_path):
    program, truth = traced(build)
    records = b"".join(bts(program, truth))
    first, unused = 20 * RECORD, 16
    data = bts_file(program)
    data.aux(0, first)
    data.aux(first + unused, len(records) - first)
    data.auxtrace(records[:first])
    data.auxtrace(records[first:], offset=first + unused)
    assert parts_between_gaps(data.save(tmp_path)) == [truth]


def test_a_truncated_record_is_followed_by_a_gap(build, tmp_path):
    program, truth = traced(build)
    early, late = bts(program, truth)[:20], bts(program, truth)[40:]
    data = bts_file(program, early + late)
    data.aux(0, len(early) * RECORD, TRUNCATED)
    data.aux(len(early) * RECORD, len(late) * RECORD)
    path = data.save(tmp_path)
    before, after = parts_between_gaps(path)
    assert before + after == truth[:len(before)] + truth[-len(after):]
    assert [gap["reason"] for gap in gaps(path)] == ["lost"]


@pytest.mark.parametrize("with_offsets", [True, False])
def test_snapshots_of_a_steady_loop(build, tmp_path, with_offsets):
    """The bytes fit in many ways. Only the offsets can tell which is true."""
    program, truth = traced(build, "-DROUNDS=150")
    stop = len(truth) * 3 // 4
    records = bts(program, truth, interrupts=[stop])
    older, start = records.index(bts_record(KERNEL + 200, truth[stop])), len(records) // 4
    data = PerfData.bts(snapshot=True)
    program.map(data)
    data.auxtrace(b"".join(records[:older]), offset=0)
    data.auxtrace(b"".join(records[start:]), offset=start * RECORD if with_offsets else 1)
    parts = parts_between_gaps(data.save(tmp_path))
    assert parts == [truth[:stop], truth[stop:]] if with_offsets else len(parts) == 2


def test_the_kernel_pads_over_only_part_of_an_old_record(build, tmp_path):
    """Its padding is 16 bytes short in the second half of a ring of 4 MiB."""
    program, truth = traced(build)
    records = bts(program, truth)
    padding = [bts_record(0, 0), bts_record(0, program.symbols["twice"])]
    path = bts_file(program, records[:20] + padding + records[20:]).save(tmp_path)
    assert parts_between_gaps(path) == [truth]


@pytest.mark.parametrize("cut", [8, 16])
def test_a_snapshot_that_begins_within_a_record(build, tmp_path, cut):
    """perf counts the size that -S gives back from the ring's head."""
    program, truth = traced(build)
    data = PerfData.bts(snapshot=True)
    program.map(data)
    data.auxtrace((bts_record(KERNEL + 9, KERNEL + 99) + b"".join(bts(program, truth)))[cut:])
    assert parts_between_gaps(data.save(tmp_path)) == [[], truth]
