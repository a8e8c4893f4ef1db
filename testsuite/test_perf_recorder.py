"""What perf and the kernel do while they record, which the trace itself does not show."""

import struct

import pytest

from intel_support import (addresses, by_thread, gaps, needs_libipt, needs_x86, parts_between_gaps,
                           traced)
from intel_trace import FUP, KERNEL, PSB, PSBEND, PT, TIP_PGE, bts, bts_record
from perf_data import (CONFIG_CYC, CONFIG_MTC, CONFIG_TSC, EVENT_ID, FEATURE_ARCH, PARTIAL, PID,
                       SAMPLE_AUX, TRUNCATED, PerfData, record)
from support import backtrail, need, run
from test_pt_quirks import BASE, LOOP, LOOP_TRUTH, MODE, PGD, THREE_LAPS, ip, start

pytestmark = [needs_x86, needs_libipt]

# The thread is interrupted where the loop begins, and goes on there.
TWO_LAPS = start() + b"\x0e" + ip(FUP, 0) + PGD
REST = ip(TIP_PGE, 0) + THREE_LAPS + PGD
MODE_32 = b"\x99\x02"


def loop(directory, **options):
    (directory / "code").write_bytes(bytes.fromhex(LOOP))
    data = PerfData.pt(**options)
    data.mmap(directory / "code", BASE, 0x1000, 0)
    return data


@pytest.mark.parametrize("overlaps", [False, True])
def test_the_thread_runs_on_while_perf_takes_a_snapshot(tmp_path, overlaps):
    data = loop(tmp_path, snapshot=True)
    data.auxtrace(TWO_LAPS)
    data.auxtrace(TWO_LAPS * overlaps + REST, offset=0 if overlaps else None)
    assert parts_between_gaps(data.save(tmp_path)) == [LOOP_TRUTH[:6], LOOP_TRUTH]


def test_each_thread_that_ran_on_the_cpu_meanwhile_gets_the_gap(build, tmp_path):
    program, truth = traced(build)
    data = PerfData.pt(timed=True, per_cpu=True, snapshot=True)
    program.map(data)
    data.fork(PID, PID + 1)
    for index in range(6):
        data.switch(PID + index % 2, other=(0, 0), time=1000 * (index + 1))
    pt = PT(program, sync_period=10 ** 6, tsc=1200)
    pt.slice(truth, 0, 40).time(2200).sync().slice(truth, 0, 40)
    data.auxtrace(pt.take(), cpu=0)
    pt.time(5200).sync().slice(truth, 40, 80).time(6200).sync().slice(truth, 40, 80)
    data.auxtrace(pt.take(), cpu=0)
    path = data.save(tmp_path)
    assert by_thread(path) == {PID: truth[:80], PID + 1: truth[:80]}
    assert [(gap["thread"], gap["first"]) for gap in gaps(path)] == [(1, 41), (2, 41)]


def synced_at(tsc):
    return PSB + b"\x19" + struct.pack("<Q", tsc)[:7]


def turn(data, cpu, time, tid=PID, length=500):
    """The thread has the CPU for a while, and runs two laps. Returns the trace of that."""
    data.switch(tid, cpu=cpu, time=time)
    data.switch(tid, cpu=cpu, time=time + length, out=True)
    return synced_at(time + 100) + TWO_LAPS[len(PSB):]


@pytest.mark.parametrize("cause", ["wrapped", "full", "full to the end"])
def test_a_visit_to_a_cpu_whose_trace_is_lost_is_a_gap(tmp_path, cause):
    """The thread goes on at the same address each time, so only the switches show the visit."""
    data = loop(tmp_path, timed=True, per_cpu=True, snapshot=cause == "wrapped")
    first, before, lost, after, last = (turn(data, index % 2, 1000 * (index + 1))
                                        for index in range(5))
    data.auxtrace(before + after, cpu=1)
    laps = LOOP_TRUTH[:6]
    if cause == "wrapped":
        data.auxtrace(lost[-3:] + last, cpu=0)
        parts = [laps] * 3
    else:
        data.aux(0, len(first), TRUNCATED, cpu=0, time=1400)
        data.auxtrace(first + last * (cause == "full"), cpu=0)
        parts = [laps] * 3 + [laps * (cause == "full")]
    assert parts_between_gaps(data.save(tmp_path)) == parts


