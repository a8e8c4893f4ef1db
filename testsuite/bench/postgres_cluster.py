"""A PostgreSQL cluster of our own on loopback, for the benchmark and for a test."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional, Sequence

TIMEOUT = 300
# The server refuses to run as root.
UNPRIVILEGED = (["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
                if os.getuid() == 0 else [])


def find_programs() -> Optional[Path]:
    """The directory of Debian's newest server."""
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"),
                     key=lambda path: float(path.parts[-3]))
    return servers[-1].parent if servers else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Cluster:
    programs: Path
    directory: Path
    port: int

    def client_command(self, name: str, *arguments: str) -> list[str]:
        return [str(self.programs / name), "-h", "127.0.0.1", "-p", str(self.port), "-U",
                "postgres", *arguments, "postgres"]

    def client(self, name: str, *arguments: str) -> str:
        return subprocess.run(self.client_command(name, *arguments), check=True, text=True,
                              capture_output=True, timeout=TIMEOUT).stdout

    @contextmanager
    def serving(self, recorder: Sequence[str] = ()) -> Iterator[None]:
        """Without fsync, whose waits would hide what recording costs."""
        data = self.directory / "data"
        command = [*recorder, *UNPRIVILEGED, str(self.programs / "postgres"), "-D", str(data),
                   "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        log = self.directory / "log"
        with log.open("w") as errors, subprocess.Popen(command, stderr=errors, cwd=data) as server:
            try:
                deadline = time.monotonic() + TIMEOUT
                while "ready to accept connections" not in log.read_text():
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"the server did not start:\n{log.read_text()}")
                    time.sleep(0.05)
                yield
                os.kill(int((data / "postmaster.pid").read_text().split()[0]), signal.SIGINT)
                if server.wait(TIMEOUT) != 0:
                    raise RuntimeError(f"the server failed:\n{log.read_text()}")
            finally:
                server.kill()


@contextmanager
def new_cluster(programs: Path, scale: int) -> Iterator[Cluster]:
    """With pgbench's tables."""
    with tempfile.TemporaryDirectory(prefix="backtrail-postgres-") as directory:
        cluster = Cluster(programs, Path(directory), free_port())
        if UNPRIVILEGED:
            shutil.chown(directory, "nobody")
        subprocess.run([*UNPRIVILEGED, str(programs / "initdb"), "--no-sync", "-U", "postgres",
                        "-A", "trust", "data"], cwd=directory, check=True, capture_output=True)
        with cluster.serving():
            cluster.client("pgbench", "-i", "-s", str(scale))
        yield cluster
