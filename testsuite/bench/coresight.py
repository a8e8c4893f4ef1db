"""From a CoreSight snapshot to its history, beside a bare OpenCSD loop."""

import configparser
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from measure import print_header, print_row
from pt import print_speedup
from workloads import tool

CAPTURE = Path(__file__).resolve().parents[3] / "shared" / "traces" / "etm4-juno-cc1"
BUFFER = "cstrace.bin"
REGISTERS = ("trcconfigr", "trctraceidr", "trcidr0", "trcidr1", "trcidr2", "trcidr8")
LEAST_SPEED_UP = 2
COPIES = 16
MIB = 1 << 20


def timed(command: list[str], directory: Path) -> tuple[float, float]:
    """Wall time in seconds, and peak memory in MiB: exact even for a short run."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=directory)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} ended with wait status {status}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def count_instructions(backtrail: Path, snapshot: Path) -> int:
    output = subprocess.check_output([str(backtrail), "info", "--json", str(snapshot)])
    return sum(thread["instructions"] for thread in json.loads(output)["threads"])


def repeated(scratch: Path, copies: int) -> Path:
    """The capture with its buffer COPIES times over, and a barrier between them."""
    snapshot = scratch / "long"
    snapshot.mkdir()
    for path in CAPTURE.iterdir():
        shutil.copyfile(path, snapshot / path.name)
    piece = (CAPTURE / BUFFER).read_bytes() + b"\xff\xff\xff\x7f" * 4
    with open(snapshot / BUFFER, "wb") as buffer:
        for _ in range(copies):
            buffer.write(piece)
    return snapshot


def read_ini(path: Path) -> configparser.ConfigParser:
    parser = configparser.ConfigParser()
    parser.read(path)
    return parser


def units_and_code() -> list[str]:
    """As bare_opencsd takes them. All cores of the capture have the same code."""
    words = []
    for path in sorted(CAPTURE.glob("etm_*.ini")):
        values = {name.split("(")[0]: value for name, value in read_ini(path)["regs"].items()}
        words += ["unit", *(values[name] for name in REGISTERS)]
    for name, section in read_ini(CAPTURE / "cpu_0.ini").items():
        if name.startswith("dump"):
            words += ["code", str(CAPTURE / section["file"]), section["address"]]
    return words


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    if not CAPTURE.exists():
        print(f"Skipped: this needs {CAPTURE}.")
        return

    bare = scratch / "bare_opencsd"
    subprocess.check_call([tool("gcc"), "-O2", "-o", str(bare),
                           str(Path(__file__).with_name("bare_opencsd.c")), "-lopencsd_c_api"])
    print_header("CoreSight input", "trace MiB", "instructions", "backtrail info, s",
                 "bare OpenCSD, s", "backtrail peak, MiB")
    speed_ups = {}
    for snapshot in (CAPTURE, repeated(scratch, 2 if quick else COPIES)):
        name = CAPTURE.name + ("" if snapshot == CAPTURE else ", repeated")
        bare_command = [str(bare), str(snapshot / BUFFER), *units_and_code()]
        count = count_instructions(backtrail, snapshot)
        if int(subprocess.check_output(bare_command)) != count:
            raise SystemExit(f"OpenCSD does not find {count} instructions in {snapshot}")
        rounds = [(timed([str(backtrail), "info", str(snapshot)], scratch),
                   timed(bare_command, scratch)) for _ in range(1 if quick else 3)]
        (seconds, peak), (bare_seconds, _) = (min(results) for results in zip(*rounds))
        print_row(name, round((snapshot / BUFFER).stat().st_size / MIB), f"{count:,}",
                  f"{seconds:.2f}", f"{bare_seconds:.2f}", f"{peak:.0f}")
        speed_ups[name] = bare_seconds / seconds

    print_header("times as fast as", "measured", "target", "")
    for name, speed_up in speed_ups.items():
        print_speedup(f"a bare one-thread OpenCSD loop ({name})", speed_up, LEAST_SPEED_UP)