def test_the_next_thread_on_a_cpu_leaves_the_last_one_alone(tmp_path):
    """That one is on another CPU by then, at a PSB just after a branch."""
    data = loop(tmp_path, timed=True, per_cpu=True)
    data.fork(PID, PID + 1)
    data.auxtrace(turn(data, 0, 1000) + turn(data, 0, 3000, PID + 1), cpu=0)
    two_laps = turn(data, 1, 2000, length=3000)[:-len(ip(FUP, 0) + PGD)]
    rest = synced_at(4000) + MODE + ip(FUP, 0) + PSBEND + THREE_LAPS + PGD
    data.auxtrace(two_laps + rest, cpu=1)
    assert parts_between_gaps(data.save(tmp_path)) == [LOOP_TRUTH[:6] * 2 + LOOP_TRUTH]


@pytest.mark.parametrize("snapshot", [False, True])
def test_a_partial_record_has_holes_within_it(tmp_path, snapshot):
    """Tracing was off while the CPU could run virtual machines, between two pairs of laps."""
    data = loop(tmp_path, snapshot=snapshot)
    data.aux(0, len(TWO_LAPS))
    data.aux(len(TWO_LAPS), 2 * len(TWO_LAPS), PARTIAL)
    data.auxtrace(TWO_LAPS * 4)
    assert parts_between_gaps(data.save(tmp_path)) == [LOOP_TRUTH[:6]] * (4 if snapshot else 2)


def test_the_thread_runs_on_between_snapshots_of_bts(build, tmp_path):
    program, truth = traced(build)
    again = next(index for index in range(50, len(truth)) if truth[index] in truth[index + 1:])
    later = truth.index(truth[again], again + 1)
    data = PerfData.bts(snapshot=True)
    program.map(data)
    data.auxtrace(b"".join(bts(program, truth[:again + 1], interrupts=[again])))
    data.auxtrace(b"".join(bts(program, truth[later:])))
    before, after = parts_between_gaps(data.save(tmp_path))
    assert before == truth[:len(before)] and after == truth[later:]


@pytest.mark.parametrize("action, parts", [
    ("resume", [LOOP_TRUTH[:6] + LOOP_TRUTH]), ("pause", [LOOP_TRUTH[:6], LOOP_TRUTH]),
])
def test_another_event_may_pause_the_trace(tmp_path, action, parts):
    data = loop(tmp_path)
    data.other_event(aux_action={"pause": 2, "resume": 4}[action])
    data.auxtrace(TWO_LAPS + REST)
    path = data.save(tmp_path)
    assert parts_between_gaps(path) == parts
    assert ("aux-action=pause" in backtrail("info", path).stderr) == (action == "pause")


def test_trace_within_samples_is_refused(tmp_path):
    data = loop(tmp_path)
    data.other_event(sample_type=SAMPLE_AUX)
    result = backtrail("info", data.save(tmp_path), check=False)
    assert result.returncode == 1 and "was recorded with --aux-sample" in result.stderr


def test_samples_within_trace_are_named_as_the_cause_of_gaps(tmp_path):
    data = loop(tmp_path)
    data.other_event(flags=1 << 31)
    block_begin, block_end = b"\x02\x63\x04", b"\x02\x33"
    data.auxtrace(TWO_LAPS + block_begin + block_end + REST + start() + THREE_LAPS + PGD)
    path = data.save(tmp_path)
    assert parts_between_gaps(path) == [LOOP_TRUTH[:6], LOOP_TRUTH]
    assert "aux-output" in backtrail("info", path).stderr


@pytest.mark.parametrize("has_threads", [False, True])
def test_one_aux_record_of_a_cpu_can_span_threads(tmp_path, has_threads):
    data = loop(tmp_path, per_cpu=True)
    if has_threads:
        data.fork(PID, PID + 1)
    data.aux(0, len(TWO_LAPS + REST))
    data.auxtrace(TWO_LAPS + REST, cpu=0)
    assert ("wrong thread" in backtrail("info", data.save(tmp_path)).stderr) == has_threads


def test_a_process_that_was_already_running_inherits_nothing(build, tmp_path):
    program, truth = traced(build)
    data = PerfData.pt()
    program.map(data)
    data.fork(200, 200, synthesized=True)
    data.auxtrace(PT(program).run(truth).take(), tid=200)
    assert parts_between_gaps(data.save(tmp_path)) == [[], []]


