"""Whether a flight recorder with values stays the same size. It takes ten minutes.

BACKTRAIL_BENCH_MINUTE=SECONDS shortens each of them.
"""

import os
import shutil
import socket
import threading
import time
from pathlib import Path

from measure import KIB_PER_MIB, print_header, print_verdict
from window import WINDOW, Redis, attached, redis_server, verify

MINUTES = 10
MOST_GROWTH = 1.2
KEYS = 100_000
BATCH = 100
BATCHES_PER_SECOND = 100
SAMPLE_SECONDS = 0.25
BLOCK_SIZE = 512


def load(redis: Redis, is_over: threading.Event) -> None:
    """A steady rate, so that other work on the machine does not change what a window holds."""
    key = 0
    with socket.create_connection(("127.0.0.1", redis.port)) as connection, \
            connection.makefile("rb") as answers:
        for count in range(1, 2**63):
            commands = []
            for _ in range(BATCH):
                key = (key + 7919) % KEYS
                commands.append(f"SET key:{key} {count:0100}\r\n")
            connection.sendall("".join(commands).encode())
            for _ in commands:
                answers.readline()
            if is_over.wait(1 / BATCHES_PER_SECOND):
                return


def memory_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / KIB_PER_MIB


def disk_mib(pid: int) -> float:
    """Of all the files that it has open and that have no name."""
    sizes = {}
    for path in Path(f"/proc/{pid}/fd").iterdir():
        try:
            status = path.stat()
        except OSError:
            continue
        if not status.st_nlink:
            sizes[status.st_dev, status.st_ino] = status.st_blocks * BLOCK_SIZE
    return sum(sizes.values()) / 2**20


def peaks(pid: int, seconds: float) -> tuple[float, float]:
    samples = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(SAMPLE_SECONDS)
        samples.append((memory_mib(pid), disk_mib(pid)))
    return max(memory for memory, _ in samples), max(disk for _, disk in samples)


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    minute = float(os.environ.get("BACKTRAIL_BENCH_MINUTE", 0.3 if quick else 60))
    trail = scratch / "growth.trail"
    is_over = threading.Event()

    if not shutil.which("redis-server"):
        print("\nredis-server is not installed.")
        return
    with redis_server(scratch) as redis:
        client = threading.Thread(target=load, args=(redis, is_over), daemon=True)
        client.start()
        with attached(backtrail, trail, redis.pid) as recorder:
            minutes = [peaks(recorder, minute) for _ in range(MINUTES)]
        is_over.set()
        client.join()
    verify(backtrail, trail)

    print_header(f"redis with --full --last {WINDOW}: peak in minute {MINUTES} over minute 1, "
                 f"at {minute:g} s a minute", "measured", "target", "")
    for index, name in enumerate(["memory", "disk"]):
        sizes = " ".join(f"{each[index]:.0f}" for each in minutes)
        print_verdict(f"{name} (MiB: {sizes})", minutes[-1][index] / minutes[0][index], MOST_GROWTH)
