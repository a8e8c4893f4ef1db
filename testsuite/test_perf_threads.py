"""Threads of a perf.data that exit, call exec, or get an ID that another had."""

import pytest

from arm_trace import CoresightData, etm, execute, exported_addresses, threads
from intel_support import addresses, gaps, needs_libipt, parts_between_gaps, rows
from intel_trace import PSB
from perf_data import PID, TRUNCATED
from support import backtrail
from test_perf_recorder import TWO_LAPS, loop, synced_at, turn
from test_pt_quirks import BASE, LOOP_TRUTH, PGD, THREE_LAPS, start

LAPS = LOOP_TRUTH[:6]
OTHER = PID + 1
OTHER_TRUTH = [BASE, BASE + 1, BASE + 2]
KERNEL = 0xffff800000400000


def histories(path):
    assert not gaps(path)
    return [(thread["tid"], addresses(path, "--thread", thread["id"])) for thread in threads(path)]


def exec_other(data, directory, pid, time):
    """Returns the trace of the new program, which has the addresses of the loop."""
    (directory / "other").write_bytes(bytes.fromhex("90 90 0f05 0f05"))
    data.comm("other", pid, is_exec=True, time=time)
    data.mmap(directory / "other", BASE, 0x1000, 0, pid, time=time + 1)
    return synced_at(time + 100) + start()[len(PSB):] + PGD


@needs_libipt
@pytest.mark.parametrize("first_pid", [PID, OTHER], ids=["a thread", "a process"])
def test_each_owner_of_an_id_has_its_own_history_and_code(tmp_path, first_pid):
    data = loop(tmp_path, timed=True, per_cpu=True)
    data.fork(first_pid, OTHER, time=500)
    trace = turn(data, 0, 1000, OTHER)
    data.exit(first_pid, 1600, OTHER)
    data.fork(OTHER, OTHER, time=2000)
    data.switch(OTHER, OTHER, time=3000)
    data.auxtrace(trace + exec_other(data, tmp_path, OTHER, 3100), cpu=0)
    path = data.save(tmp_path)
    assert histories(path) == [(OTHER, LAPS), (OTHER, OTHER_TRUTH)]
    assert [thread["pid"] for thread in threads(path)] == [first_pid, OTHER]

    backtrail("export", "--format", "perf", "-o", tmp_path / "again.data", path)
    assert [ran for _, ran in histories(tmp_path / "again.data")] == [LAPS, OTHER_TRUTH]


@needs_libipt
def test_a_thread_that_calls_exec_goes_on_under_the_leaders_id(tmp_path):
    data = loop(tmp_path, timed=True, per_cpu=True)
    data.fork(PID, OTHER, time=500)
    data.fork(PID, OTHER + 1, time=500)
    trace = turn(data, 0, 1000)
    data.switch(OTHER, cpu=1, time=2000)
    data.exit(time=2500)
    data.exit(time=2500, tid=OTHER + 1)
    before = synced_at(2100) + start()[len(PSB):] + THREE_LAPS + PGD
    data.auxtrace(before + exec_other(data, tmp_path, PID, 3000), cpu=1)
    data.switch(PID, cpu=1, time=3500, out=True)
    data.switch(PID, time=4000)
    data.auxtrace(trace + synced_at(4100) + start(4)[len(PSB):] + PGD, cpu=0)
    path = data.save(tmp_path)
    assert histories(path) == [(PID, LAPS), (PID, LOOP_TRUTH + OTHER_TRUTH + [BASE + 4])]
    assert [(row["thread"], row["event"]) for row in rows(path, "event")] == [(2, "exec")]


@needs_libipt
def test_an_executable_stack_is_not_the_program(tmp_path):
    """The kernel maps it first."""
    data = loop(tmp_path, timed=True, per_cpu=True)
    data.comm("code", is_exec=True, time=2000)
    data.mmap("//anon", 0x7fffffffe000, 0x1000, 0, protection=7, time=2001)
    data.mmap(tmp_path / "code", BASE, 0x1000, 0, time=2002)
    data.auxtrace(turn(data, 0, 1000) + turn(data, 0, 3000), cpu=0)
    assert [row["text"] for row in rows(data.save(tmp_path), "event")] == [f"{tmp_path}/code"]


@needs_libipt
def test_a_threads_ring_stays_its_own_when_it_takes_the_leaders_id(tmp_path):
    """Its AUX records then name the leader, but the copies of the ring do not."""
    data = loop(tmp_path)
    data.id_index(OTHER)
    data.fork(PID, OTHER, synthesized=True)
    data.aux(0, len(TWO_LAPS), tid=OTHER)
    data.exit()
    after = exec_other(data, tmp_path, PID, 0)
    data.aux(len(TWO_LAPS), len(after), TRUNCATED)
    data.auxtrace(TWO_LAPS + after, tid=OTHER)
    path = data.save(tmp_path)
    assert [thread["tid"] for thread in threads(path)] == [PID]
    assert parts_between_gaps(path) == [LAPS + OTHER_TRUTH, []]


@needs_libipt
@pytest.mark.parametrize("sign", ["mapping", "switch"])
def test_threads_outside_perfs_pid_namespace_are_left_out(tmp_path, sign):
    """All of them have the ID 0."""
    data = loop(tmp_path, timed=True, per_cpu=True)
    if sign == "mapping":
        data.mmap(tmp_path / "code", BASE, 0x1000, 0, pid=0)
    data.switch(0, 0, other=(0, 0) if sign == "switch" else (PID, PID), cpu=1, time=1000)
    data.auxtrace(turn(data, 0, 2000), cpu=0)
    data.auxtrace(synced_at(1100) + TWO_LAPS[len(PSB):], cpu=1)
    path = data.save(tmp_path)
    assert histories(path) == [(PID, LAPS)]
    assert "PID namespace" in backtrail("info", path).stderr