def cached(directory, source, leaf, *flags):
    """Builds SOURCE into perf's cache. Returns the build ID."""
    build_id = (leaf + " ".join(flags)).encode().ljust(20, b".")[:20]
    entry = directory / ".debug" / ".build-id" / build_id.hex()[:2] / build_id.hex()[2:]
    entry.mkdir(parents=True)
    (entry / "code.s").write_text(f".globl _start; _start: {source}\n")
    run("gcc", "-nostdlib", "-static", "-no-pie", f"-Wl,--build-id=0x{build_id.hex()}", *flags,
        "-o", entry / leaf, entry / "code.s")
    return build_id


@pytest.mark.parametrize("arch", ["x86_64", "x86"])
@pytest.mark.parametrize("has_own", [False, True])
def test_a_32_bit_process_has_a_vdso_of_its_own(tmp_path, has_own, arch):
    data = PerfData.pt()
    data.describe(FEATURE_ARCH, arch)
    data.build_id("[vdso]", cached(tmp_path, "nop; nop; nop; syscall", "vdso", "-m64"))
    if has_own:
        data.build_id("[vdso32]", cached(tmp_path, "push %ebp; sysenter", "vdso", "-m32"))
    data.mmap("[vdso]", BASE - 0x1000, 0x2000, 0)
    data.auxtrace(start().replace(MODE, MODE_32) + PGD)
    assert parts_between_gaps(data.save(tmp_path), "--symfs", tmp_path) == (
        [[BASE, BASE + 1]] if has_own else [[], []])


@pytest.mark.parametrize("kind", ["module", "vmlinux"])
def test_the_kernels_files_are_not_the_code_that_ran(tmp_path, kind):
    """A module is compressed or not yet relocated, and the kernel has been moved and patched."""
    data = PerfData.pt(kernel=True)
    if kind == "module":
        (tmp_path / "ext4.ko.xz").write_bytes(bytes.fromhex(LOOP))
        data.mmap(tmp_path / "ext4.ko.xz", KERNEL, 0x1000, 0, pid=-1, protection=0)
    else:
        source = f".byte {','.join(map(str, bytes.fromhex(LOOP)))}"
        build_id = cached(tmp_path, source, "elf", f"-Wl,-Ttext={KERNEL:#x}")
        data.mmap("[kernel.kallsyms]_text", KERNEL, 0x1000, KERNEL, pid=-1, protection=0,
                  build_id=build_id)
    enable = bytes([TIP_PGE | 3 << 5]) + struct.pack("<Q", KERNEL)[:6]
    data.auxtrace(start().replace(ip(TIP_PGE, 0), enable) + THREE_LAPS + PGD)
    path = data.save(tmp_path)
    assert parts_between_gaps(path, "--symfs", tmp_path) == [[], []]
    notices = backtrail("info", path).stderr
    assert "--kcore" in notices and "--symfs" not in notices


def synced_laps(time, count):
    """A PSB+ at the start of LOOP, in the middle of the trace, and COUNT laps."""
    return synced_at(time) + MODE + ip(FUP, 0) + PSBEND + b"\x06" * count


def test_each_cpu_has_an_idle_thread_of_its_own(tmp_path):
    """All of them have the ID 0, and they run at the same time."""
    (tmp_path / "code").write_bytes(bytes.fromhex(LOOP))
    data = PerfData.pt(timed=True, per_cpu=True, kernel=True)
    for cpu in range(2):
        data.switch(0, pid=0, other=(PID, PID), cpu=cpu, time=1000)
        trace = synced_laps(1100 + cpu, 1 + cpu) + synced_laps(1200 + cpu, 0) + THREE_LAPS + PGD
        data.auxtrace(trace, cpu=cpu)
    path, code = data.save(tmp_path), ["--raw", f"{tmp_path}/code:{BASE}"]
    assert [addresses(path, "--thread", number, *code) for number in (1, 2)] == [
        LOOP_TRUTH[:3] * laps + LOOP_TRUTH for laps in (1, 2)]
    assert '"swapper/1"' in backtrail("info", *code, path).stdout


