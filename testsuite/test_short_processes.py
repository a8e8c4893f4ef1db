"""What makes short processes cheap, persisted caches and late decoding, must change no history."""

import ctypes
import os
import platform
import re
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BACKTRAIL, backtrail, need, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only `soft` does this")

IN_OPEN = 0x20


class Recorder:
    """Records relay.c so that each run takes the same path through the same addresses."""

    def __init__(self, program, directory):
        self.program = program
        self.directory = directory
        self.cache = directory / "cache"
        self.log = ""

    def record(self, *options, args=("3",), name="out.trail", off="", randomized=False):
        path = self.directory / name
        env = {"XDG_CACHE_HOME": str(self.cache), "BACKTRAIL_LOG": "translate"}
        # The program sees the same number of variables and bytes whether or not the cache is off.
        env.update({"BACKTRAIL_NO_CACHE": off, "PADDING": "" if off else "x"})
        launcher = [] if randomized else [need("setarch"), "-R"]
        result = run(*launcher, BACKTRAIL, "record", "--source", "soft", *options,
                     "-o", path, "--", self.program, *args, env=env, check=False)
        assert result.returncode == 128 + signal.SIGILL, result.stderr[-2000:]
        self.log = result.stderr
        return path

    def history(self, *options, format="addresses", **more):
        return backtrail("export", "--format", format, self.record(*options, **more)).stdout

    def warm(self, *options):
        """The first run lists the blocks, and the second translates them: at other addresses."""
        for _ in range(2):
            self.record(*options, args=(), randomized=True)

    def has_loaded(self, whose="program"):
        return f"of the {whose}'s" in self.log

    def misses(self):
        return self.log.count("] block ")

    def files(self):
        return [path for path in self.cache.rglob("*") if path.is_file()]


@pytest.fixture
def recorder(build, tmp_path):
    return Recorder(build("relay"), tmp_path)


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-static",)])
@pytest.mark.parametrize("options", [(), ("--full",)])
def test_translations_made_elsewhere_give_the_same_history(recorder, build, flags, options):
    recorder.program = build("relay", *flags)
    truth = recorder.history(*options, args=(), off="1")
    cold_misses = recorder.misses()
    assert not recorder.cache.exists()
    recorder.warm(*options)
    assert recorder.history(*options, args=()) == truth
    assert recorder.has_loaded() and "persisting" not in recorder.log
    assert recorder.misses() < cold_misses / 10


def test_all_segments_of_a_module_share_its_cache(recorder, build):
    recorder.program = build("split_code", "-no-pie", "-Wl,--section-start=.apart=0x800000")
    recorder.warm()
    recorder.record(args=())
    assert recorder.has_loaded() and "] block 0x80" not in recorder.log


def test_another_program_gains_from_the_libraries_translations(recorder, build):
    recorder.record(args=())
    recorder.program = build("relay", "-O1")
    truth = recorder.history(args=(), off="1")
    assert recorder.history(args=()) == truth and recorder.has_loaded("module")


def test_a_forked_child_gets_its_parents_translations(tmp_path):
    script = 'x=$(echo); echo "first child" >&2; x=$(echo); echo "second child" >&2'
    # With nowhere to keep them, they can only have come from this job.
    log = backtrail("record", "-f", "--on-crash", "--source", "soft", "-o", tmp_path, "--",
                    need("bash"), "-c", script,
                    env={"BACKTRAIL_LOG": "translate", "HOME": "/dev/null"}).stderr
    first, second = log.split("first child")
    assert "of the module's" in first and "of the program's" in second


def test_memory_is_used_again_unless_somebody_still_has_it(build, tmp_path):
    lines = backtrail("record", "-f", "--on-crash", "--source", "soft", "-o", tmp_path, "--",
                      build("jobs/siblings")).stdout.splitlines()
    before, shared, after = lines[:5], lines[5], lines[6:]
    assert len(set(before)) < len(before)
    assert len(after) == 5 and not set(shared.split()) & set(" ".join(after).split())


def test_memory_that_is_used_again_holds_no_history(recorder, tmp_path):
    def last_history(name, first_count):
        script = f'"$0" {first_count} end; "$0" 3; true'
        run(need("setarch"), "-R", BACKTRAIL, "record", "-f", "--on-crash", "--source", "soft",
            "-o", tmp_path / name, "--", need("sh"), "-c", script, recorder.program)
        [trace] = (tmp_path / name).iterdir()
        return backtrail("export", "--format", "jsonl", trace).stdout

    after_little, after_much = last_history("a", "000001"), last_history("b", "600000")
    assert after_much.count('"work"') == 3
    assert after_much.count("\n") == after_little.count("\n")


