"""The programs that are timed, and their generated inputs."""

import random
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

PYTHON = "/usr/bin/python3"
SEED = 1
MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Workload:
    """A command whose standard output is the same on every run."""

    name: str
    command: list[str]


LUA = """
local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
local total = 0
for round = 1, ROUNDS do
  local items, counts = {}, {}
  for i = 1, 20000 do items[i] = (i * 7919 + round) % 10007 end
  table.sort(items, function(a, b) return a < b end)
  for _, item in ipairs(items) do
    local key = "k" .. item % 500
    counts[key] = (counts[key] or 0) + 1
  end
  local text = table.concat(items, ",", 1, 4000)
  for digits in text:gmatch("%d+") do total = total + #digits end
  total = total + fib(25) + counts.k7
end
print(total)
"""

SQL = """
CREATE TABLE items(id INTEGER PRIMARY KEY, kind INTEGER, name TEXT, price REAL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ROUNDS * 10000)
  INSERT INTO items SELECT i, i * 31 % 1000, printf('item%d', i * 7919 % 1000003), i % 977 FROM n;
CREATE INDEX by_name ON items(name);
SELECT kind, count(*), sum(price) FROM items GROUP BY kind ORDER BY 3 DESC, 1 LIMIT 3;
SELECT count(*) FROM items a JOIN items b ON a.name = b.name WHERE a.kind < 500;
UPDATE items SET price = price * 2 WHERE name LIKE '%77%';
SELECT sum(price), max(name) FROM items;
"""

PYTHON_JOB = """
class Point:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def distance(self, other):
        return abs(self.x - other.x) + abs(self.y - other.y)


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


total = 0
for turn in range(ROUNDS):
    points = [Point(i * 7919 % 1009, (i + turn) % 97) for i in range(20000)]
    points.sort(key=lambda point: point.x)
    counts = {}
    for before, after in zip(points, points[1:]):
        key = f"d{before.distance(after)}"
        counts[key] = counts.get(key, 0) + 1
    total += fib(22) + len(" ".join(counts).split())
print(total)
"""

C_FUNCTION = """
int f{n}(struct node *list, int *table, int size)
{{
    int sum = {a};
    for (struct node *each = list; each; each = each->next) {{
        switch (each->value % {b}) {{
        case 0: sum += table[each->value % size] * {a}; break;
        case 1: sum ^= f{earlier}(each->next, table, size - 1); break;
        case 2: each->weight = each->weight * {b}.5 + sum; break;
        default: sum -= each->value >> {shift};
        }}
    }}
    for (int i = 1; i < size; i++)
        table[i] = table[i - 1] > sum ? table[i] / {b} : table[i] + (sum {operator} i);
    return sum;
}}
"""


def write(path: Path, text: str) -> str:
    path.write_text(text)
    return str(path)


def prose(scratch: Path, megabytes: int) -> str:
    """Made-up words with a natural spread of frequencies."""
    path = scratch / f"prose-{megabytes}.txt"
    if not path.exists():
        chance = random.Random(SEED)
        letters = "eeeetttaaooiinnsshrdlcumwfgypbvk"
        words = ["".join(chance.choices(letters, k=chance.randint(2, 10))) for _ in range(20000)]
        weights = [1 / rank for rank in range(1, len(words) + 1)]
        with path.open("w") as file:
            while file.tell() < megabytes * MEGABYTE:
                file.write(" ".join(chance.choices(words, weights, k=50000)) + "\n")
    return str(path)


def c_source(functions: int) -> str:
    chance = random.Random(SEED)
    parts = ["struct node { struct node *next; int value; double weight; };"]
    for number in range(functions):
        parts.append(C_FUNCTION.format(
            n=number, earlier=chance.randint(0, number), a=chance.randint(2, 999),
            b=chance.randint(3, 17), shift=chance.randint(1, 7), operator=chance.choice("+-*&|^")))
    return "".join(parts)


def tool(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise SystemExit(f"The benchmark needs {name}.")
    return path


def gzip(scratch: Path, size: int) -> list[str]:
    return [tool("gzip"), "-9", "-n", "-c", prose(scratch, max(1, size * 40 // 100))]


def xz(scratch: Path, size: int) -> list[str]:
    return [tool("xz"), "-T1", "-c", prose(scratch, max(1, size * 8 // 100))]


def lua(scratch: Path, size: int) -> list[str]:
    return [tool("lua5.4"), write(scratch / "job.lua", LUA.replace("ROUNDS", str(size * 2)))]


def sqlite(scratch: Path, size: int) -> list[str]:
    return [tool("sqlite3"), ":memory:", SQL.replace("ROUNDS", str(size * 2))]


def python(scratch: Path, size: int) -> list[str]:
    return [PYTHON, write(scratch / "job.py", PYTHON_JOB.replace("ROUNDS", str(size * 2)))]


def cc1(scratch: Path, size: int) -> list[str]:
    path = subprocess.check_output([tool("gcc"), "-print-prog-name=cc1"], text=True).strip()
    return [path, "-quiet", "-O2", "-o", "-", write(scratch / "job.c", c_source(size * 8))]


MAKERS: dict[str, Callable[[Path, int], list[str]]] = {
    "gzip": gzip, "xz": xz, "lua5.4": lua, "sqlite3": sqlite, "python3": python, "cc1": cc1,
}
FULL_SIZE = 100
QUICK_SIZE = 5


def workload(name: str, scratch: Path, size: int = FULL_SIZE) -> Workload:
    """The work grows roughly in step with SIZE."""
    return Workload(name, MAKERS[name](scratch, size))


def six(scratch: Path, quick: bool) -> list[Workload]:
    return [workload(name, scratch, QUICK_SIZE if quick else FULL_SIZE) for name in MAKERS]


def xz_in_threads(scratch: Path, threads: int, size: int) -> Workload:
    """Each thread has the same amount to do, however many there are."""
    source = prose(scratch, max(1, size * 12 // 100) * threads)
    return Workload(f"xz -T{threads}",
                    [tool("xz"), f"-T{threads}", "--block-size=1MiB", "-c", source])


def python_start() -> Workload:
    return Workload("python3 -c pass", [PYTHON, "-c", "pass"])
