"""Small files that claim to be huge, and endless ones, under a cap on memory and CPU time."""

import os
import re
import resource
import struct
import zlib

import pytest

import trail_reader
from arm_trace import TRACE_ID, etm, execute, simple_snapshot
from intel_support import needs_libipt, needs_x86, traced
from intel_trace import PT
from perf_data import FEATURE_BUILD_ID, PerfData, record
from support import IS_SANITIZED, TOP, backtrail, batch, need, run
from trail_reader import CATALOG, CHUNK, INDEX

RECORDING = TOP / "testsuite" / "fixtures" / "version-1.trail"
GIB = 1 << 30
CPU_SECONDS = 5
HUGE = 1 << 40

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="ASan needs all the address space")


def set_caps():
    resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def capped(*arguments):
    """It must end by itself, and not for lack of memory."""
    result = backtrail(*arguments, check=False, preexec_fn=set_caps)
    assert result.returncode in (0, 1)
    assert not re.search("out of memory|Cannot allocate", result.stderr)
    return result


def refusal(*arguments):
    result = capped(*arguments)
    assert result.returncode == 1
    return result.stderr


@pytest.fixture(scope="module")
def zeros():
    """A zstd frame of about 70 kB that holds 2 GiB: blocks that each repeat one byte."""
    block_size, repeats, is_last = 128 << 10, 1 << 1, 1
    block = struct.pack("<I", block_size << 3 | repeats)
    header = struct.pack("<IBBI", 0xfd2fb528, 0x80, 7 << 3, 2 * GIB)
    return header + block * (2 * GIB // block_size - 1) + bytes([block[0] | is_last]) + block[1:]


def forge(path, kind, change):
    """The kept recording, with CHANGE(head, body) applied to records of KIND, and valid CRCs."""
    original = RECORDING.read_bytes()
    data, index = bytearray(original[:12]), 0
    for each in trail_reader.records(original):
        head, body = change(each.head, each.body) if each.kind == kind else (each.head, each.body)
        if each.kind == INDEX:
            index = len(data)
        elif each.kind == trail_reader.TRAILER:
            # Without a trailer, the reader goes by the records and not by the old index.
            if kind != INDEX:
                break
            head = struct.pack("<Q", index)
        fields = struct.pack("<HHII", each.kind, len(head), len(body), zlib.crc32(body)) + head
        checksum = zlib.crc32(struct.pack("<Q", len(data)) + fields)
        data += b"\xb7REC" + struct.pack("<I", checksum) + fields + body
    path.write_bytes(data)
    return path


def addresses(trace):
    return capped("export", "--format", "addresses", trace).stdout


def test_the_caps_leave_room_for_real_work(build, tmp_path):
    whole = RECORDING.with_suffix(".addresses").read_text()
    assert addresses(forge(tmp_path / "same", CHUNK, lambda head, body: (head, body))) == whole
    capped("record", "-o", tmp_path / "new", "--", build("calls"))
    assert len(addresses(tmp_path / "new")) > len(whole)


@pytest.mark.parametrize("claim", [2 * GIB, 1000], ids=["admitted", "hidden"])
def test_a_catalog_or_index_that_expands(tmp_path, zeros, claim):
    def change(head, body):
        return head[:4] + struct.pack("<I", claim), zeros

    assert "catalog" in refusal("info", forge(tmp_path / "catalog", CATALOG, change))
    assert addresses(forge(tmp_path / "index", INDEX, change)) == addresses(RECORDING)


@pytest.mark.parametrize("field", [*trail_reader.ChunkHead._fields, "filter", "content"])
def test_a_chunk_that_claims_too_much(tmp_path, zeros, field):
    def change(head, body):
        fields = trail_reader.ChunkHead(*struct.unpack("<IQQqq10I", head))
        if field == "filter":
            body = zeros + body[fields.filter_size:]
            fields = fields._replace(filter_size=len(zeros))
        elif field == "content":
            body = body[:fields.filter_size] + zeros
        else:
            fields = fields._replace(**{field: (1 << 27) - 1})
        return struct.pack("<IQQqq10I", *fields), body

    trail = forge(tmp_path / "forged", CHUNK, change)
    capped("info", trail)
    capped("export", "--format", "folded", trail)
    capped("replay", *batch(["call-history /c", "backtrace", "reverse-continue"]), trail)
    assert addresses(trail) in addresses(RECORDING)


@pytest.mark.parametrize("arguments, cause", [
    (["info", "/dev/zero"], "is not a .trail file"),
    (["replay", "-batch", "-x", "/dev/zero", RECORDING], "NUL byte"),
], ids=["trace", "commands"])
def test_endless_input(arguments, cause):
    assert cause in refusal(*arguments)


@pytest.fixture(params=["fifo", "device"])
def not_a_file(request, tmp_path):
    """To open the one would block, and to read the other would never end."""
    path = tmp_path / "special"
    if request.param == "fifo":
        os.mkfifo(path)
    else:
        path.symlink_to("/dev/zero")
    return path


def test_source_text_is_read_only_from_a_file(not_a_file, tmp_path):
    (tmp_path / "p.c").write_text(f'#line 1 "{not_a_file}"\nint main(void) {{ return 0; }}\n')
    run(need("gcc"), "-g", "-o", tmp_path / "p", tmp_path / "p.c")
    assert f"1\tin {not_a_file}" in capped("debug", *batch(["start"]), tmp_path / "p").stdout


@needs_x86
@needs_libipt
class TestPerfData:
    def test_code_is_read_only_from_a_file(self, build, not_a_file, tmp_path):
        program, truth = traced(build)
        data = PerfData.pt()
        program.map(data, not_a_file)
        data.auxtrace(PT(program).run(truth).take())
        assert "0 instructions" in capped("info", data.save(tmp_path)).stdout
        assert "regular file" in refusal("info", "--raw", f"{not_a_file}:0", tmp_path / "perf.data")

    def test_records_that_expand(self, zeros, tmp_path):
        data = PerfData.pt()
        data.records.append(record(81, zeros[:60000]))
        assert "perf.data" in refusal("info", data.save(tmp_path))

    @pytest.mark.parametrize("as_pipe", [False, True], ids=["file", "pipe"])
    def test_any_field_may_be_huge(self, build, tmp_path, as_pipe):
        program, truth = traced(build)
        data = PerfData.pt(snapshot=True)
        program.map(data, "/absent")
        data.auxtrace(PT(program).run(truth, stop=1).take())
        data.features[FEATURE_BUILD_ID] = b""
        content = data.as_pipe() if as_pipe else data.as_file()
        for offset in range(8, len(content), 8):
            huge = struct.pack("<Q", 2 * GIB - 8)
            (tmp_path / "forged").write_bytes(content[:offset] + huge + content[offset + 8:])
            capped("info", tmp_path / "forged")


class TestSnapshot:
    @pytest.fixture
    def snapshot(self, build, tmp_path):
        walk = execute(build, "a64")
        return simple_snapshot(tmp_path / "snapshot", walk, etm.Etm4(walk.code).run(walk.addresses))

    @pytest.mark.parametrize("name", ["trace.ini", "trace.bin", "program"])
    def test_parts_are_read_only_from_files(self, snapshot, not_a_file, name):
        not_a_file.replace(snapshot / name)
        assert "regular file" in capped("info", snapshot).stderr

    def test_a_huge_description(self, snapshot):
        os.truncate(snapshot / "trace.ini", HUGE)
        assert "larger than the limit" in refusal("info", snapshot)

    @pytest.mark.parametrize("length", ["", f"length={HUGE}"], ids=["whole", "claimed"])
    def test_a_huge_dump(self, snapshot, length):
        (snapshot / "dump.bin").touch()
        os.truncate(snapshot / "dump.bin", 4 * GIB)
        with open(snapshot / f"cpu_{TRACE_ID}.ini", "a") as description:
            description.write(f"\n[dump]\nfile=dump.bin\naddress={HUGE}\n{length}\n")
        assert "Thread 1" in capped("info", snapshot).stdout
