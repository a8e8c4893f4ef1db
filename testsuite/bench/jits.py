"""Node and Java, whose code is written while it runs, on two cores and on one."""

import re
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

from cliffs import QUICK_DIVISOR, Cliff, confinements, run_cliffs
from measure import measure, print_header, print_row, print_verdict
from real_workloads import REAL, Absent, build, installed

PERIOD_SECONDS = 2.0
QUICK_PERIOD_SECONDS = 0.1
# The first period is the server's start, and the last shows it once it has warmed up.
PERIODS = 4
RECEIVE_SIZE = 65536
# The first run of a program lists its blocks, and the second persists them.
WARMING_RUNS = 2
WITHOUT_CACHE = ["env", "BACKTRAIL_NO_CACHE=1"]


def node(script: str) -> list[str]:
    return [installed("node"), str(REAL / script)]


def java(scratch: Path, name: str) -> list[str]:
    if not (scratch / f"{name}.class").exists():
        build("javac", "-d", scratch, REAL / f"{name}.java")
    return [installed("java"), "-cp", str(scratch), name]


PROGRAMS = [
    Cliff("node", "rounds of a hot loop", lambda _, size: [*node("loop.js"), str(size)],
          300_000, 1.8),
    Cliff("java", "rounds", lambda scratch, size: [*java(scratch, "Words"), str(size)], 2_000, 4),
]


@dataclass(frozen=True)
class Server:
    """Its targets are ratios of the requests that it answers natively to those under backtrail."""

    name: str
    make: Callable[[Path], list[str]]
    first_target: float
    later_target: Optional[float] = None


SERVERS = [
    Server("node-server", lambda _: node("server.js"), 5),
    Server("java-server", lambda scratch: java(scratch, "Server"), 10, 2.5),
]


def ask(connection: socket.socket, number: int) -> None:
    connection.sendall(b"GET /items?id=%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % number)
    answer = b""
    while not answer.endswith(b"]}"):
        part = connection.recv(RECEIVE_SIZE)
        if not part:
            raise SystemExit("The server has hung up.")
        answer += part
    if not re.search(b'"id":%d,' % number, answer):
        raise SystemExit("The server gave a wrong answer.")


def serve(command: list[str], period: float, periods: int) -> list[int]:
    """How many requests, one after the other, it answers in each period after it listens."""
    counts = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        with socket.create_connection(("127.0.0.1", int(server.stdout.readline()))) as connection:
            for _ in range(periods):
                count, end = 0, time.monotonic() + period
                while time.monotonic() < end:
                    ask(connection, count)
                    count += 1
                counts.append(count)
    if server.returncode:
        raise SystemExit(f"The server ended with {server.returncode}.")
    return counts


def recording(backtrail: Path) -> list[str]:
    return [str(backtrail), "record", "--source", "soft", "--on-crash", "--"]


def run_programs(programs: list[Cliff], backtrail: Path, scratch: Path, quick: bool) -> None:
    print_header("row", "ratio, with no persisted cache")
    for program in programs:
        command = program.make(scratch, program.size // QUICK_DIVISOR if quick else program.size)
        cold = measure([*WITHOUT_CACHE, *recording(backtrail), *command])
        for _ in range(WARMING_RUNS):
            measure([*recording(backtrail), *command])
        print_row(program.name, f"{cold.seconds / measure(command).seconds:.2f}x")
    run_cliffs(programs, backtrail, scratch, quick)


def run_servers(servers: list[Server], backtrail: Path, scratch: Path, quick: bool) -> None:
    record = recording(backtrail)
    period = QUICK_PERIOD_SECONDS if quick else PERIOD_SECONDS
    verdicts = []

    print_header("row", "on", "native requests, at first", "ratio",
                 "with no persisted cache", "later", "ratio")
    for server in servers:
        command = server.make(scratch)
        for _ in range(WARMING_RUNS):
            serve([*record, *command], period, 1)
        for cores, confine in confinements().items():
            native = serve([*confine, *command], period, PERIODS)
            ours = serve([*confine, *record, *command], period, PERIODS)
            (cold,) = serve([*confine, *WITHOUT_CACHE, *record, *command], period, 1)
            first, later = native[0] / ours[0], native[-1] / ours[-1]
            print_row(server.name, cores, native[0], f"{first:.2f}x", f"{native[0] / cold:.2f}x",
                      native[-1], f"{later:.2f}x")
            verdicts.append((f"{server.name}, {cores}: at first", first, server.first_target))
            if server.later_target:
                verdicts.append((f"{server.name}, {cores}: later", later, server.later_target))

    print_header("figure", "measured", "target", "")
    for verdict in verdicts:
        print_verdict(*verdict)


def run(backtrail: Path, scratch: Path, quick: bool, row: Optional[str] = None) -> None:
    programs = [program for program in PROGRAMS if row in (None, program.name)]
    servers = [server for server in SERVERS if row in (None, server.name)]

    if not programs and not servers:
        names = [program.name for program in PROGRAMS] + [server.name for server in SERVERS]
        raise SystemExit(f"The rows are {', '.join(names)}.")
    try:
        if programs:
            run_programs(programs, backtrail, scratch, quick)
        if servers:
            run_servers(servers, backtrail, scratch, quick)
    except Absent as reason:
        print(f"Left out: {reason}.")
