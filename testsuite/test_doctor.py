"""What `doctor` remembers for the choice of a source, and its reports."""

import getpass
import gzip
import json
import os
import platform
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import pytest

import doctor_report
from doctor_report import BadReport
from support import BACKTRAIL, TOP, backtrail, batch, built_with, info, run, simulated

needs_pt = pytest.mark.skipif(not doctor_report.can_decode("pt"), reason="there is no PT")
REPORTS = sorted(path for path in (TOP / "testsuite" / "fixtures" / "reports").iterdir()
                 if path.name != "README.md")
SECRET = "a-secret-of-the-user"


@dataclass
class Visit:
    """One run of `doctor`."""

    rows: str
    cache: Path
    report: Path


def visit_doctor(directory, machine):
    cache, report = directory / "cache", directory / f"{SECRET}.tar.gz"
    env = {**simulated("", machine).env, "XDG_CACHE_HOME": str(cache), "TOKEN": SECRET}
    result = backtrail("doctor", "--report", report, env=env, check=False)
    assert result.returncode == ("WRONG" in result.stdout), result.stderr
    return Visit(result.stdout, cache, report)


@pytest.fixture
def choose(build, tmp_path):
    """Records on MACHINE. Gives the source that was taken, and what was said about that."""
    program, trail = build("ticks", "-static"), tmp_path / "chosen.trail"

    def choose(machine, *options, cache=tmp_path / "cache", has_soft=True):
        env = {**simulated("", machine).env, "XDG_CACHE_HOME": str(cache)}
        # In so small an address space `soft` refuses, as if the host had none.
        limit = [] if has_soft else ["/bin/sh", "-c", 'ulimit -v 6000; exec "$0"']
        commands = ["catch exec", "run"] if limit else ["start"]
        commands += [" ".join(["record btrace", *options]), "stepi", f"record save {trail}"]
        result = backtrail("debug", *batch(commands), "--args", *limit, program, env=env)
        said = re.findall(r"(?m)^.*Recording with.*", result.stdout + result.stderr)
        return info(trail)["facts"]["source"], "\n".join(said)

    return choose


@needs_pt
def test_unchecked_hardware_is_passed_over_with_one_notice(choose):
    assert choose("pt", "pt") == ("pt", "")
    assert choose("pt") == (
        "soft", "Recording with soft, as `backtrail doctor` has not yet checked pt here.")
    assert choose("pt") == ("soft", "")


@needs_pt
@pytest.mark.parametrize("machine", ["", "bts", "pt mute", "pt errno=13"])
def test_nothing_is_said_of_hardware_that_would_not_be_used(choose, tmp_path, machine):
    assert choose(machine) == ("soft", "")
    assert not (tmp_path / "cache" / "backtrail" / "sources").exists()


@needs_pt
def test_without_a_cache_nothing_is_said_again_and_again(choose):
    assert choose("pt", cache="/dev/null/cache") == ("soft", "")


@needs_pt
def test_unchecked_hardware_is_better_than_stepping(choose):
    assert choose("pt", has_soft=False) == (
        "pt", "Recording with pt, which `backtrail doctor` has not yet checked here.")
    assert choose("pt", has_soft=False) == ("pt", "")
    source, said = choose("", has_soft=False)
    assert source == "step" and "cannot be translated" in said


def check_the_pass(visit, choose, tmp_path):
    assert re.search(r"(?m)^pt +usable .*; remembered for this kernel and processor", visit.rows)
    assert choose("pt", cache=visit.cache) == ("pt", "")
    assert choose("pt mute", cache=visit.cache) == ("soft", "")
    assert choose("pt release=9.9.9", cache=visit.cache)[0] == "soft"

    cpuinfo = tmp_path / "cpuinfo"
    real = Path("/proc/cpuinfo").read_text()
    cpuinfo.write_text(re.sub(r"(?m)^(cpu MHz\s*:).*", r"\1 1.000", real) * 2)
    assert choose(f"pt cpuinfo={cpuinfo}", cache=visit.cache)[0] == "pt"
    cpuinfo.write_text(re.sub(r"(?m)^(stepping\s*:).*", r"\1 99", real))
    assert choose(f"pt cpuinfo={cpuinfo}", cache=visit.cache)[0] == "soft"


def check_the_replay(visit, source, directory):
    files = doctor_report.read(visit.report)
    histories = doctor_report.replay(files, directory)
    assert len(histories) == 4 and all(name.startswith(source) for name in histories)
    for name, decoded in histories.items():
        assert decoded == files[f"{name}/addresses.txt"].decode().split()
    truth = files["step/addresses.txt"].decode().split()
    assert histories[f"{source}/drain-1048576"] == truth and len(truth) > 10000
    assert len(histories[f"{source}/restart-4096"]) < len(truth)
    return files


def check_privacy(report, files):
    assert json.loads(files["report.json"])["kernel"] == platform.release()
    text = b"\n".join(name.encode() + b"\n" + content for name, content in files.items()
                      if not name.endswith(".bin"))
    for private in (os.environ["HOME"], str(BACKTRAIL.parent), str(report.parent)):
        assert private.encode() not in gzip.decompress(report.read_bytes())
    assert SECRET.encode() not in gzip.decompress(report.read_bytes())
    assert getpass.getuser() not in run("tar", "-tvzf", report).stdout.split()[1]
    assert b"/home" not in text and b"MHz" not in text


