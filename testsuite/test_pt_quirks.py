"""Errata, software interrupts and options of Intel PT, in streams of a few packets."""

import platform
import struct

import pytest

from intel_support import gaps, needs_libipt, needs_x86, parts_between_gaps, pt_file
from intel_trace import FLAGS, FUP, OVF, PSB, PSBEND, PT, TIP_PGD, TIP_PGE, Program
from perf_data import FEATURE_ARCH, FEATURE_CPUID, PerfData
from support import backtrail, run

pytestmark = needs_libipt
BASE = 0x401000
MODE = b"\x99\x01"
PGD = bytes([TIP_PGD])
SKYLAKE = "6,94,3"

# nop; dec %ecx; jne BASE; syscall
LOOP = "90 ffc9 75fb 0f05"
THREE_LAPS = b"\x1c"
LOOP_TRUTH = [BASE, BASE + 1, BASE + 3] * 3 + [BASE + 5]


def ip(opcode, offset):
    return bytes([opcode | 3 << 5]) + struct.pack("<Q", BASE + offset)[:6]


def start(offset=0):
    return PSB + PSBEND + MODE + ip(TIP_PGE, offset)


def recording(directory, code, trace, cpu=None, config=0, **options):
    """The code is the second page of its file."""
    (directory / "code").write_bytes(bytes(0x1000) + bytes.fromhex(code))
    data = PerfData.pt(**options)
    data.config = config
    data.mmap(directory / "code", BASE, 0x1000, 0x1000)
    data.auxtrace(trace)
    if cpu:
        data.describe(FEATURE_CPUID, f"GenuineIntel,{cpu}")
    return data.save(directory)


@pytest.mark.parametrize("cpu", ["6,79,1", "6,250,0", None])
def test_bdm70_is_worked_around_on_any_cpu(tmp_path, cpu):
    trace = PSB + MODE + ip(FUP, 0) + PSBEND + MODE + ip(TIP_PGE, 0) + THREE_LAPS + PGD
    assert parts_between_gaps(recording(tmp_path, LOOP, trace, cpu)) == [LOOP_TRUTH]


def test_apl11_is_worked_around_on_an_unknown_cpu(tmp_path):
    trace = start() + THREE_LAPS + OVF + PGD + MODE + ip(TIP_PGE, 0) + THREE_LAPS + PGD
    assert parts_between_gaps(recording(tmp_path, LOOP, trace)) == [LOOP_TRUTH[:-1], LOOP_TRUTH]


@pytest.mark.parametrize("cpu, lists_it", [(SKYLAKE, True), (None, True), ("6,79,1", False)])
def test_skd022_a_fup_before_a_vm_entry_is_no_interrupt(tmp_path, cpu, lists_it):
    """nop; vmlaunch; nop; syscall. Broadwell lacks the erratum, so there the FUP counts."""
    trace = start() + ip(FUP, 1) + PGD + ip(TIP_PGE, 4) + PGD
    parts = parts_between_gaps(recording(tmp_path, "90 0f01c2 90 0f05", trace, cpu))
    after = [BASE + 4, BASE + 5]
    assert parts == ([[BASE, BASE + 1, *after]] if lists_it else [[BASE], after])


# A CYC of two bytes, whose second is replaced by an OVF.
SKD007 = b"\xf7" + OVF


@pytest.mark.parametrize("header_end", [b"", PSBEND], ids=["in the header", "after it"])
def test_skd007_is_an_overflow(tmp_path, header_end):
    trace = PSB + MODE + ip(FUP, 0) + header_end + SKD007 + ip(FUP, 0) + THREE_LAPS + PGD
    path = recording(tmp_path, LOOP, trace, SKYLAKE)
    assert parts_between_gaps(path) == [[], LOOP_TRUTH]
    assert "faster than it could write" in gaps(path)[0]["text"]


