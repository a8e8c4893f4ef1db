"""CoreSight trace in perf.data, and the three faults that perf itself has had."""

import re

import pytest

from arm_trace import (RAW, TRACE_ID, CoresightData, etm, execute, exported_addresses, threads)
from intel_support import gaps, rows
from perf_data import COLLISION, EVENT_ID, OVERWRITE, PID, TRUNCATED
from support import backtrail, need, replay, run, shared


@pytest.fixture
def walk(build):
    return execute(build, "a64")


def recording(execution, encoder=None, **options):
    encoder = encoder or etm.Etm4(execution.code, sync_period=10 ** 9)
    data = CoresightData(encoder, **options)
    data.comm("walk")
    data.map_program(execution)
    return data, encoder


def check(trace, addresses, gap_count, thread=1):
    assert exported_addresses(trace, thread=thread) == addresses
    assert threads(trace)[thread - 1]["gaps"] == gap_count


@pytest.mark.parametrize("per_cpu", [True, False], ids=["per-cpu", "per-thread"])
@pytest.mark.parametrize("version, flags", [(0, 0), (1, 0), (2, 0), (1, RAW)])
def test_thread_that_moves_between_cpus(walk, tmp_path, version, flags, per_cpu):
    data, encoder = recording(walk, etm.Etm4(walk.code, ete=flags == RAW), version=version,
                              per_cpu=per_cpu)
    for number, part in enumerate(walk.slices(7)):
        data.add_slice(encoder.run(*part).take(), 100 + number, number % 2, flags=flags)
    data.exit(time=200)
    check(data.save(tmp_path), walk.addresses, 0)


@pytest.mark.parametrize("flags", [0, RAW], ids=["framed", "raw"])
def test_perf_script_reads_the_same(walk, tmp_path, flags):
    data, encoder = recording(walk, etm.Etm4(walk.code, ete=flags == RAW), cpus=1, per_cpu=False)
    for number, part in enumerate(walk.slices(3)):
        data.add_slice(encoder.run(*part).take(), 100 + number, flags=flags)
    data.exit(time=200)
    trace = data.save(tmp_path)
    script = run(need("perf"), "script", "-i", trace, "--itrace=i1i", "-F", "ip").stdout
    assert [int(word, 16) for word in script.split()] == walk.addresses
    check(trace, walk.addresses, 0)


def test_pipe(walk, tmp_path):
    data, encoder = recording(walk)
    for number, part in enumerate(walk.slices(3)):
        data.add_slice(encoder.run(*part).take(), 100 + number)
    data.read_rings()
    output = backtrail("export", "--format", "addresses", "-", input=data.as_pipe(), text=False)
    assert [int(line, 16) for line in output.stdout.split()] == walk.addresses


@pytest.mark.parametrize("protocol", [etm.Ptm, etm.Etm3])
def test_armv7(build, tmp_path, protocol):
    execution = execute(build, "a32")
    ran = execution.addresses[:execution.index("_exit") + 1]
    data, encoder = recording(execution, protocol(execution.code))
    data.add_slice(encoder.run(ran).take(), 100)
    check(data.save(tmp_path), ran[:-1], 0)


@pytest.mark.parametrize("protocol", [etm.Ptm, etm.Etm3])
@pytest.mark.parametrize("cause", ["invalid packet", "before a sync point"])
def test_armv7_trace_that_cannot_be_decoded_is_a_gap(build, tmp_path, protocol, cause):
    execution = execute(build, "a32")
    ran = execution.addresses[:execution.index("main") + 1]
    data, encoder = recording(execution, protocol(execution.code, sync_period=10 ** 9))
    whole, reserved = encoder.run(ran).take(), b"\x10"
    for time, piece in enumerate([whole + reserved + whole[20:]] if cause == "invalid packet"
                                 else [whole, whole[20:]], 100):
        data.add_slice(piece, time)
    trace = data.save(tmp_path)
    assert [cause in gap["text"] for gap in gaps(trace)] == [True]


@pytest.mark.parametrize("protocol", [etm.Ptm, etm.Etm3])
def test_a_thumb_instruction_may_end_its_mapping(build, tmp_path, protocol):
    execution = execute(build, "a32")
    index, last = next((index, address) for index, address in enumerate(execution.addresses)
                       if execution.code[address].size == 2
                       and execution.code[address].kind is etm.Kind.INDIRECT)
    encoder = protocol(execution.code)
    data = CoresightData(encoder)
    data.mmap(execution.path, execution.start, last + 2 - execution.start, 0)
    data.add_slice(encoder.run(execution.addresses[index:index + 2]).take(), 100)
    check(data.save(tmp_path), [last], 0)


