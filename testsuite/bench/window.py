"""A flight recorder with values, attached to servers: their throughput and their longest pause."""

import re
import shutil
import signal
import socket
import statistics
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from measure import print_header, print_row, print_verdict

WINDOW = 1_000_000_000
LEAST_SHARE = 0.4
LONGEST_PAUSE_MS = 100
SERVER_SOURCE = Path(__file__).resolve().parent.parent / "programs" / "server.c"
VALUE_SIZE = 1000
KEYS_PER_MIB = 1024
PING_SECONDS = 0.002
ROUNDS = 3


class Redis:
    def __init__(self, pid: int, port: int) -> None:
        self.pid = pid
        self.port = port
        self.connection = socket.create_connection(("127.0.0.1", port))

    def ask(self, command: str) -> None:
        self.connection.sendall(command.encode() + b"\r\n")
        answer = self.connection.recv(4096)
        if not answer.startswith(b"+"):
            raise SystemExit(f"redis answered {command} with {answer!r}")

    def benchmark(self, *options: object) -> list[str]:
        return ["redis-benchmark", "-h", "127.0.0.1", "-p", str(self.port), "-q",
                *map(str, options)]


@contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def redis_server(scratch: Path) -> Iterator[Redis]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with running(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "",
                  "--dir", str(scratch), "--enable-debug-command", "local"]) as process:
        while True:
            try:
                redis = Redis(process.pid, port)
                break
            except ConnectionRefusedError:
                if process.poll() is not None:
                    raise SystemExit("redis-server did not start") from None
                time.sleep(0.05)
        with redis.connection:
            yield redis


@contextmanager
def attached(backtrail: Path, trail: Path, pid: int) -> Iterator[int]:
    """Gives the recorder's process id once values have begun. What it saves must verify."""
    with subprocess.Popen([backtrail, "record", "--full", "--last", str(WINDOW), "-o", trail,
                           "-p", str(pid)], stderr=subprocess.PIPE, text=True) as recorder:
        assert recorder.stderr
        try:
            first = recorder.stderr.readline()
            if first.startswith("Values begin once"):
                next(line for line in recorder.stderr if "begin now" in line)
            # The process that we started is only its watchdog.
            yield int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())
        finally:
            recorder.send_signal(signal.SIGINT)
            errors = recorder.stderr.read()
    if recorder.returncode:
        raise SystemExit(f"the recorder ended with {recorder.returncode}:\n{errors}")


def verify(backtrail: Path, trail: Path) -> None:
    subprocess.run([backtrail, "verify", trail], check=True, stdout=subprocess.DEVNULL)


def requests_per_second(redis: Redis, requests: int) -> float:
    """Over SET and GET, with redis-benchmark's usual 50 clients."""
    text = subprocess.run(redis.benchmark("-t", "set,get", "-n", requests, "-r", 100_000),
                          check=True, capture_output=True, text=True).stdout
    return statistics.harmonic_mean(map(float, re.findall(r"([\d.]+) requests per", text)))


def throughput(backtrail: Path, scratch: Path, requests: int) -> None:
    trail = scratch / "throughput.trail"
    with redis_server(scratch) as redis:
        native = statistics.median(requests_per_second(redis, requests) for _ in range(ROUNDS))
        with attached(backtrail, trail, redis.pid):
            recorded = statistics.median(requests_per_second(redis, requests)
                                         for _ in range(ROUNDS))
    verify(backtrail, trail)
    share = recorded / native
    verdict = "met" if share >= LEAST_SHARE else "MISSED"
    print_row(f"redis: share of native throughput ({recorded:.0f} of {native:.0f} a second)",
              f"{share:.2f}", f"at least {LEAST_SHARE}", verdict)


def redis_pause(backtrail: Path, scratch: Path, mib: int, seconds: float) -> float:
    """The slowest answer to PING, while 50 clients overwrite keys all over the heap."""
    keys = mib * KEYS_PER_MIB
    waits: list[float] = []
    is_over = threading.Event()

    def ping(redis: Redis) -> None:
        while not is_over.wait(PING_SECONDS):
            start = time.perf_counter()
            redis.ask("PING")
            waits.append(time.perf_counter() - start)

    with redis_server(scratch) as redis:
        options = ("-t", "set", "-r", keys, "-d", VALUE_SIZE)
        # Four draws for each key leave few of them unset.
        subprocess.run(redis.benchmark(*options, "-n", 4 * keys, "-P", 64), check=True,
                       stdout=subprocess.DEVNULL)
        pinger = threading.Thread(target=ping, args=(redis,), daemon=True)
        with running(redis.benchmark(*options, "-l")):
            pinger.start()
            with attached(backtrail, scratch / "pause.trail", redis.pid):
                time.sleep(seconds)
                is_over.set()
                pinger.join()
    return max(waits) * 1000


def threaded_pause(backtrail: Path, scratch: Path, mib: int, seconds: float) -> float:
    """The longest time in which none of four threads, which write all over the heap, got on."""
    program = scratch / "server"
    subprocess.run(["cc", "-O1", "-pthread", "-o", program, SERVER_SOURCE], check=True)
    with subprocess.Popen([program, str(mib), "4", "20000"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True, bufsize=1) as server:
        def longest_pause() -> float:
            assert server.stdin and server.stdout
            server.stdin.write("\n")
            return float(server.stdout.readline().split()[-2])

        longest_pause()
        with attached(backtrail, scratch / "pause.trail", server.pid):
            time.sleep(seconds)
            return longest_pause()


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    mib, seconds, requests = (32, 0.5, 2000) if quick else (1024, 8, 100_000)

    print_header(f"attached with --full --last {WINDOW}", "measured", "target", "")
    print_verdict(f"four threads, {mib} MiB: longest pause, ms",
                  threaded_pause(backtrail, scratch, mib, seconds), LONGEST_PAUSE_MS)
    if not shutil.which("redis-server"):
        print("\nredis-server is not installed.")
        return
    print_verdict(f"redis, {mib} MiB: longest pause, ms",
                  redis_pause(backtrail, scratch, mib, seconds), LONGEST_PAUSE_MS)
    throughput(backtrail, scratch, requests)
