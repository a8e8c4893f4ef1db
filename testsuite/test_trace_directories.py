"""The directories that other tools write. The truth is what single-stepping saw."""

import json
import re
import shutil
import struct

import pytest

from intel_support import (by_thread, gaps, needs_libipt, needs_x86, parts_between_gaps, pt_file,
                           rows, traced)
from intel_trace import FLAGS, FUP, KERNEL, PT, TIP, Program, output
from perf_data import PID, PerfData, record
from support import backtrail, replay, run

pytestmark = [needs_x86, needs_libipt]
MODULE = 0xffffffffc0201000


def core_file(segments):
    """As perf copies /proc/kcore: program headers, and no sections."""
    headers = contents = b""
    for address, code in segments.items():
        headers += struct.pack("<IIQQQQQQ", 1, 7, 0x1000 + len(contents), address, 0, len(code),
                               len(code), 0x1000)
        contents += code
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56,
                         len(segments), 0, 0, 0)
    return (header + headers).ljust(0x1000, b"\0") + contents


@pytest.fixture
def kcore_directory(build, tmp_path):
    """An interrupt enters the kernel, which jumps to a module, which returns to the program."""
    program, truth = traced(build)
    pt = PT(program).run(truth, 0, 8).put_ip(FUP, truth[8]).put_ip(TIP, KERNEL)
    pt.put_ip(TIP, MODULE).put_ip(TIP, truth[8]).run(truth, 8)
    data = pt_file(program, pt.take(), kernel=True)
    data.mmap("[kernel.kallsyms]_text", KERNEL, 0x1000, KERNEL, pid=-1)
    data.save(tmp_path, "data")
    (tmp_path / "kcore_dir").mkdir()
    (tmp_path / "kcore_dir/kcore").write_bytes(
        core_file({KERNEL: bytes.fromhex("90 ffe0"), MODULE: bytes.fromhex("90 48cf")}))
    (tmp_path / "kcore_dir/kallsyms").write_text(
        f"{0:016x} A fixed\n{KERNEL:x} T entry\n{MODULE:x} t leave\t[driver]\n")
    return truth[:8] + [KERNEL, KERNEL + 1, MODULE, MODULE + 1] + truth[8:]


def test_kcore_gives_the_kernels_code_and_names(tmp_path, kcore_directory):
    assert parts_between_gaps(tmp_path) == [kcore_directory]
    assert {"entry", "leave"} <= {row["function"] for row in rows(tmp_path, "segment")}


@pytest.mark.parametrize("is_turned_off", [False, True])
def test_the_kernel_does_not_stop_tracing_to_take_a_signal(build, tmp_path, kcore_directory,
                                                           is_turned_off):
    """It returns to a program that is not traced, or turns tracing off and on in one function."""
    program, _ = traced(build)
    pt = PT(program)
    if is_turned_off:
        parts = [[MODULE], [MODULE + 1]]
        pt.enable(MODULE).interrupt(MODULE + 1).enable(MODULE + 1).disable()
    else:
        parts = [[MODULE, MODULE + 1]] * 2
        pt.enable(MODULE).disable().enable(MODULE).disable()
    pt_file(program, pt.take(), kernel=True).save(tmp_path, "data")
    assert parts_between_gaps(tmp_path) == parts


@pytest.mark.parametrize("name, gap_count", [("kallsyms", 0), ("kcore", 1)])
def test_a_file_that_kcore_dir_lacks_is_named(tmp_path, kcore_directory, name, gap_count):
    (tmp_path / "kcore_dir" / name).unlink()
    assert f"kcore_dir/{name}: No such file" in backtrail("info", tmp_path).stderr
    assert min(len(gaps(tmp_path)), 1) == gap_count


def test_symfs_is_not_advised_for_the_kernel(tmp_path, kcore_directory):
    said = backtrail("info", tmp_path / "data").stderr
    assert "open the directory" in said and "--symfs" not in said


def test_a_directory_that_merely_holds_a_perf_data(tmp_path):
    (tmp_path / "perf.data").touch()
    assert "name the perf.data in it" in backtrail("info", tmp_path, check=False).stderr


def test_perfs_threads_directory_says_why_it_has_no_trace(tmp_path):
    PerfData.pt().save(tmp_path, "data")
    (tmp_path / "data.0").touch()
    assert "perf record --threads" in backtrail("info", tmp_path, check=False).stderr


