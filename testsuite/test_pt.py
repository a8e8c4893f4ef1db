"""Decoding Intel PT. The truth is what single-stepping saw."""

import struct

import pytest

from intel_support import (addresses, assert_only_what_ran, by_thread, gaps, needs_libipt,
                           needs_x86, parts_between_gaps, perf_script, pt_file, rows, traced)
from intel_trace import (FUP, KERNEL, OVF, PAGE, PSB, PSBEND, PT, TIP, TIP_PGD, TIP_PGE,
                         TX_ABORT, TX_BEGIN, TX_COMMIT)
from perf_data import FEATURE_CPUID, PID, PerfData
from support import backtrail, batch, replay

pytestmark = [needs_x86, needs_libipt]
LONG = "-DROUNDS=150"


@pytest.mark.parametrize("flags, options", [
    ((), {}),
    ((), {"sync_period": 1}),
    ((), {"defers_tips": True}),
    (("-m32",), {}),
    ((LONG,), {"sync_period": 260}),
], ids=["plain", "psb-at-each-packet", "deferred-tips", "32-bit", "on-several-cores"])
def test_every_instruction(build, tmp_path, flags, options):
    program, truth = traced(build, *flags)
    path = pt_file(program, PT(program, **options).run(truth).take()).save(tmp_path)
    assert parts_between_gaps(path) == [truth]
    if not options.get("defers_tips"):  # perf does not know of them.
        assert perf_script(path) == {PID: truth}


def test_a_psb_between_branches_repeats_nothing(build, tmp_path):
    program, truth = traced(build)
    pt = PT(program).run(truth, 0, 1)
    for index in range(1, len(truth)):
        if index % 3 == 0:
            pt.sync(truth[index])
        pt.run(truth, index, index + 1)
    assert parts_between_gaps(pt_file(program, pt.take()).save(tmp_path)) == [truth]


def test_being_switched_out_is_no_gap(build, tmp_path):
    program, truth = traced(build)
    pt = PT(program)
    for start in range(0, len(truth), 5):
        pt.slice(truth, start, min(start + 5, len(truth)))
    path = pt_file(program, pt.take()).save(tmp_path)
    assert parts_between_gaps(path) == [truth]
    assert perf_script(path) == {PID: truth}


def test_going_on_elsewhere_is_a_gap(build, tmp_path):
    program, truth = traced(build)
    trace = PT(program).slice(truth, 0, 100).run(truth, 203).take()
    path = pt_file(program, trace).save(tmp_path)
    assert parts_between_gaps(path) == [truth[:100], truth[203:]]
    assert f"stopped at {truth[100]:#x} and went on at {truth[203]:#x}" in gaps(path)[0]["text"]


def test_a_call_out_of_the_filter_is_a_gap(build, tmp_path):
    program, truth = traced(build)
    call = truth.index(program.symbols["twice"]) - 1
    back = truth.index(program.insns[truth[call]].end, call)
    pt = PT(program).run(truth, 0, call).disable()
    pt.returns = []
    path = pt_file(program, pt.run(truth, back).take(), address_filter="filter 1/2").save(tmp_path)
    assert parts_between_gaps(path) == [truth[:call + 1], truth[back:]]


def test_a_signal_handler_nests(build, tmp_path):
    program, truth = traced(build, "-DSIGNAL")
    path = pt_file(program, PT(program).run(truth).take()).save(tmp_path)
    assert parts_between_gaps(path) == [truth]
    assert [row["event"] for row in rows(path, "event")] == ["signal", "signal-return"]
    segments = rows(path, "segment")
    at = [row["function"] for row in segments].index("handler")
    assert segments[at]["level"] == segments[at - 1]["level"] + 1
    assert segments[-2]["level"] == segments[0]["level"]


def after_branch(program, truth, index):
    """The first index from INDEX on that follows a conditional branch."""
    while program.insns[truth[index - 1]].kind != "conditional":
        index += 1
    return index


def test_overflow(build, tmp_path):
    program, truth = traced(build)
    lost = after_branch(program, truth, 100)
    pt = PT(program).run(truth, 0, lost).put(OVF)
    pt.last_ip, pt.returns = 0, []
    pt.put_ip(FUP, truth[300]).run(truth, 300)
    path = pt_file(program, pt.take()).save(tmp_path)
    assert parts_between_gaps(path) == [truth[:lost], truth[300:]]
    assert "faster than it could write" in gaps(path)[0]["text"]


def test_overflow_just_before_a_psb(build, tmp_path):
    program, truth = traced(build)
    lost = after_branch(program, truth, 100)
    trace = PT(program).run(truth, 0, lost).put(OVF).sync(truth[300]).run(truth, 300).take()
    assert parts_between_gaps(pt_file(program, trace).save(tmp_path)) == [truth[:lost], truth[300:]]


