"""A flight recorder with values: attaching, windows, snapshots and SIGKILL.

programs/server.c says how many steps it has made, and the cells of its table always add up to that.
"""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import trail_reader
from full_recordings import assert_verified, in_our_gdb, needs_values, verify
from support import BACKTRAIL, TIMEOUT, backtrail, debug, eventually, info, need, run

pytestmark = needs_values

WINDOW = 2_000_000
STEPS = 12_000  # Of about 6,000 instructions each.
OFTEN = {"BACKTRAIL_CHECKPOINT_MS": "5"}


@pytest.fixture
def server(build):
    return build("server", "-pthread", "-O1")


class Server:
    def __init__(self, process):
        self.process = process

    def steps(self):
        self.process.stdin.write("\n")
        return int(self.process.stdout.readline().split()[0])

    def work(self, count):
        """Returns how many steps it has made by then."""
        goal = self.steps() + count
        eventually(lambda: self.steps() >= goal)
        return goal

    def assert_unharmed(self):
        assert "backtrail" not in Path(f"/proc/{self.process.pid}/maps").read_text()
        self.work(2000)
        self.process.stdin.close()
        assert self.process.wait(TIMEOUT) == 0


@contextmanager
def started(*command, **options):
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True, bufsize=1, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def await_notice(recorder, text):
    assert any(text in line for line in recorder.stderr), f"it never said {text}"


@contextmanager
def attached(pid, trail, *options, notice="until Ctrl-C", env=None):
    with started(BACKTRAIL, "record", "--full", *options, "-o", trail, "-p", pid,
                 stderr=subprocess.PIPE, env={**os.environ, **(env or {})}) as recorder:
        await_notice(recorder, notice)
        yield recorder
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(TIMEOUT) == 0