@pytest.mark.parametrize("useless", [
    PSB + MODE + ip(FUP, 0) + SKD007 + ip(FUP, 0) + THREE_LAPS + PGD,
    PSB + MODE + ip(FUP, 0),
    (ip(TIP_PGE, 0) + THREE_LAPS + PGD) * 3,
    ip(TIP_PGE, 0),
], ids=["SKD007 on an unknown CPU", "half a header", "no PSB", "shorter than a PSB"])
def test_bytes_that_yield_nothing_yield_a_gap(tmp_path, useless):
    assert parts_between_gaps(recording(tmp_path, LOOP, useless)) == [[], []]


def test_bytes_before_the_first_psb_are_a_gap_unless_they_are_padding(tmp_path):
    whole = start() + THREE_LAPS + PGD
    assert parts_between_gaps(recording(tmp_path, LOOP, THREE_LAPS + whole)) == [[], LOOP_TRUTH]
    assert parts_between_gaps(recording(tmp_path, LOOP, bytes(100) + whole)) == [LOOP_TRUTH]


@pytest.mark.parametrize("trap", ["cd80", "cd2a", "cc"])
def test_a_software_interrupt_is_listed(tmp_path, trap):
    """The processor reports it like an interrupt that came before the instruction."""
    after = 1 + len(trap) // 2
    interrupted = ip(FUP, 1) + PGD
    trace = start() + interrupted + ip(TIP_PGE, 1) + interrupted + ip(TIP_PGE, after) + PGD
    path = recording(tmp_path, f"90 {trap} 90 0f05", trace)
    assert parts_between_gaps(path) == [[BASE, BASE + 1, BASE + after, BASE + after + 1]]


def test_goldmont_reports_a_software_interrupt_by_the_next_address(tmp_path):
    trace = start() + ip(FUP, 3) + PGD + ip(TIP_PGE, 3) + PGD + start(3) + PGD
    parts = parts_between_gaps(recording(tmp_path, "90 cd80 90 0f05", trace, "6,92,9"))
    assert parts == [[BASE, BASE + 1], [BASE + 3, BASE + 4]]


def test_another_instruction_that_is_skipped_is_a_gap(tmp_path):
    trace = start() + ip(FUP, 1) + PGD + ip(TIP_PGE, 3) + PGD
    path = recording(tmp_path, "90 ffc9 0f05", trace)
    assert parts_between_gaps(path) == [[BASE], [BASE + 3]]


TRAPPING_PROGRAM = """
    .globl _start
_start: nop; int3; nop; syscall
handler: nop; syscall
"""


@needs_x86
def test_a_software_interrupt_that_raises_a_signal(tmp_path):
    (tmp_path / "trap.s").write_text(TRAPPING_PROGRAM)
    run("gcc", *FLAGS, "-o", tmp_path / "trap", tmp_path / "trap.s")
    program = Program(tmp_path / "trap")
    first, trap, *rest, handler, sigreturn = program.insns
    pt = PT(program).enable(first).interrupt(trap).run([handler, sigreturn, *rest])
    path = pt_file(program, pt.take()).save(tmp_path)
    assert parts_between_gaps(path) == [[first, trap, handler, sigreturn, *rest]]


CONFIG_PT, CONFIG_BRANCH, CONFIG_EVENT, CONFIG_NO_TNT = 1, 1 << 13, 1 << 31, 1 << 55


@pytest.mark.parametrize("config, cause", [
    (CONFIG_PT, "branch=0"), (CONFIG_PT | CONFIG_BRANCH | CONFIG_NO_TNT, "notnt"),
])
def test_a_recording_without_branches_is_refused(tmp_path, config, cause):
    result = backtrail("info", recording(tmp_path, LOOP, start() + PGD, config=config), check=False)
    assert result.returncode == 1 and f"was recorded with {cause}," in result.stderr


def test_event_trace_decodes_or_names_the_libipt_that_it_needs(tmp_path):
    interrupt = b"\x02\x13\x81\x20" + ip(FUP, 5) + PGD + ip(TIP_PGE, 5)
    path = recording(tmp_path, LOOP, start() + THREE_LAPS + interrupt + PGD,
                     config=CONFIG_PT | CONFIG_BRANCH | CONFIG_EVENT)
    assert bool(gaps(path)) == ("needs libipt 2.1" in backtrail("info", path).stderr)


