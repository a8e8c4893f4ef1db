"""Runtimes, tools and a server for `record --full`. Tests check them, and a benchmark times them.

Each maker takes a scratch directory and a scale, and raises Absent if it lacks a program.
"""

import os
import shutil
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional, Sequence

TOP = Path(__file__).resolve().parent.parent.parent
REAL = TOP / "testsuite" / "programs" / "real"
TIMEOUT = 600
# The tests get a home directory of their own, where rustup would find no toolchain.
RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))


class Absent(Exception):
    """A program is not installed."""


@dataclass(frozen=True)
class Program:
    """Its output and status are the same on every run. For a server, CLIENT gives the output."""

    command: list[str]
    client: Optional[Callable[[], bytes]] = None


@dataclass(frozen=True)
class Outcome:
    status: int
    output: bytes
    errors: bytes
    cpu_seconds: float


def run_program(program: Program, recorder: Sequence[str], scratch: Path) -> Outcome:
    """RECORDER is the words before the command. A client's CPU time does not count."""
    output, errors = scratch / "output", scratch / "errors"
    with open(output, "wb") as stdout, open(errors, "wb") as stderr:
        process = subprocess.Popen(["timeout", str(TIMEOUT), *recorder, *program.command],
                                   stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr,
                                   cwd=scratch)
    try:
        answers = program.client() if program.client else None
    except BaseException:
        process.terminate()
        raise
    finally:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    return Outcome(process.returncode, answers or output.read_bytes(), errors.read_bytes(),
                   usage.ru_utime + usage.ru_stime)


def installed(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Absent(f"{name} is not installed")
    return path


def build(compiler: str, *arguments: object, **environment: str) -> None:
    subprocess.run([installed(compiler), *map(str, arguments)], check=True,
                   env={**os.environ, **environment})


PYTHON_THREADS = """
import concurrent.futures, hashlib, json, queue, sys, zlib
digests = queue.Queue()
def churn(round):
    text = json.dumps(sorted(str((i * 7919 + round) % 10007) for i in range(5000))).encode()
    digests.put(hashlib.sha256(zlib.compress(text)).hexdigest())
    return len(text)
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(churn, range(int(sys.argv[1])))), min(digests.queue))
sys.exit(3)
"""

GIT_SESSION = """
set -e
export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_DATE='1000000000 +0000'
export GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"
rm -rf repository clone
git init -q repository
git -C repository --work-tree="$1" add .
git -C repository -c user.name=test -c user.email=test commit -qm first
git -C repository repack -adq --threads=2
git clone -q --no-local repository clone
git -C clone grep --threads=2 -c struct
git -C clone log --stat
"""


def python(scratch: Path, scale: int) -> Program:
    return Program([installed("/usr/bin/python3"), "-c", PYTHON_THREADS, str(20 * scale)])


def node(scratch: Path, scale: int) -> Program:
    return Program([installed("node"), str(REAL / "workers.js"), str(20 * scale)])


def java(scratch: Path, scale: int) -> Program:
    build("javac", "-d", scratch, REAL / "Pool.java")
    return Program([installed("java"), "-cp", str(scratch), "Pool", str(50 * scale)])


def go(scratch: Path, scale: int) -> Program:
    build("go", "build", "-o", scratch / "pipeline", REAL / "pipeline.go", GOTOOLCHAIN="local",
          GOPROXY="off", CGO_ENABLED="0")
    return Program([str(scratch / "pipeline"), str(40 * scale)])


def rust(scratch: Path, scale: int) -> Program:
    try:
        build("rustc", "--version", RUSTUP_HOME=RUSTUP_HOME)
    except subprocess.CalledProcessError as error:
        raise Absent("rustc has no toolchain") from error
    build("rustc", "-O", "-o", scratch / "channels", REAL / "channels.rs", RUSTUP_HOME=RUSTUP_HOME)
    return Program([str(scratch / "channels"), str(30 * scale)])


def git(scratch: Path, scale: int) -> Program:
    installed("git")
    for copy in range(scale):
        for source in (TOP / "src").rglob("*.c"):
            target = scratch / "files" / f"{copy}-{source.parent.name}" / source.name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(f"/* {copy} */\n{source.read_text()}")
    return Program(["sh", "-c", GIT_SESSION, "sh", str(scratch / "files")])


def gdb(scratch: Path, scale: int) -> Program:
    """It reads its own symbols, and the C library's debug information."""
    path = installed("gdb")
    library = subprocess.check_output([installed("gcc"), "-print-file-name=libc.so.6"], text=True)
    commands = [f"file {path}", "info functions ^xmalloc", f"file {library.strip()}",
                "ptype struct malloc_state", "info line qsort", "disassemble qsort"]
    return Program([path, "-nx", "-batch", "-iex", "set debuginfod enabled off",
                    *(word for command in commands for word in ("-ex", command))])


def asan(scratch: Path, scale: int) -> Program:
    build("gcc", "-g", "-O1", "-fsanitize=address", "-pthread", "-o", scratch / "sanitized",
          REAL / "sanitized.c")
    return Program([str(scratch / "sanitized"), str(20 * scale), "and a fault"])


def redis(scratch: Path, scale: int) -> Program:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    address = ["-h", "127.0.0.1", "-p", port]
    cli, load = [installed("redis-cli"), *address], [installed("redis-benchmark"), *address]

    def ask(*words: str) -> bytes:
        return subprocess.run([*cli, *words], capture_output=True, timeout=TIMEOUT).stdout

    def wait_for(answer: bytes, *words: str) -> None:
        deadline = time.monotonic() + TIMEOUT
        while answer not in ask(*words):
            if time.monotonic() > deadline:
                raise TimeoutError(f"redis did not answer {answer!r}")
            time.sleep(0.1)

    def client() -> bytes:
        wait_for(b"PONG", "ping")
        subprocess.run([*load, "-n", str(5000 * scale), "-t", "set,get,incr,lpush"], check=True,
                       stdout=subprocess.DEVNULL, timeout=TIMEOUT)
        ask("bgsave")
        wait_for(b"rdb_bgsave_in_progress:0", "info", "persistence")
        answers = ask("get", "counter:__rand_int__") + ask("llen", "mylist")
        ask("shutdown", "nosave")
        (scratch / "dump.rdb").unlink()
        return answers

    return Program([installed("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""],
                   client)


MAKERS = {maker.__name__: maker for maker in (python, node, java, go, rust, git, gdb, asan, redis)}