@needs_libipt
def test_a_child_inherits_no_code_from_outside_perfs_pid_namespace(tmp_path):
    """The mapping may be that of any process there."""
    data = loop(tmp_path)
    data.mmap(tmp_path / "code", BASE, 0x1000, 0, pid=0)
    data.fork(OTHER, OTHER, parent=0)
    data.auxtrace(TWO_LAPS, tid=OTHER)
    assert parts_between_gaps(data.save(tmp_path)) == [[], []]


@needs_libipt
@pytest.mark.parametrize("sign", ["switch", "AUX record"])
def test_a_file_may_begin_while_a_thread_has_a_cpu(tmp_path, sign):
    """The later files of `perf record --switch-output` have no ITRACE_START to name it."""
    data = loop(tmp_path, timed=True, per_cpu=True)
    data.fork(PID, OTHER, synthesized=True)
    before = synced_at(1100) + TWO_LAPS[len(PSB):]
    if sign == "switch":
        data.switch(OTHER, time=1500, out=True)
        data.auxtrace(before + turn(data, 0, 2000), cpu=0)
    else:
        data.aux(0, len(before), tid=OTHER, time=1500)
        data.auxtrace(before, cpu=0)
        data.auxtrace(turn(data, 1, 2000), cpu=1)
    assert histories(data.save(tmp_path)) == [(OTHER, LAPS), (PID, LAPS)]


@needs_libipt
def test_a_thread_that_exits_leaves_its_cpu_without_a_switch(tmp_path):
    """The next one's tracing starts, with a TSC, before the record of its switch is written."""
    data = loop(tmp_path, timed=True, per_cpu=True)
    data.fork(PID, OTHER)
    data.switch(OTHER, time=1000)
    data.exit(time=1500, tid=OTHER)
    data.switch(PID, time=2000)
    data.auxtrace(b"".join(synced_at(time) + TWO_LAPS[len(PSB):] for time in (1100, 1990)), cpu=0)
    assert histories(data.save(tmp_path)) == [(OTHER, LAPS), (PID, LAPS)]


@needs_libipt
@pytest.mark.parametrize("has_exec", [False, True])
def test_an_exec_within_a_snapshot_without_timestamps_gets_a_warning(tmp_path, has_exec):
    data = loop(tmp_path, snapshot=True)
    data.auxtrace(TWO_LAPS + (exec_other(data, tmp_path, PID, 0) if has_exec else b""))
    assert ("code was replaced" in backtrail("info", data.save(tmp_path)).stderr) == has_exec


@pytest.fixture
def programs(build):
    """Two that have the same addresses."""
    return execute(build, "a64"), execute(build, "a64", "-O2")


def coresight_exec(programs, pid):
    """The process changes from the first of PROGRAMS to the second at the time 150."""
    data = CoresightData(etm.Etm4({}, context_id=0))
    data.map_program(programs[0], pid=pid)
    data.comm("other", pid, is_exec=True, time=150)
    data.map_program(programs[1], pid=pid, time=151)
    return data, *(etm.Etm4(program.code, context_id=pid) for program in programs)


def test_exec_in_a_coresight_record_that_ends_in_another_thread(programs, tmp_path):
    """It then goes on in a record of its own, which began before the exec."""
    old, new = programs
    data, before, after = coresight_exec(programs, OTHER)
    (early, late), (first, second) = old.slices(2), new.slices(2)
    data.add_slice(before.run(*early).take(), 100)
    data.add_slice(before.run(*late).take() + after.run(*first).take(), 200)
    data.add_slice(after.run(*second).take(), 300, cpu=1, tid=OTHER)
    assert histories(data.save(tmp_path)) == [(OTHER, old.addresses + new.addresses)]


def test_exec_in_coresight_trace_of_the_kernel_too(programs, tmp_path):
    old, new = programs
    data, before, after = coresight_exec(programs, PID)
    first, second, third = old.slices(3)
    data.add_slice(before.run(*first).take(), 100)
    before.run(*second).context(KERNEL, level=1)
    before.atom(True)
    before.context(third[0][0])
    before.follow(third[0])
    before.exception(etm.EXCEPTION_CALL, third[0][-1] + 4)
    before.context(KERNEL, level=1)
    before.atom(True)
    after.recent = before.recent
    after.context(new.addresses[0])
    after.follow(new.addresses)
    after.exception(etm.EXCEPTION_CALL, new.addresses[-1] + 4)
    data.add_slice(before.take() + after.take(), 200)
    assert exported_addresses(data.save(tmp_path)) == old.addresses + new.addresses


def test_a_coresight_record_may_begin_before_its_thread_had_the_id(programs, tmp_path):
    old, new = programs
    data = CoresightData(etm.Etm4({}))
    data.map_program(old)
    data.map_program(new, pid=PID + 2)
    for time, parent, program in ((100, PID, old), (200, PID + 2, new)):
        data.fork(OTHER, OTHER, parent, time)
        data.add_slice(etm.Etm4(program.code).run(program.addresses).take(), time + 10, tid=OTHER)
        data.exit(OTHER, time + 20)
    assert histories(data.save(tmp_path)) == [(OTHER, old.addresses), (OTHER, new.addresses)]