def test_a_ptm_branch_that_changes_the_security_state_is_no_exception(build, tmp_path):
    """Its packet has an exception byte, with the number 0."""
    class Encoder(etm.Ptm):
        changes = 1

        def address(self, address):
            super().address(address)
            if self.changes:
                self.changes -= 1
                self.output[-1] |= 0x40
                self.write(0x01)

    execution = execute(build, "a32")
    data, encoder = recording(execution, Encoder(execution.code))
    data.add_slice(encoder.run(execution.addresses[:execution.index("main") + 1]).take(), 100)
    trace = data.save(tmp_path)
    assert len(gaps(trace)) == 1 and not rows(trace, "event")


@pytest.mark.parametrize("sinks", [(None, None), (7, 8)], ids=["global", "per-sink"])
def test_hardware_ids_replace_those_of_the_header(walk, tmp_path, sinks):
    trace_ids = (2, 1) if sinks[0] is None else (1, 1)
    data, encoder = recording(walk, version=2)
    for cpu, part in enumerate(walk.slices(2)):
        data.hardware_id(cpu, trace_ids[cpu], sinks[cpu])
        data.add_slice(encoder.run(*part).take(), 100 + cpu, cpu, trace_id=trace_ids[cpu])
    check(data.save(tmp_path), walk.addresses, 0)


def test_context_ids_assign_a_cpus_trace_to_threads(walk, tmp_path):
    data, encoder = recording(walk, etm.Etm4(walk.code, context_id=PID))
    data.fork(PID, PID + 1)
    parts = walk.slices(4)
    for tid, part in zip((PID, PID + 1, PID, PID + 1), (parts[0], parts[2], parts[1], parts[3])):
        encoder.context_id = tid
        encoder.run(*part)
    data.add_slice(encoder.take(), 100)
    trace = data.save(tmp_path)
    assert [thread["tid"] for thread in threads(trace)] == [PID, PID + 1]
    check(trace, parts[0][0] + parts[1][0], 0)
    check(trace, parts[2][0] + parts[3][0], 0, thread=2)


@pytest.mark.parametrize("context_id", [PID, 0, None])
def test_without_context_ids_a_cpus_threads_are_in_doubt(walk, tmp_path, context_id):
    data, encoder = recording(walk, etm.Etm4(walk.code, context_id=context_id))
    data.fork(PID, PID + 1)
    data.add_slice(encoder.run(*walk.slices(4)[0]).take(), 100)
    assert ("wrong thread" in backtrail("info", data.save(tmp_path)).stderr) == (not context_id)


@pytest.mark.parametrize("protocol, shift", [(etm.Etm4, 0), (etm.Ptm, 8), (etm.Etm3, 8)])
def test_processes_in_one_buffer_each_have_their_own_code(build, tmp_path, protocol, shift):
    programs = {PID: execute(build, "a32"), PID + 1: execute(build, "a32", "-O2")}
    data = CoresightData(protocol({}, context_id=0))
    stream, expected = b"", []
    for pid, program in programs.items():
        start = program.index("main")
        ran = program.addresses[start:program.addresses.index(program.symbols["qsort"], start) + 1]
        encoder = protocol(program.code, context_id=pid << shift)
        stream += encoder.run(*([ran[:-1], ran[-1]] if protocol is etm.Etm4 else [ran])).take()
        data.map_program(program, pid=pid)
        expected.append(ran[:-1])
    data.add_slice(stream, 100)
    trace = data.save(tmp_path)
    for number, addresses in enumerate(expected, 1):
        check(trace, addresses, 0, thread=number)


def test_loss_in_a_shared_buffer_is_a_gap_for_each_of_its_threads(walk, tmp_path):
    data, encoder = recording(walk, etm.Etm4(walk.code, context_id=PID + 1))
    data.fork(PID, PID + 1)
    first, second = walk.slices(2)
    data.add_slice(encoder.run(*first).take(), 100)
    data.add_slice(encoder.run(*second).take(), 101, flags=TRUNCATED)
    check(data.save(tmp_path), walk.addresses, 1)