@pytest.mark.parametrize("cpus, gap_after", [
    ([0, 1, 0, 0], 1), ([0, 0, 1, 2, 0], 2), ([1, 0, 0, 0], None),
], ids=["one visit", "two in a row", "before its trace"])
def test_a_visit_to_a_cpu_that_is_not_traced_is_a_gap(tmp_path, cpus, gap_after):
    """`perf record -C 0` records the switches of all CPUs."""
    data = loop(tmp_path, timed=True, per_cpu=True)
    turns = [turn(data, cpu, 1000 * (index + 1)) for index, cpu in enumerate(cpus)]
    data.auxtrace(b"".join(trace for trace, cpu in zip(turns, cpus) if cpu == 0), cpu=0)
    path, laps = data.save(tmp_path), LOOP_TRUTH[:6]
    if gap_after is None:
        assert parts_between_gaps(path) == [laps * 3]
    else:
        assert parts_between_gaps(path) == [laps * gap_after, laps * (3 - gap_after)]
        assert "CPU 1, which was not traced" in gaps(path)[0]["text"]


@pytest.mark.parametrize("config, warns", [
    (CONFIG_TSC, True), (CONFIG_TSC | CONFIG_MTC, False), (CONFIG_TSC | CONFIG_CYC, False),
], ids=["tsc", "mtc", "cyc"])
def test_tsc_packets_alone_do_not_time_a_switch_of_threads(tmp_path, config, warns):
    """Tracing stays on between threads that share their event, so no TSC is written."""
    data = loop(tmp_path, timed=True, per_cpu=True)
    data.config = config
    data.fork(PID, PID + 1)
    data.auxtrace(turn(data, 0, 1000), cpu=0)
    assert ("wrong thread" in backtrail("info", data.save(tmp_path)).stderr) == warns


@pytest.mark.parametrize("snapshot", [False, True])
@pytest.mark.parametrize("event", [EVENT_ID, EVENT_ID + 1], ids=["its group", "another event"])
def test_throttling_a_group_stops_its_trace(tmp_path, event, snapshot):
    data = loop(tmp_path, snapshot=snapshot)
    data.aux(0, len(TWO_LAPS))
    data.throttle(event)
    data.auxtrace(TWO_LAPS + start() + THREE_LAPS + PGD)
    path, stops = data.save(tmp_path), event == EVENT_ID
    assert parts_between_gaps(path) == (
        [LOOP_TRUTH[:6], LOOP_TRUTH] if stops else [LOOP_TRUTH[:6] + LOOP_TRUTH])
    assert ("throttled" in backtrail("info", path).stderr) == stops


@pytest.mark.parametrize("told_at_once", [0, 3, 5])
def test_records_that_are_lost_last_show_only_in_perfs_final_count(tmp_path, told_at_once):
    data = loop(tmp_path)
    data.auxtrace(TWO_LAPS)
    if told_at_once:
        data.add(2, struct.pack("<QQ", EVENT_ID, told_at_once))
    data.add(13, struct.pack("<Q", 5))
    assert "lost 5 records" in backtrail("info", data.save(tmp_path)).stderr


def test_throttling_stops_bts_too(build, tmp_path):
    program, truth = traced(build)
    data = PerfData.bts()
    program.map(data)
    data.throttle(EVENT_ID)
    data.auxtrace(b"".join(bts(program, truth[:50])))
    assert "throttled" in backtrail("info", data.save(tmp_path)).stderr


@pytest.mark.parametrize("protection", [1, 5], ids=["data", "code"])
def test_perf_may_give_up_listing_the_mappings_of_a_process(tmp_path, protection):
    data = loop(tmp_path)
    data.mmap("/last", 2 * BASE, 0x1000, 0, protection=protection, mode=1 << 12)
    data.auxtrace(TWO_LAPS)
    assert "--proc-map-timeout" in backtrail("info", data.save(tmp_path)).stderr


@pytest.mark.parametrize("inodes, warns", [
    ([(7, 1), (8, 1)], True), ([(7, 1), (7, 2)], True), ([(7, 1), (7, 0), (7, 2)], True),
    ([(7, 0), (7, 1), (7, 1)], False),
], ids=["another file", "inode used again", "after one from /proc", "the same"])
def test_one_path_may_stand_for_several_files(tmp_path, inodes, warns):
    """The header lists build IDs by path. /proc gives no generation."""
    data = loop(tmp_path)
    for pid, inode in enumerate(inodes, PID):
        data.mmap(tmp_path / "code", BASE, 0x1000, 0, pid, inode=inode)
    data.auxtrace(TWO_LAPS)
    assert ("more than one file" in backtrail("info", data.save(tmp_path)).stderr) == warns