def test_an_interrupt_that_is_traced(build, tmp_path):
    program, truth = traced(build)
    handler = truth.index(program.symbols["library"])
    pt = PT(program).run(truth, 0, 8).put_ip(FUP, truth[8]).put_ip(TIP, truth[handler])
    path = pt_file(program, pt.slice(truth, handler, handler + 3).take()).save(tmp_path)
    assert parts_between_gaps(path) == [truth[:8] + truth[handler:handler + 3]]
    assert [(row["event"], row["before"]) for row in rows(path, "event")] == [("exception", 9)]


def test_only_an_aborted_transaction_is_speculative(build, tmp_path):
    program, truth = traced(build)
    pt = PT(program).run(truth, 0, 2)
    pt.put(TX_BEGIN).put_ip(FUP, truth[2]).run(truth, 2, 4).put(TX_COMMIT).put_ip(FUP, truth[4])
    pt.run(truth, 4, 5).put(TX_BEGIN).put_ip(FUP, truth[5]).run(truth, 5, 7)
    pt.put(TX_ABORT).put_ip(FUP, truth[7]).put_ip(TIP, truth[50]).slice(truth, 50, 53)
    path = pt_file(program, pt.take()).save(tmp_path)
    assert parts_between_gaps(path) == [truth[:7] + truth[50:53]]
    lines = replay(path, "record instruction-history 1,10").stdout.splitlines()
    assert [line.split()[0] for line in lines if "\t?" in line] == ["6", "7"]


def test_decoding_resumes_at_the_next_psb(build, tmp_path):
    program, truth = traced(build)
    bad = after_branch(program, truth, 100)
    pt = PT(program, sync_period=1000).run(truth, 0, bad).put(b"\x02\xff").run(truth, bad, 300)
    path = pt_file(program, pt.sync(truth[300]).run(truth, 300).take()).save(tmp_path)
    before, after = parts_between_gaps(path)
    assert before == truth[:len(before)] and bad - 60 < len(before) <= bad + 20
    assert after == truth[300:]
    assert "damaged" in gaps(path)[0]["text"]


@pytest.mark.parametrize("defers_tips", [False, True])
def test_decoding_goes_on_after_missing_code_without_a_psb(build, tmp_path, defers_tips):
    program, truth = traced(build, LONG)
    library = program.symbols["library"]
    data = PerfData.pt()
    data.mmap(program.path, program.start, library - program.start, program.offset)
    data.mmap("/absent/library.so", library, PAGE, 0)
    data.mmap(program.path, library + PAGE, PAGE, program.offset + library + PAGE - program.start)
    data.auxtrace(PT(program, 1 << 20, defers_tips).run(truth).take())
    path = data.save(tmp_path)
    parts = parts_between_gaps(path)
    assert_only_what_ran(parts, truth)
    assert len(parts) > 10
    assert defers_tips or sum(map(len, parts)) > len(truth) // 3
    assert f"{library:#x} is in /absent/library.so" in gaps(path)[0]["text"]


def test_the_kernel_is_traced_but_its_code_is_missing(build, tmp_path):
    """This is what plain `perf record -e intel_pt//` gives. Two threads share the CPU."""
    program, truth = traced(build)
    stops = [0, *program.system_calls(truth)]
    data = PerfData.pt(timed=True, per_cpu=True, kernel=True)
    data.mmap("[kernel.kallsyms]_text", KERNEL, PAGE, 0, pid=-1)
    program.map(data)
    data.fork(PID, PID + 1)
    pt = PT(program, sync_period=1 << 20, tsc=1000).enable(KERNEL)
    for start, stop in zip(stops, stops[1:]):
        for tid in PID, PID + 1:
            data.switch(tid, other=(0, 0), time=pt.tsc + 200)
            pt.tick_to(pt.tsc + 400).put(b"\x06").put_ip(TIP, KERNEL + 9).put(b"\x04")
            pt.put_ip(TIP, truth[start]).returns = []
            middle = (start + stop) // 2
            pt.run(truth, start, middle).tick_to(pt.tsc + 300).run(truth, middle, stop - 1)
            pt.put_ip(TIP, KERNEL).put(b"\x06")
    data.auxtrace(pt.take(), cpu=0)
    path = data.save(tmp_path)
    assert by_thread(path) == {PID: truth, PID + 1: truth}
    assert all("[kernel.kallsyms]" in gap["text"] for gap in gaps(path))


def raw_trace(directory, code, packets):
    """The options and file for CODE at 0x1000, and a trace that starts there."""
    (directory / "code").write_bytes(code)
    start = PSB + PSBEND + b"\x99\x01" + bytes([TIP_PGE | 3 << 5]) + struct.pack("<Q", 0x1000)[:6]
    (directory / "trace.pt").write_bytes(start + packets)
    return directory / "trace.pt", "--raw", f"{directory / 'code'}:0x1000"