@pytest.mark.parametrize("flags", [0, RAW], ids=["framed", "raw"])
def test_decoder_is_reset_at_each_aux_record(walk, tmp_path, flags):
    """No flag says that the middle record begins in mid-stream."""
    data, encoder = recording(walk)
    first, second, third = walk.slices(3)
    encoder.run(*first).address(second[0][0])
    data.add_slice(encoder.take(), 100, flags=flags)
    data.add_slice(encoder.run(*second).take()[100:], 101, flags=flags)
    data.add_slice(encoder.run(*third).take(), 102, flags=flags)
    data.exit(time=102)
    check(data.save(tmp_path), first[0] + third[0], 1)


def test_record_that_ends_within_a_packet_does_not_spoil_the_next(walk, tmp_path):
    data, encoder = recording(walk)
    first, second = walk.slices(2)
    data.add_slice(encoder.run(*first).take() + b"\x9d\x01", 100)
    data.add_slice(encoder.run(*second).take(), 101)
    check(data.save(tmp_path), walk.addresses, 0)


def test_last_record_comes_after_the_exit(walk, tmp_path):
    data, encoder = recording(walk)
    first, second = walk.slices(2)
    data.add_slice(encoder.run(*first).take(), 100)
    data.exit(time=101)
    data.add_slice(encoder.run(*second).take(), 102)
    check(data.save(tmp_path), walk.addresses, 0)


def gap_numbers(trace):
    listing = replay(trace, "set record instruction-history-size unlimited",
                     "record instruction-history 1").stdout
    return [number for number, line in enumerate(listing.splitlines(), 1) if "lost" in line]


@pytest.mark.parametrize("flags, gaps_after", [
    (TRUNCATED, [1, 2]), (RAW | TRUNCATED, [2]), (RAW | COLLISION, [2]),
])
def test_flagged_loss_is_a_gap_on_the_right_side(walk, tmp_path, flags, gaps_after):
    """The thread goes on where it stopped, as in a loop, so only the flag tells of the loss."""
    data, encoder = recording(walk)
    parts = walk.slices(3)
    for number, part in enumerate(parts):
        data.add_slice(encoder.run(*part).take(), 100 + number,
                       flags=flags if number == 1 else flags & RAW)
    trace = data.save(tmp_path)
    check(trace, walk.addresses, len(gaps_after))
    assert gap_numbers(trace) == [count * len(parts[0][0]) + number
                                  for number, count in enumerate(gaps_after, 1)]


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_cpu_stays_untraced_after_its_sink_was_busy(walk, tmp_path, comes_back):
    """The ring got no bytes, so perf does not turn it on again. The thread loops there unseen."""
    data, encoder = recording(walk)
    parts = walk.slices(3)
    data.add_slice(encoder.run(*parts[0]).take(), 100, cpu=1)
    data.aux(0, 0, TRUNCATED, cpu=0, time=110)
    data.add_slice(encoder.run(*parts[1]).take(), 120, cpu=1)
    for time in [109, 130][:1 + comes_back]:
        data.switch(PID, cpu=0, time=time)
        data.switch(PID, cpu=0, time=time + 2, out=True)
    data.add_slice(encoder.run(*parts[2]).take(), 140, cpu=1)
    check(data.save(tmp_path), walk.addresses, 1 + comes_back)


def test_barrier_is_the_only_sign_of_loss_in_snapshot_mode(walk, tmp_path):
    data, encoder = recording(walk, snapshot=True)
    first, second = walk.slices(2)
    data.add_slice(encoder.run(*first).take(), 100, flags=OVERWRITE)
    wrapped = etm.BARRIER + etm.frames([(TRACE_ID, encoder.run(*second).take())])
    data.add_slice(wrapped, 101, flags=OVERWRITE, trace_id=0)
    check(data.save(tmp_path), walk.addresses, 1)


def test_overlapping_snapshots_are_decoded_once(walk, tmp_path):
    """The thread runs on while perf takes the first."""
    data, encoder = recording(walk, snapshot=True)
    ends = []
    for number, part in enumerate(walk.slices(3)):
        data.add_slice(encoder.run(*part).take(), 100 + number, flags=OVERWRITE)
        ends.append(len(data.pending[-1, 0]))
    ring = data.pending.pop((-1, 0))
    data.auxtrace(ring[:ends[1]], -1, 0, offset=0)
    data.auxtrace(ring[ends[0]:], -1, 0, offset=ends[0])
    check(data.save(tmp_path), walk.addresses, 1)


