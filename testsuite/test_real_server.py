"""The main job on a real server: join it under load, suspend it, leave, and step backwards."""

import os
import platform
import re
import signal
import socket
import subprocess
import time

import pytest

from support import BACKTRAIL, TIMEOUT, need, replay, start_job
from transcript import frames, recorded

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs soft")

WINDOW = 2_000_000


def commands_served(port):
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as client:
        client.sendall(b"INFO stats\r\nQUIT\r\n")
        return int(re.search(rb"total_commands_processed:(\d+)", client.makefile("rb").read())[1])


def serve_more(port, count=2000):
    deadline = time.monotonic() + TIMEOUT
    goal = commands_served(port) + count
    while commands_served(port) < goal:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def busy_redis(tmp_path, port):
    server = [need("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    load = [need("redis-benchmark"), "-h", "127.0.0.1", "-p", str(port), "-c", "4", "-n",
            "20000000", "-t", "incr", "-q"]
    with subprocess.Popen(server, cwd=tmp_path, stdout=subprocess.PIPE) as redis:
        try:
            assert any(b"Ready to accept" in line for line in redis.stdout)
            with subprocess.Popen(load, stdout=subprocess.DEVNULL) as clients:
                try:
                    yield redis, port
                    assert clients.poll() is None
                finally:
                    clients.kill()
        finally:
            redis.kill()


def test_a_window_of_a_busy_redis(busy_redis, tmp_path):
    redis, port = busy_redis
    trail = tmp_path / "redis.trail"
    command = [BACKTRAIL, "record", "--last", str(WINDOW), "-o", trail, "-p", str(redis.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=start_job) as recorder:
        assert b"recording process" in recorder.stderr.readline()
        for _ in range(5):
            serve_more(port, 500)
            redis.send_signal(signal.SIGSTOP)
            assert os.WIFSTOPPED(os.waitpid(redis.pid, os.WUNTRACED)[1])
            redis.send_signal(signal.SIGCONT)
        serve_more(port)
        recorder.send_signal(signal.SIGINT)
    assert recorder.returncode == 0
    serve_more(port)
    assert "backtrail" not in open(f"/proc/{redis.pid}/maps").read()

    output = replay(trail, "thread 1", "info record", "break incrDecrCommand", "reverse-continue",
                    "reverse-stepi", "reverse-finish", "backtrace").stdout
    assert recorded(output) == WINDOW and " (0 gaps)" in output
    assert "Breakpoint 1, " in output and "processCommand" in frames(output)