FEATURE_OS_RELEASE = 4
RELEASE = "6.18.0-9-test"
VDSO_BASE = 0x7ffff7fc0000


def cache_vdso(cache, name, salt, code):
    note = struct.pack("<III8s", 6, len(salt) + 1, 0x100, b"Linux") + salt.encode() + b"\0"
    path = cache / "[vdso]" / name / "vdso"
    path.parent.mkdir(parents=True)
    path.write_bytes(bytes.fromhex(code) + note)


@pytest.mark.parametrize("salts, is_found", [
    ([RELEASE, RELEASE + "2", ""], True), ([RELEASE, RELEASE], False), ([""], False),
], ids=["one of the release", "two of it", "none of it"])
def test_a_vdso_without_a_build_id(tmp_path, salts, is_found):
    for number, salt in enumerate(salts):
        cache_vdso(tmp_path / ".debug", f"{number:040x}", salt, "90" * number + LOOP)
    data = PerfData.pt()
    data.describe(FEATURE_OS_RELEASE, RELEASE)
    data.mmap("[vdso]", VDSO_BASE, 0x1000, 0)
    data.auxtrace(start(VDSO_BASE - BASE) + THREE_LAPS + PGD)
    path = data.save(tmp_path)
    truth = [address - BASE + VDSO_BASE for address in LOOP_TRUTH]
    assert parts_between_gaps(path, "--symfs", tmp_path) == ([truth] if is_found else [[], []])
    assert ("--no-buildid-mmap" in backtrail("info", "--symfs", tmp_path, path).stderr) != is_found
    given = tmp_path / ".debug" / "[vdso]" / ("0" * 40) / "vdso"
    assert parts_between_gaps(path, "--elf", given) == [truth]


@needs_x86
@pytest.mark.parametrize("arch", ["x86_64", "x86", "arm64"])
def test_this_kernels_vdso_under_either_name_of_its_architecture(tmp_path, arch):
    """Newer perf writes its own name for that, not uname's."""
    data = PerfData.pt()
    data.describe(FEATURE_OS_RELEASE, platform.release())
    data.describe(FEATURE_ARCH, arch)
    data.mmap("[vdso]", VDSO_BASE, 0x1000, 0)
    data.auxtrace(start(VDSO_BASE - BASE) + THREE_LAPS + PGD)
    assert ("needed file" in backtrail("info", data.save(tmp_path)).stdout) == (arch == "arm64")


@pytest.mark.parametrize("ranges", [
    "filter 0x1000/0x10@{}", "filter 0x9000/0x1,filter 0x1000/0x10@{}",
    f"filter {BASE:#x}/0x10", "stop 0x1010/0x10@{}",
], ids=["in a file", "two", "absolute", "stop"])
def test_skl014_a_call_out_of_the_filter_has_no_address(tmp_path, ranges):
    code = "eb00 e809000000 eb00 90 0f05 90909090 90 c3"  # The call goes to the last nop.
    trace = start() + PGD + ip(TIP_PGE, 7) + PGD
    path = recording(tmp_path, code, trace, SKYLAKE,
                     address_filter=ranges.format(tmp_path / "code"))
    assert parts_between_gaps(path) == [[BASE, BASE + 2], [BASE + 7, BASE + 9, BASE + 10]]


def test_skl014_code_outside_the_filter_that_jumps_back_is_listed_once(tmp_path):
    code = "eb0e 90 0f05" + "90" * 11 + "ebf0"
    path = recording(tmp_path, code, start() + PGD + ip(TIP_PGE, 2) + PGD, SKYLAKE,
                     address_filter=f"filter 0x1000/0x10@{tmp_path}/code")
    assert parts_between_gaps(path) == [[BASE], [BASE + 2, BASE + 3]]