def child_of(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def steps_at_ends(trail):
    """As GDB finds them. At the first whole step, it checks the table too."""
    last, start, first, _, _, steps, cells = in_our_gdb(
        trail, "output steps", "reverse-continue", "output steps", "tbreak stepped", "continue",
        "output steps", "output sum_of_cells()")
    assert "No more reverse-execution history" in start
    assert cells == steps and int(steps) - int(first) in (0, 1)
    return int(first), int(last)


def assert_whole_window(trail):
    """Its histories are just what has values."""
    count = assert_verified(trail)
    assert 0 <= sum(thread["instructions"] for thread in info(trail)["threads"]) - count <= 1
    return count


@pytest.mark.parametrize("ending, option, status", [
    ("crash", "--on-crash", 128 + signal.SIGSEGV), ("fail", "--on-failure", 1),
    ("kill", "--on-crash", 128 + signal.SIGKILL)])
def test_a_window_ends_with_the_program(server, tmp_path, ending, option, status):
    trail = tmp_path / "window.trail"
    result = backtrail("record", "--full", "--last", WINDOW, option, "-o", trail, "--", server,
                       1, 3, 1000, STEPS, ending, env=OFTEN, check=False)
    assert (result.returncode, result.stdout) == (status, f"{STEPS} steps\n")
    assert assert_whole_window(trail) >= WINDOW
    first, last = steps_at_ends(trail)
    assert 0 < first < last == STEPS
    # Some helper threads ended before the window.
    assert len(info(trail)["threads"]) < 4 + STEPS // 1000


def test_a_window_holds_nothing_that_it_has_left_behind(build, tmp_path):
    trail = tmp_path / "files.trail"
    backtrail("record", "--full", "--last", 100_000, "-o", trail, "--", build("map_files"),
              tmp_path, env={"BACKTRAIL_CHECKPOINT_MS": "1"})
    assert_whole_window(trail)
    values = trail_reader.Values(trail)
    start = values.checkpoints[0]
    assert start.is_base and values.events[0].offset > 0
    files = values.files.values()
    assert set(values.pages) == {page for holder in [*values.checkpoints, *files]
                                 for page in holder.pages.values()}
    stored = {Path(os.fsdecode(file.path)).name: bool(file.pages) for file in files}
    assert not stored["0.data"] and stored["99.data"]


def test_a_window_of_a_good_run_is_not_saved(server, tmp_path):
    backtrail("record", "--full", "--last", 1000, "--on-failure", "--", server, 1, 1, 0, 100,
              "exit", cwd=tmp_path)
    assert not list(tmp_path.glob("*.trail*"))


@pytest.mark.parametrize("options", [[], ["--last", WINDOW]], ids=["all", "window"])
def test_memory_is_copied_while_an_attached_process_runs(server, tmp_path, options):
    trail = tmp_path / "attached.trail"
    with started(server, 24, 3, 1000) as process:
        busy = Server(process)
        before = busy.work(100)
        with attached(process.pid, trail, *options, notice="begin now") as recorder:
            at_snapshot = busy.work(1000)
            recorder.send_signal(signal.SIGUSR1)
            await_notice(recorder, "saved")
            at_end = busy.work(1000)
        after = busy.steps()
        busy.assert_unharmed()

    for saved, least in [(tmp_path / "attached.1.trail", at_snapshot), (trail, at_end)]:
        assert_whole_window(saved)
        first, last = steps_at_ends(saved)
        assert before <= first < last and least <= last <= after


@pytest.mark.long
def test_copies_that_come_too_fast_are_refused(server, tmp_path):
    """Otherwise the window would never move again, and each copy would take longer."""
    with started(server, 64, 1, 1000) as process:
        Server(process).work(100)
        with attached(process.pid, tmp_path / "hurried.trail", "--last", WINDOW,
                      notice="begin now") as recorder:
            # Or else every copy could be made before the first instruction with values.
            Server(process).work(100)
            os.set_blocking(recorder.stderr.fileno(), False)

            def is_refused():
                recorder.send_signal(signal.SIGUSR1)
                return b"still being saved" in (recorder.stderr.buffer.read() or b"")

            eventually(is_refused)
    numbers = sorted(int(copy.suffixes[0][1:]) for copy in tmp_path.glob("hurried.*.trail"))
    assert len(numbers) >= 3 and numbers == list(range(1, len(numbers) + 1))
    assert_verified(tmp_path / f"hurried.{numbers[-1]}.trail")


def test_a_thread_that_was_on_its_way_can_register_rseq(build, tmp_path):
    trail = tmp_path / "rseq.trail"
    with started(build("late_rseq", "-pthread")) as process:
        process.stdout.readline()
        with attached(process.pid, trail) as recorder:
            process.stdin.close()
            assert process.wait(TIMEOUT) == 0
            recorder.wait(TIMEOUT)
    assert_verified(trail)


def test_a_window_of_each_process_of_a_tree(server, tmp_path):
    with started("sh", "-c", f"{server} 1 2 1000; exit $?") as shell:
        busy = Server(shell)
        busy.work(100)
        pid = child_of(shell.pid)
        with attached(shell.pid, tmp_path / "tree", "-f", "--last", WINDOW, env=OFTEN):
            busy.work(2000)
        busy.assert_unharmed()
    assert assert_whole_window(tmp_path / "tree" / f"{server.name}.{pid}.trail") >= WINDOW


def test_a_window_times_out(server, tmp_path):
    trail = tmp_path / "late.trail"
    result = backtrail("record", "--full", "--last", WINDOW, "--timeout", 1, "-o", trail, "--",
                       "sh", "-c", f"exec {server} 1 2 1000 {2**62} exit", check=False)
    assert result.returncode == 124
    assert_whole_window(trail)


def kill_at_work(server, trail, threads, *options):
    with started(BACKTRAIL, "record", "--full", *options, "-o", trail, "--", server, 1, threads,
                 100, stderr=subprocess.DEVNULL) as recorder:
        steps = Server(recorder).work(2000)
        os.kill(child_of(recorder.pid), signal.SIGKILL)
        assert recorder.wait(TIMEOUT) == 128 + signal.SIGKILL
    assert_verified(trail)
    return steps


def test_values_outlast_sigkill(server, tmp_path):
    trail = tmp_path / "killed.trail"
    steps = kill_at_work(server, trail, 1)
    assert verify(trail)["tail"] > 0
    assert int(in_our_gdb(trail, "output steps")[0]) >= steps


@pytest.mark.long
@pytest.mark.parametrize("attempt", range(40))
def test_values_outlast_sigkill_at_any_instruction(server, tmp_path, attempt):
    kill_at_work(server, tmp_path / "killed.trail", 1 + attempt % 3 // 2, "--last", WINDOW)


def test_the_limit_counts_all_threads_together(server):
    output = debug(server, "set record full insn-number-max 100000",
                   "set record full stop-at-limit on", "tbreak serve", "run", "record full",
                   "continue", *(f"thread {id}" if step else "info record"
                                 for id in (1, 2, 3, 4) for step in (1, 0)),
                   args=[1, 3, 10, 900, "exit"], check=False).stdout
    # The limit may come before the last threads exist, and then an earlier one is shown again.
    counts = set(re.findall(r"Recorded (\d+) instructions .* for thread (\d+)", output))
    assert len(counts) > 1 and sum(int(count) for count, _ in counts) == 100000


def test_a_window_moves_on_after_a_look_back(server, monkeypatch):
    monkeypatch.setenv("BACKTRAIL_CHECKPOINT_MS", "5")
    look_back = ["continue", "reverse-continue", "x/gd &steps", "record goto end", "x/gd &steps"]
    output = debug(server, f"set record full insn-number-max {WINDOW}", "start", "record full",
                   "break help", "ignore 2 7", *look_back[:1], "disable", *look_back[1:], "enable",
                   "ignore 2 7", *look_back[:1], "disable", *look_back[1:],
                   args=[1, 1, 1000, 2**62, "exit"]).stdout
    start, end, later_start, later_end = map(int, re.findall(r"<steps>:\s+(\d+)", output))
    assert 0 < start < end < later_start < later_end
    assert end >= 8000 and later_end >= 16000


def test_gdb_sets_the_limit_of_a_live_process(server, monkeypatch):
    monkeypatch.setenv("BACKTRAIL_CHECKPOINT_MS", "5")
    *_, start, first, _, last = in_our_gdb(
        server, "tbreak main", f"run 1 2 1000 {STEPS} crash",
        "record full", f"monitor set record full insn-number-max {WINDOW}", "continue",
        "reverse-continue", "output steps", "record goto end", "output steps")
    assert "No more reverse-execution history" in start
    assert 0 < int(first) < int(last) == STEPS


@pytest.mark.long
@pytest.mark.parametrize("tracker", ["protection", "hash"])
@pytest.mark.parametrize("prefix", [[], ["taskset", "-c", "0"]], ids=["all cores", "one core"])
def test_a_large_process_with_many_threads(server, tmp_path, tracker, prefix):
    trail = tmp_path / "large.trail"
    with started(*prefix, server, 256, 100, 1000) as process:
        busy = Server(process)
        busy.work(100)
        notice = "until Ctrl-C" if tracker == "hash" else "begin now"
        with attached(process.pid, trail, "--last", 10 * WINDOW, notice=notice,
                      env={"BACKTRAIL_PAGE_TRACKER": tracker}) as recorder:
            if prefix:
                run(need("taskset"), "-a", "-p", "-c", "0", child_of(recorder.pid))
            steps = busy.work(30_000)
        busy.assert_unharmed()
    assert assert_whole_window(trail) >= 10 * WINDOW
    assert steps_at_ends(trail)[1] >= steps
