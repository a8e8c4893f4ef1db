#!/usr/bin/env python3
"""Usage: build-aux/check-layers.py [FILE...]

Checks the includes of replay/ and src/ under the current directory:

- A file includes only from its own layer and those below it.
- There is no cycle between modules (X.c with X.h and X_private.h) or between directories.
- A front end reaches a process only through the target, also by way of other headers.

With FILEs, it reports only the faults that they have a part in.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname, splitext

# From the bottom up. Directories in one row do not include each other. A directory that is not
# listed is in the layer of its parent.
LAYERS = [
    ["replay/base"],
    ["replay/image/isa"],
    ["replay/image/common"],
    ["replay/image/elf"],
    ["replay/image/dwarf"],
    ["replay/image"],
    ["replay/history"],
    ["replay/history/calls"],
    ["replay/history/store"],
    ["replay/history/query"],
    ["replay/history/overview", "replay/history/totals"],
    ["replay/values"],
    ["replay"],
    ["replay/compare"],
    ["replay/decode"],
    ["replay/decode/pt", "replay/decode/coresight"],
    ["replay/format"],
    ["replay/format/trail", "replay/format/perf", "replay/format/snapshot"],
    ["replay/format/bundle", "replay/format/export"],
    ["replay/api"],
    ["src/syscall"],
    ["src/process"],
    ["src/translate"],
    ["src/recorder", "src/replayer"],
    ["src/source"],
    ["src/source/soft", "src/source/hardware"],
    ["src/source/full"],
    ["src/target"],
    ["src/remote"],
    ["src/cli/base"],
    ["src/cli/prompt"],
    ["src/cli/commands/running", "src/cli/commands/recording", "src/cli/commands/inspecting",
     "src/cli/commands/support"],
    ["src/cli/commands"],
    ["src/cli/record", "src/cli/serve"],
    ["src/cli/subcommands"],
    ["src/cli"],
]

FRONT_ENDS = ("src/cli/", "src/remote/")
BEHIND_TARGET = ("src/target/live/", "src/source/", "src/translate/", "src/process/",
                 "src/syscall/", "src/recorder/", "src/replayer/")
# The plain types and settings that the target's own interface is written in.
OPEN_TO_FRONT_ENDS = ("src/source/settings.h", "src/process/launch.h", "src/process/watchpoint.h",
                      "src/translate/tuning.h")
# The library neither controls a process nor talks to a terminal.
NOT_IN_REPLAY = ("sys/ptrace.h", "readline/")

# Includes that still break a rule, as the beginnings of the two paths. Add none.
EXCEPTED_INCLUDES: list[tuple[str, str]] = []

INCLUDE = re.compile(r'\s*#\s*include\s*["<](.*?)[">]')


@dataclass(frozen=True)
class Include:
    file: str
    line: int
    header: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.header}"


@dataclass(frozen=True)
class Fault:
    text: str
    includes: list[Include]


def read_includes() -> Iterator[Include]:
    for top in "replay", "src":
        for path in sorted(Path(top).rglob("*.[chS]")):
            for number, line in enumerate(path.read_text().splitlines(), 1):
                if match := INCLUDE.match(line):
                    yield Include(str(path), number, match[1])


def is_ours(header: str) -> bool:
    return header.startswith(("replay/", "src/"))


def is_excepted(include: Include) -> bool:
    return any(include.file.startswith(file) and include.header.startswith(header)
               for file, header in EXCEPTED_INCLUDES)


def layer_of(path: str) -> tuple[int, str]:
    """The height and the name of the nearest listed directory; -1 if there is none."""
    while path := dirname(path):
        for height, row in enumerate(LAYERS):
            if path in row:
                return height, path
    return -1, ""


def check_order(includes: list[Include]) -> Iterator[Fault]:
    for include in includes:
        if include.file.startswith("replay/") and include.header.startswith(NOT_IN_REPLAY):
            yield Fault("replay/ may not include this", [include])
        if not is_ours(include.header):
            continue
        height, layer = layer_of(include.file)
        header_height, header_layer = layer_of(include.header)
        if not layer or not header_layer:
            yield Fault("a directory has no row in LAYERS", [include])
        elif header_layer != layer and header_height >= height:
            yield Fault(f"{header_layer} is not below {layer}", [include])


def check_front_ends(includes: list[Include]) -> Iterator[Fault]:
    pending = [include for include in includes if include.file.startswith(FRONT_ENDS)]
    seen = set()
    while pending:
        include = pending.pop()
        header = include.header
        if header.startswith(BEHIND_TARGET) and header not in OPEN_TO_FRONT_ENDS:
            yield Fault("a front end may reach this only through the target", [include])
        elif header not in seen and not header.startswith(FRONT_ENDS):
            seen.add(header)
            pending += [inner for inner in includes if inner.file == header]


Graph = dict[str, dict[str, Include]]


def shortest_cycle(graph: Graph, start: str) -> list[Include]:
    """The includes that lead from START back to it, or none."""
    paths: dict[str, list[Include]] = {start: []}
    queue = [start]
    for node in queue:
        for successor, include in graph.get(node, {}).items():
            if successor == start:
                return [*paths[node], include]
            if successor not in paths:
                paths[successor] = [*paths[node], include]
                queue.append(successor)
    return []


def check_cycles(includes: list[Include], kind: str,
                 node_of: Callable[[str], str]) -> Iterator[Fault]:
    graph: Graph = {}
    for include in includes:
        source, goal = node_of(include.file), node_of(include.header)
        if is_ours(include.header) and source != goal:
            graph.setdefault(source, {}).setdefault(goal, include)

    reported = set()
    for start in graph:
        cycle = shortest_cycle(graph, start)
        if cycle and frozenset(cycle) not in reported:
            reported.add(frozenset(cycle))
            yield Fault(f"a cycle between {kind}", cycle)


def find_faults(includes: list[Include]) -> Iterable[Fault]:
    yield from check_order(includes)
    yield from check_front_ends(includes)
    yield from check_cycles(includes, "modules",
                            lambda path: splitext(path)[0].removesuffix("_private"))
    yield from check_cycles(includes, "directories", dirname)


def main(files: list[str]) -> int:
    status = 0
    for fault in find_faults([include for include in read_includes() if not is_excepted(include)]):
        if not files or any(include.file in files for include in fault.includes):
            print(f"{fault.text}:", *fault.includes, sep="\n    ")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