@pytest.mark.parametrize("code", [b"\xeb\xfe", b"\xe8\xfb\xff\xff\xff", b"\x90\xeb\x00\xeb\xfb"],
                         ids=["self-jump", "self-call", "longer-loop"])
@pytest.mark.parametrize("packets", [b"\x06\x06", bytes([TIP_PGD]), b""],
                         ids=["branches", "disable", "nothing"])
def test_a_loop_that_uses_no_trace_ends(tmp_path, code, packets):
    trace = raw_trace(tmp_path, code, packets)
    assert len(addresses(*trace, timeout=10)) <= 3
    assert ["loops for ever" in gap["text"] for gap in gaps(*trace)] == [True] * bool(packets)


@pytest.mark.parametrize("laps", [3, 4, 8])
def test_an_interrupt_in_a_loop_of_indirect_jumps_is_no_endless_loop(tmp_path, laps):
    """jmp .+2; nop; jmp *%rax, as in an interpreter. The CYC leaves the trace to libipt."""
    cyc, tip, fup = b"\x03", b"\x2d\x00\x10", b"\x3d\x03\x10"
    trace = raw_trace(tmp_path, b"\xeb\x00\x90\xff\xe0", cyc + tip * laps + fup + bytes([TIP_PGD]))
    assert parts_between_gaps(*trace) == [[0x1000, 0x1002, 0x1003] * laps + [0x1000, 0x1002]]


def test_nothing_is_listed_beyond_the_last_packet(tmp_path):
    jump_if_zero, nop = b"\x74\x00", b"\x90"
    trace = raw_trace(tmp_path, jump_if_zero + nop * 3 + jump_if_zero, b"\x06")
    assert addresses(*trace) == [0x1000]


def test_raw_trace_with_its_code_at_a_wrong_address(tmp_path):
    trace, option, code = raw_trace(tmp_path, b"\x0f\x05", bytes([TIP_PGD]))
    assert "no instruction" not in backtrail("info", trace, option, code).stderr
    elsewhere = code.replace(":0x1000", ":0x2000")
    assert "no instruction was decoded" in backtrail("info", trace, option, elsewhere).stderr


def test_raw_trace_with_elf(build, tmp_path):
    program, truth = traced(build)
    path = tmp_path / "trace"
    path.write_bytes(bytes(200000) + b"\x06\xff\x02\x82" + PT(program).run(truth).take())
    assert parts_between_gaps(path, "--elf", program.path, "--cpu", "6/78/3") == [[], truth]
    result = backtrail("replay", *batch(["record goto begin", "info record"]), "--elf",
                       program.path, path)
    assert f"Recorded {len(truth) + 1} instructions" in result.stdout  # A gap counts as one.
    path.write_bytes(PT(program).run(truth).take())
    assert "--elf or --raw" in backtrail("info", path).stderr


def test_raw_trace_with_elf_at_another_address(build, tmp_path):
    program, truth = traced(build)
    shift = 0x7f0000000000
    pt = PT(program)
    unshifted = pt.ip_packet
    pt.ip_packet = lambda opcode, ip: unshifted(opcode, ip + shift)
    path = tmp_path / "trace"
    path.write_bytes(pt.run(truth).take())
    base = program.start - program.offset + shift
    assert addresses(path, "--elf", f"{program.path}:{base:#x}") == [a + shift for a in truth]


def test_errata_follow_the_recorded_cpu(build, tmp_path):
    """Broadwell may put a FUP in the PSB+ before tracing is on (BDM70). Goldmont does not."""
    program, truth = traced(build)
    pt = PT(program).put(PSB).mode().put_ip(FUP, truth[0]).put(PSBEND)
    pt.synced_at = pt.last_ip = 0
    data = pt_file(program, pt.run(truth).take())
    data.describe(FEATURE_CPUID, "GenuineIntel,6,92,9")
    assert gaps(data.save(tmp_path))
    assert parts_between_gaps(data.save(tmp_path), "--cpu", "6/61") == [truth]
    data.describe(FEATURE_CPUID, "GenuineIntel,6,61,4")
    assert parts_between_gaps(data.save(tmp_path)) == [truth]


def test_an_unknown_cpu_warns_and_goes_on(build, tmp_path):
    program, truth = traced(build)
    data = pt_file(program, PT(program).run(truth).take())
    data.describe(FEATURE_CPUID, "GenuineIntel,6,254,1")
    path = data.save(tmp_path)
    assert "does not know CPU 6/254/1" in backtrail("info", path).stderr
    assert addresses(path) == truth