def test_memory_that_is_used_again_holds_nothing_of_the_last_process(build, tmp_path):
    lines = backtrail("record", "-f", "--on-crash", "--source", "soft", "-o", tmp_path, "--",
                      build("jobs/leftovers")).stdout.splitlines()
    inodes, leftovers = zip(*map(str.split, lines))
    assert len(set(inodes)) < len(inodes)
    assert set(leftovers) == {"0"}


def test_the_cache_is_private(recorder):
    recorder.record(args=())
    assert recorder.files()
    for path in (recorder.cache / "backtrail").rglob("*"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077

    (recorder.cache / "backtrail" / "blocks").chmod(0o777)
    recorder.record(args=())
    assert not recorder.has_loaded()


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:9],
                                    lambda data: bytes([data[0] ^ 1]) + data[1:]],
                         ids=["cut", "no header", "altered"])
def test_a_damaged_file_is_replaced(recorder, damage):
    recorder.warm()
    truth = recorder.history(args=())
    for path in recorder.files():
        path.write_bytes(damage(path.read_bytes()))
    assert recorder.history(args=()) == truth and not recorder.has_loaded()
    assert recorder.history(args=()) == truth and recorder.has_loaded()


def test_other_code_with_the_same_build_id_runs_as_it_is(recorder, build, tmp_path):
    recorder.program = tmp_path / "relay"
    recorder.program.write_bytes(build("relay", "-O0").read_bytes())
    recorder.program.chmod(0o700)
    recorder.warm()
    before = recorder.history(args=())

    code = recorder.program.read_bytes()
    jne_over_trap, two_nops = b"\x75\x02\x0f\x0b", b"\x90\x90\x0f\x0b"
    assert code.count(jne_over_trap) == 1
    recorder.program.write_bytes(code.replace(jne_over_trap, two_nops))
    truth = recorder.history(args=(), off="1")
    assert truth != before
    assert recorder.history(args=()) == truth and recorder.has_loaded()


def test_a_breakpoint_holds_in_loaded_code(recorder):
    commands = ["starti", "record btrace soft", "break work", "continue", "continue"]
    script = [word for command in commands for word in ("-ex", command)]
    env = {"XDG_CACHE_HOME": str(recorder.cache), "BACKTRAIL_LOG": "translate"}
    for _ in range(2):
        backtrail("debug", "-q", "-batch", *script[:4], "-ex", "continue", recorder.program, "3",
                  "end", env=env)
    result = backtrail("debug", "-q", "-batch", *script, recorder.program, "3", "end", env=env)
    assert "of the program's" in result.stderr
    assert result.stdout.count("Breakpoint 1, ") == 2


@pytest.mark.parametrize("count, size", [(140, 10), (5, 32 << 20)])
def test_the_cache_is_bounded(recorder, count, size):
    blocks = recorder.cache / "backtrail" / "blocks"
    blocks.mkdir(0o700, parents=True)
    for digit in "01234567":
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
        assert len(sizes) <= 128 and sum(sizes) <= 128 << 20
        assert (directory / "old-0").exists() and not (directory / f"old-{count - 1}").exists()


def test_recorders_may_write_at_once(recorder):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: recorder.record(args=(), name=f"{n}.trail"), range(4)))
    assert all(re.fullmatch("[0-9a-f]{16}", path.name) for path in recorder.files())
    recorder.record(args=())
    assert recorder.has_loaded()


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


@pytest.mark.parametrize("threads", [3, 20])
def test_a_crash_has_the_histories_of_threads_that_had_ended(recorder, build, threads):
    recorder.program = build("ended_threads", "-pthread")
    trace = recorder.record("--on-crash", args=[threads])
    for calls in (1, 2, threads):
        rows = backtrail("export", "--format", "jsonl", "--thread", calls + 1, trace).stdout
        assert rows.count('"work"') == calls


def test_a_crash_has_the_signals_that_were_handled(recorder, build):
    recorder.program = build("handled_signal")
    listing = ("replay", "-q", "-batch", "-ex", "record function-call-history /c 1,100000")
    truth = backtrail(*listing, recorder.record(args=())).stdout
    assert truth.count("SIGUSR1") == 3
    assert backtrail(*listing, recorder.record("--on-crash", args=())).stdout == truth


@pytest.mark.parametrize("name", ["relay", "ended_threads", "handled_signal"])
@pytest.mark.parametrize("options, reads", [((), True), (("--on-crash",), False)])
def test_symbols_are_read_only_for_what_is_saved(build, tmp_path, name, options, reads):
    program, symbols = tmp_path / name, tmp_path / f"{name}.debug"
    run(need("objcopy"), "--only-keep-debug", build(name, "-pthread"), symbols)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={symbols}", build(name, "-pthread"),
        program)
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(symbols), IN_OPEN) >= 0
        backtrail("record", "--source", "soft", *options, "-o", tmp_path / "out.trail", "--",
                  program, "1", "end")
        assert bool(events.read(4096)) == reads
