"""The directories that other tools write. The truth is what single-stepping saw."""

import struct

import pytest

from intel_support import (gaps, needs_libipt, needs_x86, parts_between_gaps, pt_file, rows,
                           traced)
from intel_trace import FUP, KERNEL, PT, TIP
from perf_data import PerfData
from support import backtrail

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


@pytest.mark.parametrize("name, gap_count", [("kallsyms", 0), ("kcore", 1)])
def test_a_file_that_kcore_dir_lacks_is_named(tmp_path, kcore_directory, name, gap_count):
    (tmp_path / "kcore_dir" / name).unlink()
    assert f"kcore_dir/{name}: No such file" in backtrail("info", tmp_path).stderr
    assert min(len(gaps(tmp_path)), 1) == gap_count


def test_perfs_threads_directory_says_why_it_has_no_trace(tmp_path):
    PerfData.pt().save(tmp_path, "data")
    (tmp_path / "data.0").touch()
    assert "perf record --threads" in backtrail("info", tmp_path, check=False).stderr
