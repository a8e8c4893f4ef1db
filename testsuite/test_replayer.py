"""A replay has the states that single-stepping shows, and touches nothing outside itself."""

import os
import platform
import re
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from random_x86 import LAYOUTS, generate
from full_recordings import assert_verified, with_altered_read
from support import BACKTRAIL, BUILD, TIMEOUT, backtrail, need, replay, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it replays x86-64")

DRIVER = BUILD / "tests" / "differential" / "replay_driver"
FEW = range(len(LAYOUTS))
MANY = range(len(FEW), len(FEW) + int(os.environ.get("BACKTRAIL_REPLAYER_SEEDS", "50")))
TRACKERS = {"protection": {}, "hashing": {"BACKTRAIL_PAGE_TRACKER": "hash"}}
# Short programs have no busy branches, so their blocks would all have the plain shape.
ARBITRARY_BIAS = {"BACKTRAIL_BRANCH_BIAS": "arbitrary"}


def record(directory, *command):
    trail = directory / "full.trail"
    backtrail("record", "--full", "-o", trail, "--", *command, check=False, cwd=directory)
    return trail


def compare_with_steps(directory, seed, bias):
    source, flags = generate(seed)
    program = directory / "random"
    program.with_suffix(".s").write_text(source)
    run(need("gcc"), "-o", program, program.with_suffix(".s"), *flags)
    tracker = list(TRACKERS.values())[seed % len(TRACKERS)]
    result = run(DRIVER, "steps", seed, record(directory, program), program,
                 env={**tracker, **bias})
    instructions, free_runs, watched_writes = map(int, result.stdout.split())
    assert instructions > 100 and free_runs > 0
    return watched_writes


@pytest.mark.parametrize("bias", [{}, ARBITRARY_BIAS], ids=["sampled", "arbitrary"])
def test_a_few_programs_against_single_stepping(tmp_path, bias):
    assert sum(compare_with_steps(tmp_path, seed, bias) for seed in FEW) > 0


@pytest.mark.long
@pytest.mark.parametrize("seed", MANY)
def test_many_programs_against_single_stepping(tmp_path, seed):
    compare_with_steps(tmp_path, seed, ARBITRARY_BIAS if seed % 3 else {})


def test_watchpoints_on_masks_gathers_and_strings(build, tmp_path):
    program = build("full/odd_accesses", "-nostdlib", "-static", "-march=native")
    result = run(DRIVER, "steps", 1, record(tmp_path, program), program)
    assert int(result.stdout.split()[2]) >= 9


@pytest.mark.parametrize("name, arguments, tracker", [
    ("full/races", (), "protection"),
    ("full/loops", ("clock", 100_000), "protection"),
    ("guest/churn", (), "hashing"),
    ("guest/remapped_code", (), "protection"),
    ("full/remapping", (), "protection"),
    ("full/remapping", (), "hashing"),
    ("execs", ("/bin/true", "from a thread"), "protection"),
    ("guest/nested_handlers", (), "protection"),
])
def test_a_time_has_one_state_however_it_is_reached(build, tmp_path, name, arguments, tracker):
    trail = record(tmp_path, build(name, "-pthread", "-lm"), *arguments)
    run(DRIVER, "orders", 1, trail, env=TRACKERS[tracker])


@pytest.mark.parametrize("name", [
    "coroutines", "crash", "exception", "guest/far_operands", "guest/handler_context",
    "guest/odd_flags", "guest/uses_gs", "guest/vdso", "guest/vectors",
    "guest/wild_jumps",
])
def test_awkward_programs_verify(build, tmp_path, name):
    assert_verified(record(tmp_path, build(name, "-pthread", "-Wl,-z,now")))


@pytest.mark.parametrize("idle_turns", [1, 20_000_000])
def test_the_same_instructions_in_another_order_are_a_loss(build, tmp_path, idle_turns):
    """A long run is hashed while it is replayed, and a short one before."""
    program = build("full/swapped_turns", "-nostdlib", "-static", f"-DIDLE_TURNS={idle_turns}")
    trail = tmp_path / "full.trail"
    backtrail("record", "--full", "-o", trail, "--", program, input="hello")
    assert_verified(trail)
    assert with_altered_read(trail, tmp_path)[1].endswith(re.escape("did not follow the history"))


def test_our_memory_moves_out_of_the_way(build, tmp_path):
    trail = record(tmp_path, build("full/in_the_way"))
    assert_verified(trail)
    run(DRIVER, "orders", 1, trail)


def test_the_program_may_use_the_place_of_the_replay_process_s_vdso(build, tmp_path):
    fixed = (need("setarch"), "--addr-no-randomize", BACKTRAIL)
    if run(*fixed, "--version", check=False).returncode:
        pytest.skip("address randomisation cannot be turned off")
    trail = tmp_path / "full.trail"
    run(*fixed, "record", "--full", "-o", trail, "--", build("full/zeros_over_vdso", "-static"))
    run(*fixed, "verify", trail)


def test_a_search_goes_on_from_where_a_loss_begins(build, tmp_path):
    """The program ends by running code from shared memory."""
    trail = record(tmp_path, build("guest/rewritten_code", "-static"))
    result = replay(trail, "awatch __environ", "reverse-continue", "reverse-continue")
    assert (result.stdout + result.stderr).count("cannot be checked") == 1
    assert "value = " in result.stdout.lower()


def test_replayed_calls_do_nothing(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deleted, written = tmp_path / "deleted", tmp_path / "written"
    deleted.touch()
    written.touch()

    def block_signal():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    # For each line, it says whether it has had the signal since the last.
    script = ("import signal, sys\nfor _ in sys.stdin: "
              "print(bool(signal.sigtimedwait([signal.SIGUSR1], 0)), flush=True)")
    with socket.socket(socket.AF_UNIX) as server, subprocess.Popen(
            ["/usr/bin/python3", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, preexec_fn=block_signal) as victim:

        def effects():
            victim.stdin.write(b"\n")
            is_connected = bool(select.select([server], [], [], 0)[0])
            return (not deleted.exists(), written.read_text(), is_connected,
                    victim.stdout.readline())

        server.bind("socket")
        server.listen()
        trail = record(tmp_path, build("full/side_effects"), deleted, written, "socket", victim.pid)
        assert effects() == (True, "once", True, b"True\n")
        deleted.touch()
        server.accept()[0].close()

        result = backtrail("verify", trail)
        assert "written" not in result.stdout + result.stderr
        assert effects() == (False, "once", False, b"False\n")


def test_the_replay_process_is_empty_and_confined_and_dies_with_us(tmp_path):
    kept = tmp_path / "kept"
    kept.touch()
    with subprocess.Popen([DRIVER, "confined", kept], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as driver:
        pid, stopped_by = map(int, driver.stdout.readline().split())
        assert stopped_by == signal.SIGSYS and kept.exists()
        assert not os.listdir(f"/proc/{pid}/fd")
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        assert [line.split()[5] for line in maps if "[vsyscall]" not in line] == [
            "/memfd:backtrail-replay"]
        with open(os.pidfd_open(pid)) as process:
            driver.kill()
            assert select.select([process], [], [], TIMEOUT)[0]
