"""Recording through tests/stress_driver, which needs no prompt and can interfere at random."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, Source, need, run

SOFT = Source("soft")
STEP = Source("step")
PIE_BASE = 0x555555554000


@dataclass
class Recording:
    status: int
    output: str
    notices: str
    histories: list  # Of (thread, lines), in the order in which they were completed.
    actions: int

    @property
    def addresses(self):
        """The first thread's, if it has a single history."""
        (lines,) = [lines for thread, lines in self.histories if thread == 1]
        return lines

    @property
    def gaps(self):
        return [line for _, lines in self.histories for line in lines if line.startswith("gap")]


def address_of(program, symbol):
    """Where SYMBOL lies when addresses are not randomised."""
    for line in run(need("nm"), program).stdout.splitlines():
        if line.endswith(f" {symbol}"):
            is_position_independent = Path(program).read_bytes()[16] == 3
            return int(line.split()[0], 16) + (PIE_BASE if is_position_independent else 0)
    raise LookupError(f"no {symbol} in {program}")


def record(source, program, *arguments, start="main", options=(), wrapper=(), **run_options):
    """Record from function START, or with None from the first instruction, to the end."""
    if start:
        options = (*options, "-f", address_of(program, start))
    with tempfile.NamedTemporaryFile("r") as file:
        result = run(*wrapper, BUILD / "tests" / "stress_driver", "-s", source.name, *options,
                     "-o", file.name, program, *arguments, env=source.env, check=False,
                     **run_options)
        text, found, actions = file.read().rpartition("actions ")
    assert found, f"the recording failed with {result.returncode}: {result.stderr}"
    pieces = [piece.splitlines() for piece in ("\n" + text).split("\nthread ")[1:]]
    return Recording(result.returncode, result.stdout, result.stderr,
                     [(int(piece[0]), piece[1:]) for piece in pieces], int(actions))