def write_bundle(directory, program, threads, load_address=None, **members):
    (directory / "modules").mkdir()
    shutil.copy(program.path, directory / "modules/program")
    digits = program.build_id.hex().upper()
    module = {"systemPath": "/nowhere/program", "file": "modules/program",
              "loadAddress": hex(load_address or program.start - program.offset),
              "uuid": f"{digits[:8]}-{digits[8:12]}-{digits[12:]}"}
    process = {"pid": PID, "triple": "x86_64-*-linux", "threads": threads, "modules": [module]}
    processor = {"vendor": "GenuineIntel", "family": 6, "model": 85, "stepping": 4}
    (directory / "trace.json").write_text(json.dumps(
        {"type": "intel-pt", "cpuInfo": processor, "processes": [process], "cpus": None,
         "kernel": None, "new": [{"member": 1.5}], **members}))


@pytest.fixture
def bundle_of_threads(build, tmp_path):
    program, truth = traced(build)
    truths = {PID: truth, PID + 1: truth[203:]}
    for tid, addresses in truths.items():
        (tmp_path / f"{tid}.pt").write_bytes(bytes(64) + PT(program).run(addresses).take())
    write_bundle(tmp_path, program, [{"tid": tid, "iptTrace": f"{tid}.pt"} for tid in truths])
    return truths


def test_a_bundle_of_threads(tmp_path, bundle_of_threads):
    assert by_thread(tmp_path) == by_thread(tmp_path / "trace.json") == bundle_of_threads
    assert not gaps(tmp_path)


@pytest.mark.parametrize("headers", ["FILEHDR PHDRS", ""])
def test_a_bundle_gives_the_address_of_a_modules_first_segment(tmp_path, headers):
    """As lld lays a file out, its code begins in the same page of the file as its header.

    A first segment without the headers begins within its page.
    """
    base = 0x200000
    (tmp_path / "script").write_text(f"""
        PHDRS {{ head PT_LOAD {headers}; code PT_LOAD; }}
        SECTIONS {{
            . = {base} + SIZEOF_HEADERS;
            .note.gnu.build-id : {{ *(.note.gnu.build-id) }} :head
            . += 0x1000;
            .text : {{ *(.text*) }} :code
        }}""")
    (tmp_path / "code.s").write_text(".globl _start; _start: nop; dec %ecx; syscall\n")
    run("gcc", *FLAGS, "-T", tmp_path / "script", "-o", tmp_path / "code", tmp_path / "code.s")
    program = Program(tmp_path / "code")
    truth = sorted(program.insns)
    assert program.offset < 0x1000
    (tmp_path / "trace.pt").write_bytes(PT(program).run(truth).take())
    first = int(re.search(r"LOAD +\w+ (\w+)", output("readelf", "-lW", program.path))[1], 16)
    assert (first == base) == bool(headers)
    write_bundle(tmp_path, program, [{"tid": PID, "iptTrace": "trace.pt"}], load_address=first)
    assert parts_between_gaps(tmp_path) == [truth]


@pytest.mark.parametrize("compact", [False, True])
def test_a_bundle_of_cpus(build, tmp_path, compact):
    """Two threads change CPUs, and one of another process runs the same code in between."""
    program, truth = traced(build)
    zero = 2 ** 64 - 500
    stranger, idle = (PID + 7, PID + 7), (0, 0)
    first, second = (PID, PID), (PID, PID + 1)
    turns = [[(first, 0, 100), (stranger, 0, 50), (second, 150, len(truth))],
             [(second, 0, 150), (first, 100, len(truth)), (stranger, 50, 90)]]
    cpus = []
    for cpu, slices in enumerate(turns):
        trace, switches, previous = b"", b"", idle
        for turn, (thread, start, stop) in enumerate(slices, 1):
            tsc = 1000 * turn + cpu
            trace += PT(program, tsc=tsc + 100).slice(truth, start, stop).take()
            for own, other, is_out in (previous, thread, True), (thread, previous, False):
                body = struct.pack("<4iQ", *other, *own, (zero + 2 * tsc - is_out) % 2 ** 64)
                if (own[0] == PID or not compact) and (turn > 1 or cpu):
                    switches += record(15, body, is_out << 13)
            previous = thread
        (tmp_path / f"{cpu}.pt").write_bytes(trace)
        (tmp_path / f"{cpu}.switches").write_bytes(switches)
        cpus.append({"id": cpu, "iptTrace": f"{cpu}.pt", "contextSwitchTrace": f"{cpu}.switches"})
    write_bundle(tmp_path, program, [{"tid": PID}], cpus=cpus,
                 tscPerfZeroConversion={"timeMult": 4, "timeShift": 1, "timeZero": zero})
    assert by_thread(tmp_path) == {PID: truth, PID + 1: truth}
    assert [gap["first"] for gap in gaps(tmp_path)] == [151]  # After the other process.


