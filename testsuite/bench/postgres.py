"""PostgreSQL under pgbench, with every process of the server recorded by `-f --full`."""

import re
import shutil
import statistics
from pathlib import Path
from typing import Sequence

from measure import print_header, print_row, print_verdict
from postgres_cluster import Cluster, find_programs, new_cluster

SCALE = 10
CLIENTS = "2"
SECONDS = 8
ROUNDS = 3
TARGET = 8


def throughput(cluster: Cluster, seconds: int, recorder: Sequence[str] = ()) -> float:
    """Transactions a second, of pgbench's default script."""
    with cluster.serving(recorder):
        report = cluster.client("pgbench", "-c", CLIENTS, "-T", str(seconds))
    return float(re.findall(r"^tps = ([\d.]+)", report, re.M)[0])


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    programs = find_programs()
    if not programs:
        print("Debian's postgresql is not installed.")
        return

    seconds = 1 if quick else SECONDS
    trails = scratch / "trails"
    recorder = [str(backtrail), "record", "-f", "--full", "-o", str(trails), "--"]
    ratios = []
    print_header("native, tps", "-f --full, tps", "ratio", "recordings, MB")
    with new_cluster(programs, 1 if quick else SCALE) as cluster:
        for _ in range(1 if quick else ROUNDS):
            native = throughput(cluster, seconds)
            recorded = throughput(cluster, seconds, recorder)
            size = sum(trail.stat().st_size for trail in trails.iterdir())
            shutil.rmtree(trails)
            ratios.append(native / recorded)
            print_row(f"{native:.0f}", f"{recorded:.0f}", f"{ratios[-1]:.2f}", f"{size / 1e6:.0f}")

    print_header("", "measured", "target", "")
    print_verdict("PostgreSQL under pgbench with -f --full", statistics.median(ratios), TARGET)