@pytest.mark.parametrize("name", [
    "//anon", "[heap]", "/dev/zero (deleted)", "/anon_hugepage (deleted)",
    "/SYSV00000000 (deleted)", "/memfd:doublemapper (deleted)",
])
def test_generated_code_is_in_no_file_to_look_for(tmp_path, name):
    data = PerfData.pt()
    data.mmap(name, BASE, 0x1000, 0)
    data.auxtrace(TWO_LAPS)
    path = data.save(tmp_path)
    advice = backtrail("info", path).stderr + gaps(path)[0]["text"]
    assert "generated" in advice and "--symfs" not in advice


def test_the_only_vdso_of_a_32_bit_kernel(tmp_path):
    """Newer perf writes "x86" for a kernel of either width."""
    data = PerfData.pt()
    data.describe(FEATURE_ARCH, "x86")
    data.build_id("[vdso]", cached(tmp_path, "push %ebp; sysenter", "vdso", "-m32"))
    data.mmap("[vdso]", BASE - 0x1000, 0x2000, 0)
    data.auxtrace(start().replace(MODE, MODE_32) + PGD)
    assert parts_between_gaps(data.save(tmp_path), "--symfs", tmp_path) == [[BASE, BASE + 1]]


# push %ebp; sysenter; int $0x80; pop %ebp; jmp BASE
VSYSCALL = "55 0f34 cd80 5d ebf8"
RESTART, LANDING_PAD = 3, 5


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("source", ["pt", "bts", "bts with the kernel"])
def test_sysenter_returns_past_the_int_that_restarts_it(tmp_path, source, restarts):
    (tmp_path / "code").write_bytes(bytes.fromhex(VSYSCALL))
    data = PerfData.pt() if source == "pt" else PerfData.bts()
    data.mmap(tmp_path / "code", BASE, 0x1000, 0)
    if source == "pt":
        again = ip(TIP_PGE, RESTART) + ip(FUP, RESTART) + PGD
        data.auxtrace(start().replace(MODE, MODE_32) + PGD + again * restarts +
                      ip(TIP_PGE, LANDING_PAD) + ip(FUP, 0) + PGD)
    else:
        entries = source != "bts"
        again = bts_record(KERNEL, BASE + RESTART) + bts_record(BASE + RESTART, KERNEL) * entries
        data.auxtrace(bts_record(KERNEL, BASE) + bts_record(BASE + 1, KERNEL) * entries +
                      again * restarts + bts_record(KERNEL, BASE + LANDING_PAD) +
                      bts_record(BASE + 6, BASE))
    offsets = [0, 1, *[RESTART] * restarts, LANDING_PAD, 6]
    assert parts_between_gaps(data.save(tmp_path)) == [[BASE + offset for offset in offsets]]


@pytest.mark.parametrize("umask", ["022", "077"])
def test_generated_code_that_perf_inject_has_put_in_files(tmp_path, umask):
    """perf writes such a file's mode where the kernel has the protection of a mapping."""
    code, name = bytes.fromhex(LOOP), b"loop\0"
    has_tsc_times = 1
    dump = tmp_path / f"jit-{PID}.dump"
    dump.write_bytes(
        struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, PID, 0, has_tsc_times) +
        struct.pack("<IIQII4Q", 0, 56 + len(name + code), 1, PID, PID, BASE, BASE, len(code), 0) +
        name + code)
    data = PerfData.pt()
    data.records.append(record(79, struct.pack("<5QB7x", 0, 1, 0, 0, 0, 1)))  # TIME_CONV
    data.mmap(dump, 0x700000, 0x1000, 0)
    data.auxtrace(start() + THREE_LAPS + PGD)
    injected = tmp_path / "injected.data"
    run("sh", "-c", f'umask {umask}; HOME="$0" "$@"', tmp_path, need("perf"), "inject", "-f",
        "--jit", "-i", data.save(tmp_path), "-o", injected)
    assert parts_between_gaps(injected) == [LOOP_TRUTH]