@pytest.mark.parametrize("last_to_leave", [PID, PID + 1])
def test_a_cpus_trace_can_be_older_than_its_switches(build, tmp_path, last_to_leave):
    """LLDB keeps the newest 32 KiB of those, which no longer show the thread's visit to CPU 1."""
    program, truth = traced(build)
    first = next(index for index in range(50, len(truth)) if truth[index] in truth[index + 1:])
    second = truth.index(truth[first], first + 1)
    third, fourth = second + 20, second + 40

    def turn(time, start, stop):
        return PT(program, tsc=time + 100).slice(truth, start, stop).take()

    def switch(tid, time, is_out=False):
        return record(15, struct.pack("<4iQ", 0, 0, PID * bool(tid), tid, time), is_out << 13)

    traces = [turn(1000, 0, first) + turn(3000, second, third) + turn(9000, third, fourth)
              + turn(10000, fourth, len(truth)),
              turn(2000, first, second) + turn(4000, 0, 30) * (last_to_leave != PID)]
    switches = [b"".join(switch(PID, time) + switch(PID, time + 500, True)
                         for time in (1000, 3000, 9000, 10000)),
                switch(last_to_leave, 2500 if last_to_leave == PID else 4500, True)
                + b"".join(switch(0, 5000 + index) for index in range(1023))]
    for cpu in range(2):
        (tmp_path / f"{cpu}.pt").write_bytes(traces[cpu])
        (tmp_path / f"{cpu}.switches").write_bytes(switches[cpu])
    cpus = [{"id": cpu, "iptTrace": f"{cpu}.pt", "contextSwitchTrace": f"{cpu}.switches"}
            for cpu in range(2)]
    write_bundle(tmp_path, program, [{"tid": PID}], cpus=cpus,
                 tscPerfZeroConversion={"timeMult": 1, "timeShift": 0, "timeZero": 0})
    assert by_thread(tmp_path) == {PID: truth[:first] + truth[second:]}
    places = [gap["first"] for gap in gaps(tmp_path)]
    assert first + 1 in places and max(places) <= first + third - second + len(places)
    assert "1.switches is full" in backtrail("info", tmp_path).stderr


@pytest.mark.parametrize("name, status", [(f"{PID}.pt", 1), ("modules/program", 0)])
def test_a_file_that_a_bundle_lacks_is_named(tmp_path, bundle_of_threads, name, status):
    (tmp_path / name).unlink()
    result = backtrail("info", tmp_path, check=False)
    assert result.returncode == status and f"{tmp_path}/{name}" in result.stderr


@pytest.mark.parametrize("old, new, message", [
    ('"intel-pt"', '"arm-etm"', 'only "intel-pt" is read'),
    ('"tid": 101', '"tid": -1', 'processes[0]: threads[1]: "tid" is not a number'),
    ('"systemPath"', '"path"', 'modules[0]: a member "systemPath" is missing'),
    ('"cpus": null', '"cpus": 3', '"cpus" is not a JSON array'),
    ('{"type"', '{type', "trace.json: offset 1: bad JSON"),
    ('"uuid": "', '"uuid": "00', "is not used: its build ID is"),
])
def test_a_bad_description(tmp_path, bundle_of_threads, old, new, message):
    path = tmp_path / "trace.json"
    path.write_text(path.read_text().replace(old, new))
    assert message in backtrail("info", tmp_path, check=False).stderr


def test_trail_files_beside_a_trace_json_open_as_before(tmp_path, bundle_of_threads):
    replay(tmp_path, f"record save {tmp_path}/saved.trail")
    (tmp_path / "trace.json").write_text("{")
    assert "saved.trail" in backtrail("export", "--format", "addresses", tmp_path).stderr
