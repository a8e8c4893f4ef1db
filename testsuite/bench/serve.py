"""What it costs to record through stock GDB, and what GDB and `monitor` take to answer."""

import re
import statistics
import subprocess
from pathlib import Path

import workloads
from measure import measure, print_header, print_row
from workloads import tool

ROUNDS = 3
BTS_RECORD_BYTES = 24
DEFAULT_BUFFER_BYTES = 65536
STEPS = 2000
SETTINGS = ["-nx", "-q", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set sysroot",
            "-iex", "set remotetimeout 600"]
TIMER = """
import time
def timed(command):
    start = time.perf_counter()
    text = gdb.execute(command, to_string=True)
    print(f"@@@ {time.perf_counter() - start}\\n{text}")
"""


def timed_in_gdb(scratch: Path, server: str, setup: list[str],
                 commands: list[str]) -> list[tuple[float, str]]:
    """The seconds and the output of each of COMMANDS, with SERVER at the end of a pipe."""
    lines = [f"target remote | {server} 2>/dev/null", *setup,
             *(f"python timed({command!r})" for command in commands)]
    timer = workloads.write(scratch / "timer.py", TIMER)
    options = [word for line in lines for word in ("-ex", line)]
    output = subprocess.run([tool("gdb"), *SETTINGS, "-x", timer, *options], check=True, text=True,
                            capture_output=True).stdout
    answers = [answer.split("\n", 1) for answer in output.split("@@@ ")[1:]]
    return [(float(seconds), text) for seconds, text in answers]


def number_after(words: str, text: str) -> int:
    found = re.search(words + r" (\d+)", text)
    if not found:
        raise SystemExit(f"GDB did not say {words!r}:\n{text}")
    return int(found[1])


def running(backtrail: Path, scratch: Path, command: list[str], rounds: int) -> None:
    server = f"{backtrail} serve --source soft - {' '.join(command)}"
    alone = [str(backtrail), "record", "--source", "soft", "--on-crash", "--", *command]
    natives, records, serves = [], [], []
    for _ in range(rounds):
        natives.append(measure(command).seconds)
        records.append(measure(alone).seconds)
        ((seconds, _),) = timed_in_gdb(scratch, server, ["record btrace"], ["continue"])
        serves.append(seconds)

    native, record, serve = [statistics.median(times) for times in (natives, records, serves)]
    print_header("lua5.4, from start to exit", "seconds", "ratio to native", "target")
    print_row("native", f"{native:.2f}", "1.00", "")
    print_row("`backtrail record`", f"{record:.2f}", f"{record / native:.2f}", "")
    print_row("`continue` in GDB, recording", f"{serve:.2f}", f"{serve / native:.2f}",
              f"the tracer's speed: it is {serve / record:.2f} of that time")


def asking(backtrail: Path, scratch: Path, command: list[str]) -> None:
    setup = ["monitor set record btrace on-overflow drain", "record btrace",
             "set breakpoint pending on", "break exit", "continue"]
    own, blocks, whole, summary = timed_in_gdb(
        scratch, f"{backtrail} serve --source soft - {' '.join(command)}", setup,
        ["info record", "maint info btrace", "monitor info record", "monitor record summary"])

    print_header("after a shorter run, all of it kept", "seconds", "instructions", "a second")
    for name, seconds, text in (("`info record`, by GDB", own[0], own[1]),
                                ("`monitor record summary`", summary[0], whole[1])):
        count = number_after("Recorded", text)
        print_row(name, f"{seconds:.2f}", f"{count:,}", f"{count / seconds:,.0f}")

    given = number_after("Number of packets:", blocks[1])
    asked = DEFAULT_BUFFER_BYTES // BTS_RECORD_BYTES
    print_header("figure", "measured", "target", "")
    print_row("blocks given to GDB", given, f"at most {asked}, its buffer size",
              "met" if given <= asked else "MISSED")


def stepping(backtrail: Path, scratch: Path, command: list[str], steps: int) -> None:
    program = " ".join(command)
    print_header(f"`stepi {steps}`", "microseconds a step")
    servers: list[tuple[str, str, list[str]]] = [
        ("gdbserver, not recording", f"{tool('gdbserver')} - {program}", []),
        ("backtrail, recording", f"{backtrail} serve - {program}", ["record btrace"]),
    ]
    for name, server, setup in servers:
        ((seconds, _),) = timed_in_gdb(scratch, server, setup, [f"stepi {steps}"])
        print_row(name, f"{seconds / steps * 1e6:.0f}")


def run(backtrail: Path, scratch: Path, quick: bool) -> None:
    size = workloads.QUICK_SIZE if quick else workloads.FULL_SIZE
    running(backtrail, scratch, workloads.lua(scratch, size), 1 if quick else ROUNDS)
    short = workloads.lua(scratch, 1 if quick else workloads.QUICK_SIZE)
    asking(backtrail, scratch, short)
    stepping(backtrail, scratch, short, STEPS // 10 if quick else STEPS)
