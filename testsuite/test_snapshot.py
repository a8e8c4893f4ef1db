"""CoreSight snapshot directories: real ones, other spellings, and bad ones."""

import hashlib
import re

import pytest

from arm_trace import TRACE_ID, etm, execute, exported_addresses, simple_snapshot, threads
from support import SHARED, backtrail, replay

REAL = sorted(path.parent for path in SHARED.glob("traces/*/snapshot.ini"))
CPU = f"cpu_{TRACE_ID}.ini"
UNIT = f"etm_{TRACE_ID}.ini"


@pytest.fixture
def walk(build):
    return execute(build, "a64")


@pytest.fixture
def snapshot(walk, tmp_path):
    return simple_snapshot(tmp_path / "snapshot", walk, etm.Etm4(walk.code).run(walk.addresses))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("directory", REAL, ids=lambda path: path.name)
def test_real_capture(directory):
    """Where OpenCSD 1.3.3 is known to be wrong, the last hash is that of a newer one."""
    sections = (directory / "expected.txt").read_text().split("[trace_id")
    hashes = [re.findall(r"^(?:newer_)?sha256 (\w+)", section, re.M) for section in sections]
    outputs = [backtrail("export", "--format", "addresses", "--thread", thread["id"], directory,
                         text=False).stdout for thread in threads(directory)]
    assert [hashlib.sha256(output).hexdigest() for output in outputs] == [
        each[-1] for each in hashes if each]


SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "upper case": lambda text: text.upper().encode(),
    "lower case": lambda text: text.lower().encode(),
    "spaces": lambda text: text.replace("=", " = ").replace("\n", " \n\t").encode(),
    "comments": lambda text: f"# {'long ' * 99}\n{text}".replace("\n", " ; note\n").encode(),
    "hash comments": lambda text: text.replace("\n", "  # note\n").encode(),
    "quotes": lambda text: re.sub(r"=(.*)", r'="\1"', text).encode(),
    "long list": lambda text: text.replace("=buffer0", "=" + ", " * 200 + "buffer0,").encode(),
    "backslash": lambda text: text.replace("file=", "file=.\\").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling(walk, snapshot, spelling):
    for path in snapshot.glob("*.ini"):
        path.write_bytes(SPELLINGS[spelling](path.read_text()))
    (snapshot / "snapshot.ini").rename(snapshot / "Snapshot.INI")
    assert exported_addresses(snapshot) == walk.addresses


def test_raw_dumps_with_offsets(walk, snapshot):
    (snapshot / "dump.bin").write_bytes(bytes(32) + walk.path.read_bytes()[:walk.size])
    half = walk.symbols["main"] + 8 - walk.start
    (snapshot / CPU).write_text(
        f"[device]\nname=cpu_{TRACE_ID}\n"
        f"[dump.a]\nfile=dump.bin\naddress={walk.start}\noffset=32\nlength={half}\n"
        f"[dump.a]\nfile=dump.bin\naddress={walk.start + half:#x}\noffset={32 + half}\n")
    assert exported_addresses(snapshot) == walk.addresses


@pytest.mark.parametrize("framed", [True, False], ids=["framed", "raw"])
def test_buffer_cut_anywhere_into_files(walk, tmp_path, framed):
    encoder = etm.Etm4(walk.code, sync_period=100).run(walk.addresses)
    snapshot = simple_snapshot(tmp_path, walk, encoder, framed)
    data = (snapshot / "trace.bin").read_bytes()
    starts = range(0, len(data), 7)
    for start in starts:
        (snapshot / str(start)).write_bytes(data[start:start + 7])
    edit(snapshot / "trace.ini", "trace.bin", ", ".join(map(str, starts)))
    assert exported_addresses(snapshot) == walk.addresses


def test_missing_dump_is_a_gap_that_elf_fills(walk, snapshot):
    (snapshot / "program").unlink()
    result = replay(snapshot, "record instruction-history")
    assert "[dump] is skipped" in result.stderr
    assert f"no code is known at {walk.addresses[0]:#x}" in result.stdout
    assert exported_addresses(snapshot, "--elf", walk.path) == walk.addresses


def test_other_kinds_of_buffer_are_skipped_with_a_note(walk, snapshot):
    (snapshot / "stm.ini").write_text("[device]\nname=STM_0\nclass=trace_source\ntype=STM\n")
    edit(snapshot / "snapshot.ini", "[device_list]", "[device_list]\nstm=stm.ini")
    edit(snapshot / "trace.ini", "=buffer0", "=b,buffer0\n[b]\nname=B\nfile=x\nformat=coresight")
    edit(snapshot / "trace.ini", "[source_buffers]", "[source_buffers]\nSTM_0=B")
    assert "its type, STM, is not instruction trace" in backtrail("info", snapshot).stderr
    assert exported_addresses(snapshot) == walk.addresses


def test_saved_as_trail(walk, snapshot, tmp_path):
    replay(snapshot, f"record save {tmp_path / 'saved.trail'}")
    assert exported_addresses(tmp_path / "saved.trail") == walk.addresses


@pytest.mark.parametrize("name, old, new, message", [
    (UNIT, "TRCIDR0", "TRCIDRO", f"{UNIT}:6: [regs] gives no TRCIDR0"),
    (CPU, "address=0x", "address=00", f"{CPU}:11: address=00400000 is not a decimal number"),
    (CPU, "[dump]", "[dump", f"{CPU}:9: expected [section] or key=value"),
    (CPU, "class=core", "core", f"{CPU}:3: expected [section] or key=value"),
    ("trace.ini", "trace.bin", "../trace.bin", "lies outside the snapshot"),
    ("trace.ini", "trace.bin", "gone.bin", "gone.bin: No such file"),
    ("trace.ini", "=ETB\n\n[core", "=ETF\n\n[core", "names no ETM, PTM or ETE device"),
    ("trace.ini", "=buffer0", "=buffer1", "has no [buffer1] section"),
    ("trace.ini", "=buffer0", "=" + "buffer0," * 257, "more than 256 buffers"),
    ("snapshot.ini", "[device_list]", "[device_list]" + "\nd=x" * 1024, "the limit is 1024"),
    ("snapshot.ini", "[trace]", "#" * 2 ** 18, "snapshot.ini: larger than the limit"),
    (CPU, "[dump]", "[dump]\nfile=program\naddress=0\n" * 8192 + "[dump]", "more than 8192 dumps"),
], ids=lambda value: value[:16])
def test_bad_snapshot_is_refused_with_the_cause(snapshot, name, old, new, message):
    edit(snapshot / name, old, new)
    result = backtrail("info", snapshot, check=False)
    assert result.returncode == 1 and message in result.stderr