def check_damage(report, files, directory):
    trace, events = "pt/drain-1048576/trace.bin", "pt/drain-1048576/events.jsonl"
    half = len(files[trace]) // 2
    for number, (damage, words) in enumerate([
        ({trace: files[trace][:half] + bytes(40) + files[trace][half + 40:]}, "differs"),
        ({trace: files[trace][:half]}, "cannot be decoded"),
        ({events: files[events][:-9]}, "not an event"),
        ({"step/addresses.txt": b"1\n" + files["step/addresses.txt"]}, "differs"),
        ({name: bytes(4096) for name in files if name.startswith("code/")}, "differs"),
        ({"report.json": b'{"format": 2}'}, "format"),
    ]):
        with pytest.raises(BadReport, match=words):
            doctor_report.replay({**files, **damage}, directory / str(number))

    whole, damaged = report.read_bytes(), directory / "damaged.tar.gz"
    # In compressed data, a flipped bit may only point at another copy of the same bytes.
    flipped = bytearray(gzip.compress(gzip.decompress(whole), compresslevel=0))
    flipped[1000] ^= 1
    for content in (whole[:-100], flipped):
        damaged.write_bytes(content)
        with pytest.raises((EOFError, gzip.BadGzipFile, zlib.error)):
            doctor_report.read(damaged)


@needs_pt
def test_sound_hardware(choose, tmp_path):
    """One visit serves all these checks, as it takes most of their time."""
    visit = visit_doctor(tmp_path, "pt")
    check_the_pass(visit, choose, tmp_path)
    files = check_the_replay(visit, "pt", tmp_path / "replay")
    assert files["pmu/intel_pt/type"] == b"1008\n"
    check_privacy(visit.report, files)
    check_damage(visit.report, files, tmp_path)


@needs_pt
@pytest.mark.long
def test_hardware_that_has_gone_wrong_loses_its_pass(choose, tmp_path):
    visit_doctor(tmp_path, "pt")
    visit = visit_doctor(tmp_path, "pt faulty")
    assert re.search(r"(?m)^pt +WRONG .*--report", visit.rows)
    assert choose("pt") == ("soft", "Recording with soft, as `backtrail doctor` has found pt "
                                    "wrong here.")
    assert choose("pt") == ("soft", "")
    assert choose("pt", "pt") == ("pt", "")
    assert choose("pt", has_soft=False)[0] == "step"
    with pytest.raises(BadReport, match="differs"):
        doctor_report.replay(doctor_report.read(visit.report), tmp_path / "replay")
    visit_doctor(tmp_path, "pt")
    assert choose("pt") == ("pt", "")


@pytest.mark.skipif(not doctor_report.can_decode("bts"), reason="this is not x86-64")
@pytest.mark.long
def test_a_report_of_bts_hides_where_the_kernel_is(tmp_path):
    files = check_the_replay(visit_doctor(tmp_path, "bts burst=3000"), "bts", tmp_path / "replay")
    words = {word for word, in struct.iter_unpack("<Q", files["bts/drain-4096/trace.bin"])}
    assert {word for word in words if word >> 63} == {0xffffffff80000000}
    assert b'"loss"' in files["bts/drain-4096/events.jsonl"]


@pytest.mark.skipif(not built_with("HAVE_OPENCSD"), reason="there is no OpenCSD")
def test_a_report_of_coresight_replays_on_any_host(tmp_path):
    """Two NOPs and a branch back to them, which is taken once."""
    def address(packet, offset):
        return bytes([packet, offset >> 2, 0, 0x40, 0, 0, 0, 0, 0])

    trace = (bytes(11) + b"\x80\x01\x01\x00\x04" + address(0x85, 0) + b"\x30\xf7\xf6\x06\x1d"
             + address(0x9d, 12))
    events = [{"event": "begin", "pc": 0x400000, "limit": 0},
              {"event": "bytes", "size": len(trace), "cpu": 2, "is_raw": 1},
              {"event": "end", "pc": 0x40000c, "kind": 0}, {"event": "read", "limit": 0}]
    registers = {"trcidr/trcidr0": 0x28000ea1, "trcidr/trcidr1": 0x4100fff0, "trcidr/trcidr8": 0,
                 "trcidr/trcidr2": 0x488, "mgmt/trcdevarch": 0x47705a13}
    truth = ["400000", "400004", "400008"] * 2
    files = {
        "report.json": b'{"format": 1}', "cpuinfo.txt": b"", "pmu/cs_etm/type": b"9\n",
        **{f"pmu/cs_etm/cpu2/{name}": b"%#x\n" % value for name, value in registers.items()},
        "code/400000.bin": struct.pack("<4I", 0xd503201f, 0xd503201f, 0x54ffffc0, 0xd503201f),
        "step/addresses.txt": "\n".join(truth).encode(),
        "etm/drain-1048576/events.jsonl": "\n".join(map(json.dumps, events)).encode(),
        "etm/drain-1048576/trace.bin": trace,
    }
    assert doctor_report.replay(files, tmp_path) == {"etm/drain-1048576": truth}


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.name)
def test_a_report_from_real_hardware(path, tmp_path):
    if not doctor_report.replay(doctor_report.read(path), tmp_path):
        pytest.skip("this build cannot decode its trace")


def test_a_report_that_cannot_be_written_is_refused_at_once(tmp_path):
    result = backtrail("doctor", "--report", tmp_path / "missing" / "report", check=False)
    assert (result.returncode, result.stdout) == (1, "") and "missing/report" in result.stderr