def test_snapshot_that_begins_within_a_frame(walk, tmp_path):
    """perf counts the size that -S gives back from the ring's head."""
    data, encoder = recording(walk, snapshot=True)
    lost = etm.frames([(TRACE_ID, bytes(40))])
    data.add_slice(lost + etm.frames([(TRACE_ID, encoder.run(*walk.slices(1)[0]).take())]), 100,
                   flags=OVERWRITE, trace_id=0)
    data.auxtrace(data.pending.pop((-1, 0))[8:], -1, 0, offset=8)
    check(data.save(tmp_path), walk.addresses, 1)


def test_trbe_padding_is_no_gap(walk, tmp_path):
    data, encoder = recording(walk, etm.Etm4(walk.code, ete=True))
    for number, part in enumerate(walk.slices(2)):
        padding = etm.TRBE_PADDING * 50
        data.add_slice(padding + encoder.run(*part).take() + padding, 100 + number, flags=RAW)
    check(data.save(tmp_path), walk.addresses, 0)


@pytest.mark.parametrize("time", [50, 150], ids=["late in the file", "late in time too"])
def test_mapping_that_follows_its_trace(walk, tmp_path, time):
    encoder = etm.Etm4(walk.code)
    data = CoresightData(encoder)
    data.add_slice(encoder.run(walk.addresses).take(), 100)
    data.read_rings()
    data.map_program(walk, time=time)
    check(data.save(tmp_path), walk.addresses, 0)


@pytest.mark.parametrize("by_exec", [False, True], ids=["dlclose", "exec"])
@pytest.mark.parametrize("late", [False, True], ids=["in order", "mappings last"])
def test_reused_address_has_the_code_of_its_time(build, walk, tmp_path, by_exec, late):
    other = execute(build, "a64", "-O2")
    assert other.start == walk.start and other.addresses != walk.addresses
    data, encoder = recording(walk)
    mappings = len(data.records)
    if by_exec:
        data.comm("other", is_exec=True, time=150)
    data.map_program(other, time=151)
    slices = len(data.records)
    data.add_slice(encoder.run(walk.addresses).take(), 100)
    data.add_slice(etm.Etm4(other.code).run(other.addresses).take(), 200)
    data.read_rings()
    if late:
        data.records = data.records[:mappings] + data.records[slices:] + \
            data.records[mappings:slices]
    assert exported_addresses(data.save(tmp_path)) == walk.addresses + other.addresses


def test_exec_in_the_middle_of_an_aux_record(build, walk, tmp_path):
    other = execute(build, "a64", "-O2")
    data, encoder = recording(walk)
    first, second = walk.slices(2)
    data.add_slice(encoder.run(*first).take(), 100)
    data.comm("other", is_exec=True, time=150)
    data.map_program(other, time=151)
    data.add_slice(encoder.run(*second).take() + etm.Etm4(other.code).run(other.addresses).take(),
                   200)
    check(data.save(tmp_path), walk.addresses + other.addresses, 0)


def test_trace_of_other_code_is_not_followed_past_a_mismatch(build, walk, tmp_path):
    data, encoder = recording(walk)
    call = walk.index("qsort")
    encoder.sync()
    encoder.trace_on(walk.addresses[0])
    encoder.follow(walk.addresses[:call])
    for _ in range(3):
        encoder.atom(False)
    data.add_slice(encoder.take(), 100)
    trace = data.save(tmp_path)
    decoded = exported_addresses(trace)
    assert decoded == walk.addresses[:len(decoded)] and len(decoded) < call
    assert "does not fit the code" in backtrail("info", trace).stderr


def test_unknown_header_version_is_refused(walk, tmp_path):
    data, _ = recording(walk, version=3)
    result = backtrail("info", data.save(tmp_path), check=False)
    assert result.returncode == 1 and "has version 3" in result.stderr


