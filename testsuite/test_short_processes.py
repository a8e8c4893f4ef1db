"""What makes short processes cheap, block lists and late decoding, must change no history."""

import ctypes
import os
import platform
import random
import re
import signal
import stat
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BACKTRAIL, backtrail, need, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only `soft` does this")

HEADER = struct.Struct("<8sQQ")
IN_OPEN = 0x20
WORD = 2**64 - 1


class Recorder:
    """Records relay.c so that each run takes the same path through the same addresses."""

    def __init__(self, program, directory):
        self.program = program
        self.directory = directory
        self.cache = directory / "cache"
        self.log = ""

    def record(self, *options, args=("3",), name="out.trail", off=""):
        path = self.directory / name
        env = {"XDG_CACHE_HOME": str(self.cache), "BACKTRAIL_LOG": "translate"}
        # The program sees the same number of variables and bytes whether or not lists are off.
        env.update({"BACKTRAIL_NO_CACHE": off, "PADDING": "" if off else "x"})
        result = run(need("setarch"), "-R", BACKTRAIL, "record", "--source", "soft", *options,
                     "-o", path, "--", self.program, *args, env=env, check=False)
        assert result.returncode == 128 + signal.SIGILL, result.stderr[-2000:]
        self.log = result.stderr
        return path

    def history(self, *options, format="addresses", **more):
        return backtrail("export", "--format", format, self.record(*options, **more)).stdout

    def has_read_ahead(self, whose="program"):
        return f"blocks ahead in the {whose}'s list" in self.log

    def files(self):
        return [path for path in self.cache.rglob("*") if path.is_file()]


@pytest.fixture
def recorder(build, tmp_path):
    return Recorder(build("relay"), tmp_path)


def hash_bytes(data, seed):
    def mix(value):
        value = value * 0x9E3779B97F4A7C15 & WORD
        return value ^ value >> 32

    value = mix(seed) + len(data) & WORD
    for at in range(0, len(data), 8):
        value = mix(value ^ int.from_bytes(data[at:at + 8], "little"))
    return value


def test_a_later_run_reads_ahead_and_has_the_same_history(recorder):
    truth = recorder.history(args=(), off="1")
    assert not recorder.cache.exists() and not recorder.has_read_ahead()
    assert recorder.history(args=()) == truth and not recorder.has_read_ahead()
    assert recorder.history(args=()) == truth and recorder.has_read_ahead()


def test_another_program_gains_from_the_libraries_lists(recorder, build):
    recorder.record(args=())
    recorder.program = build("relay", "-O1")
    truth = recorder.history(args=(), off="1")
    assert recorder.history(args=()) == truth and recorder.has_read_ahead("module")


def test_a_forked_child_reads_its_parents_lists(tmp_path):
    script = 'x=$(echo); echo "first child" >&2; x=$(echo); echo "second child" >&2'
    # With nowhere to keep them, the lists can only have come from this job.
    log = backtrail("record", "-f", "--on-crash", "--source", "soft", "-o", tmp_path, "--",
                    need("bash"), "-c", script,
                    env={"BACKTRAIL_LOG": "translate", "HOME": "/dev/null"}).stderr
    first, second = log.split("first child")
    assert "in the module's list" in first and "in the program's list" in second


def test_the_cache_is_private(recorder):
    recorder.record(args=())
    assert recorder.files()
    for path in (recorder.cache / "backtrail").rglob("*"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077

    (recorder.cache / "backtrail" / "blocks").chmod(0o777)
    recorder.record(args=())
    assert not recorder.has_read_ahead()


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:9],
                                    lambda data: data[:-1] + b"\xff"],
                         ids=["cut", "no header", "altered"])
def test_a_damaged_list_is_replaced(recorder, damage):
    truth = recorder.history(args=())
    for path in recorder.files():
        path.write_bytes(damage(path.read_bytes()))
    assert recorder.history(args=()) == truth and not recorder.has_read_ahead()
    assert recorder.history(args=()) == truth and recorder.has_read_ahead()


def test_a_wrong_list_gives_the_right_history(recorder):
    truth = recorder.history(args=())
    chance = random.Random(1)
    for path in recorder.files():
        data = path.read_bytes()
        magic, key, _ = HEADER.unpack_from(data)
        entries = []
        for (entry,) in struct.iter_unpack("<Q", data[HEADER.size:]):
            # Another length, a place inside some instruction, and one that is nowhere.
            entries += [entry ^ chance.getrandbits(9), entry + chance.getrandbits(13),
                        chance.getrandbits(64)]
        body = struct.pack(f"<{len(entries)}Q", *entries)
        path.write_bytes(HEADER.pack(magic, key, hash_bytes(body, key)) + body)
    assert recorder.history(args=()) == truth and recorder.has_read_ahead()


@pytest.mark.parametrize("count, size", [(80, 10), (5, 1 << 20)])
def test_the_cache_is_bounded(recorder, count, size):
    blocks = recorder.cache / "backtrail" / "blocks"
    blocks.mkdir(0o700, parents=True)
    for digit in "0123456789abcdef":
        (blocks / digit).mkdir()
        for age in range(count):
            old = blocks / digit / f"old-{age}"
            old.touch()
            os.truncate(old, size)
            os.utime(old, (0, 1000 - age))
    recorder.record(args=())

    written = {path.parent for path in recorder.files() if not path.name.startswith("old")}
    assert written
    for directory in written:
        sizes = [path.stat().st_size for path in directory.iterdir()]
        assert len(sizes) <= 64 and sum(sizes) <= 4 << 20
        assert (directory / "old-0").exists() and not (directory / f"old-{count - 1}").exists()


def test_recorders_may_write_at_once(recorder):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: recorder.record(args=(), name=f"{n}.trail"), range(4)))
    assert all(re.fullmatch("[0-9a-f]{16}", path.name) for path in recorder.files())
    recorder.record(args=())
    assert recorder.has_read_ahead()


@pytest.mark.parametrize("execs", [1, 10])
def test_a_crash_has_the_history_from_before_its_execs(recorder, execs):
    args = ["5"] * execs
    truth = recorder.history(args=args)
    assert recorder.history("--on-crash", args=args) == truth
    rows = backtrail("export", "--format", "jsonl", recorder.directory / "out.trail").stdout
    assert rows.count('"work"') == 5 * execs


def test_an_overflow_before_an_exec_restarts_the_history(recorder):
    rows = recorder.history("--on-crash", args=["5", "600000", "5"], format="folded")
    works = sum(int(line.split()[-1]) for line in rows.splitlines() if ";work " in line)
    assert works > 600000
    # The start-up code is there for the last two programs, and lost for the first two.
    calls = backtrail("replay", "-q", "-batch", "-ex", "record function-call-history 1,3",
                      recorder.directory / "out.trail").stdout
    assert "work" in calls and "_start" not in calls


@pytest.mark.parametrize("options, reads", [((), True), (("--on-crash",), False)])
def test_symbols_are_read_only_for_what_is_saved(build, tmp_path, options, reads):
    program, symbols = tmp_path / "relay", tmp_path / "relay.debug"
    run(need("objcopy"), "--only-keep-debug", build("relay"), symbols)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={symbols}", build("relay"), program)
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(symbols), IN_OPEN) >= 0
        backtrail("record", "--source", "soft", *options, "-o", tmp_path / "out.trail", "--",
                  program, "1", "end")
        assert bool(events.read(4096)) == reads