@pytest.mark.parametrize("name", [
    "etm4-loop", "etm4-loop-v0", "etm4-unfiltered-v0", "etm4-kernel-truncated",
    "etm4-threads-truncated", "ete-trbe-loop", "ete-missing-aux",
])
def test_real_capture(name):
    directory = shared(f"traces/perf-{name}")
    expected = re.search(r"\[records\]\n(.*)", (directory / "expected.txt").read_text())[1]
    output = backtrail("info", directory / "perf.data").stdout
    assert set(expected.split()) <= set(output.split())
    assert all(thread["gaps"] for thread in threads(directory / "perf.data"))
    if "loop" in name:
        assert "/data/local/tmp/etm_test_loop" in output


@pytest.mark.parametrize("trace_ids", [(1, 1), (1, 2)], ids=["same ID", "other ID"])
def test_thread_that_moves_to_another_sink(walk, tmp_path, trace_ids):
    """Its one buffer has the trace of both units, and only the second has a return stack."""
    encoders = [etm.Etm4(walk.code), etm.Etm4(walk.code, return_stack=True)]
    data, _ = recording(walk, encoders[0], version=2, others=encoders[1])
    data.rings_per_cpu = False
    for cpu in range(2):
        data.hardware_id(cpu, trace_ids[cpu], sink=7 + cpu)
    for number, part in enumerate(walk.slices(4)):
        cpu = number % 2
        data.add_slice(encoders[cpu].run(*part).take(), 100 + number, cpu, trace_id=trace_ids[cpu])
    check(data.save(tmp_path), walk.addresses, 0)


def test_context_ids_that_perf_asked_for_are_not_traced_in_a_container(walk, tmp_path):
    data, _ = recording(walk, etm.Etm4(walk.code, context_id=PID))
    data.fork(PID, PID + 1)
    data.add_slice(etm.Etm4(walk.code).run(*walk.slices(4)[0]).take(), 100)
    assert "wrong thread" in backtrail("info", data.save(tmp_path)).stderr


def test_context_ids_may_be_the_hosts_if_whole_cpus_are_traced_from_a_container(walk, tmp_path):
    data, encoder = recording(walk, etm.Etm4(walk.code, context_id=PID))
    data.switch(0, 0, other=(0, 0))
    data.add_slice(encoder.run(*walk.slices(4)[0]).take(), 100)
    assert "wrong thread" in backtrail("info", data.save(tmp_path)).stderr


def test_throttling_its_group_stops_the_trace_at_an_unknown_place(walk, tmp_path):
    data, encoder = recording(walk)
    data.throttle(EVENT_ID)
    for time, part in enumerate(walk.slices(2), 100):
        data.add_slice(encoder.run(*part).take(), time)
    trace = data.save(tmp_path)
    assert gaps(trace) and "throttled" in backtrail("info", trace).stderr


def take_turns(data, cpus):
    """The thread has each of CPUS in turn, from the times 100, 200 and so on, for 50."""
    for number, cpu in enumerate(cpus, 1):
        data.switch(PID, cpu=cpu, time=100 * number)
        data.switch(PID, cpu=cpu, time=100 * number + 50, out=True)


@pytest.mark.parametrize("cpus, warns", [([0, 1, 0], True), ([1, 0, 0, 1], False)])
def test_a_visit_to_a_cpu_that_is_not_traced_is_named(walk, tmp_path, cpus, warns):
    """`perf record -C 0` records the switches of all CPUs."""
    data, encoder = recording(walk, etm.Etm4(walk.code, context_id=PID), cpus=1)
    take_turns(data, cpus)
    data.add_slice(encoder.run(walk.addresses).take(), 500)
    notices = backtrail("info", data.save(tmp_path)).stderr
    assert ("CPU 1, which was not traced" in notices) == warns


@pytest.mark.parametrize("flags, first_end, warns", [
    (RAW, 151, False), (RAW, 300, True), (0, 300, False),
], ids=["at the switch", "after the next", "shared sink"])
def test_a_record_that_outlasts_a_move_to_another_cpu(walk, tmp_path, flags, first_end, warns):
    """It goes on if the next thread on its CPU shares the event."""
    data, encoder = recording(walk, etm.Etm4(walk.code, context_id=PID, ete=flags == RAW))
    take_turns(data, [0, 1])
    first, second = walk.slices(2)
    last_tid = PID if first_end < 200 else PID + 1
    data.add_slice(encoder.run(*first).take(), first_end, 0, last_tid, flags)
    data.add_slice(encoder.run(*second).take(), 251, 1, flags=flags)
    assert ("out of order" in backtrail("info", data.save(tmp_path)).stderr) == warns
