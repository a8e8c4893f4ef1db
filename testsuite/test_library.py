"""What `make install` leaves, used as a tool author would use it."""

import platform
import re
import shlex
import shutil

import pytest

import trail_reader
from full_recordings import record_full, verify
from support import BUILD, IS_SANITIZED, PROGRAMS, TOP, backtrail, need, replay, run
from transcript import frames

EXAMPLES = TOP / "doc" / "examples"
RECORDING = TOP / "testsuite" / "fixtures" / "version-1.trail"
VALUE_FUNCTIONS = ("bkt_trace_has_values", "bkt_cursor_register", "bkt_cursor_memory",
                   "bkt_cursor_find_write")
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="a client would need the sanitizers")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    if not (BUILD / "Makefile").exists():
        pytest.skip("backtrail is not in its build directory")
    directory = tmp_path_factory.mktemp("installed")
    run("make", "-C", BUILD, "install", f"DESTDIR={directory}", env={"MAKEFLAGS": ""})
    return directory


def installed(root, name):
    [path] = root.rglob(name)
    return path


def compile_client(root, source, output, compiler=("gcc", "-std=c99")):
    flags = run(need("pkg-config"), "--cflags", "--libs", "backtrail",
                env={"PKG_CONFIG_LIBDIR": str(installed(root, "pkgconfig")),
                     "PKG_CONFIG_SYSROOT_DIR": str(root)}).stdout
    library = installed(root, "libbacktrail.so")
    run(need(compiler[0]), *compiler[1:], *STRICT, source, *shlex.split(flags), "-o", output,
        f"-Wl,-rpath,{library.parent}")
    return output


def check_exports(root):
    declared = re.findall(r"\b(bkt_\w+)\(", installed(root, "backtrail.h").read_text())
    listing = run(need("nm"), "-D", "--defined-only", installed(root, "libbacktrail.so")).stdout
    exported = re.findall(r"(?m) [^A] (\S+)$", listing)
    assert sorted(exported) == sorted(
        f"{name}@@BACKTRAIL_0.{2 if name in VALUE_FUNCTIONS else 1}" for name in declared)


def check_call_tree(root, tmp_path):
    program = compile_client(root, EXAMPLES / "call_tree.c", tmp_path / "call_tree")
    assert run(program, RECORDING).stdout.splitlines() == [
        "Thread 1", "_start", *["  relay", "    leaf"] * 3, "  on_signal", "  fault"]
    refused = run(program, EXAMPLES / "call_tree.c", check=False)
    assert refused.returncode == 1 and "call_tree.c" in refused.stderr


def check_a_recording_with_values(tmp_path):
    for client in ("call_tree", "client"):
        with_values = run(tmp_path / client, RECORDING.with_name("version-2.trail"))
        assert with_values.stdout == run(tmp_path / client, RECORDING).stdout


def check_feed_ring(root, tmp_path):
    program = compile_client(root, EXAMPLES / "feed_ring.c", tmp_path / "feed_ring")
    # After the overflow, the oldest of 8 records shows a jump but not what led to it.
    assert run(program, cwd=tmp_path).stdout.splitlines() == [
        " 5 laps: 10 instructions, restarts: 0",
        " 6 laps: 22 instructions, restarts: 0",
        "20 laps: 15 instructions, restarts: 1",
        " 2 laps: 19 instructions, restarts: 1"]
    saved = backtrail("export", "--format", "addresses", tmp_path / "ring.trail").stdout
    assert saved.split() == ["1003"] + ["1000", "1003"] * 9


def check_stacks_from_cxx(root, tmp_path):
    source = TOP / "testsuite" / "programs" / "library_client.cc"
    program = compile_client(root, source, tmp_path / "client", compiler=("g++",))
    number, *stack = run(program, RECORDING).stdout.splitlines()
    shown = replay(RECORDING, f"record goto {number}", "echo @\\n", "backtrace").stdout
    shown = shown.partition("@\n")[2]
    places = re.findall(r"(?m) at (\S+)$", shown)
    assert len(stack) == 3
    assert stack == [f"{name} {place}" for name, place in zip(frames(shown), places)]

    cut = tmp_path / "cut.trail"
    cut.write_bytes(RECORDING.read_bytes()[:-1])
    assert "cut.trail" in run(program, cut).stderr


def check_list_writes(root, tmp_path, trace, address):
    example = compile_client(root, EXAMPLES / "list_writes.c", tmp_path / "list_writes")
    rows = re.findall(r"thread (\d), instruction (\d+): wrote (\w+) over (\w+) at (\w+) in (.*)",
                      run(example, trace, address, 8).stdout)
    assert [(thread, new) for thread, _, new, *_ in rows[:5]] == [
        ("1", "0x55"), ("2", "0x44"), ("1", "0x33"), ("1", "0x22"), ("1", "0x11")]
    assert [(old, name) for *_, old, _, name in rows[1:5]] == [
        (old, "store") for old in ("0x33", "0x22", "0x11", "0")]
    for thread, number, _, _, pc, _ in rows[:2]:
        shown = replay(trace, f"thread {thread}", f"record instruction-history {number},+1").stdout
        assert re.search(rf"(?m)^{number}\s+0x0*{pc[2:]} .*(syscall|mov)", shown)

    absent = run(example, trace, address, 8, env={"BACKTRAIL_PROGRAM": "./absent"}, check=False)
    assert "cannot start ./absent to replay the recording: No such file" in absent.stderr
    mute = run(example, trace, address, 8, env={"BACKTRAIL_PROGRAM": "true"}, check=False)
    assert mute.returncode == 1 and "true did not answer" in mute.stderr
    assert "has no values" in run(example, RECORDING, address, 8, check=False).stderr


def check_host(root, tmp_path, trace, address):
    host = compile_client(root, PROGRAMS / "library_host.c", tmp_path / "host")

    def lines(recording, number=2):
        result = run(host, shutil.copy(recording, tmp_path / "deleted.trail"), address, number)
        assert result.stderr == ""
        return result.stdout.splitlines()

    whole, unmapped, partial, *writes, unknown = lines(trace)
    assert whole == "some: whole"
    assert unmapped == "none: the memory at 0x8 was not mapped, or not readable"
    assert partial.startswith("some: the memory at 0x")
    assert [row.split()[2:] for row in writes[-5:-1]] == [
        [f"0x{n}{n}", f"0x{n}{n}", f"{n}.5"] for n in (1, 2, 3, 4)]
    assert writes[-1].split()[:3:2] == ["1", "0x55"]
    assert unknown == "there is no register nothing"
    assert all("the trace has no values" in line for line in lines(RECORDING))

    values = trail_reader.Values(trace)
    values.alter(next(event for event in values.events
                      if event.kind == "write" and event.data == b"\x55" + bytes(7)), "data")
    values.save(tmp_path / "altered.trail")
    # Checkpoints come by the clock, so the lost interval may begin anywhere.
    [lost] = [each for each in verify(tmp_path / "altered.trail")["lost"] if each["thread"] == 1]
    altered, reason = lines(tmp_path / "altered.trail", lost["last"]), lost["reason"]
    assert altered[:3] == [f"none: {reason}"] * 3
    assert altered[3].startswith("lost: ") and reason in altered[3]


def check_a_write_while_the_first_thread_sleeps(tmp_path, program):
    address = "0x" + re.search(r"(\w+) B last_written", run(need("nm"), program).stdout)[1]
    listed = run(tmp_path / "list_writes", record_full(program, tmp_path), address, 8).stdout
    assert re.match(r"thread 2, instruction \d+: wrote 0x55 over 0 at \w+ in work", listed)


def check_values(root, tmp_path, program):
    trace = record_full(program, tmp_path)
    address = "0x" + re.search(r"(\w+) B watched", run(need("nm"), program).stdout)[1]
    check_list_writes(root, tmp_path, trace, address)
    check_host(root, tmp_path, trace, address)


def test_the_installed_tree(root, tmp_path, build):
    """One test, so that parallel workers do not each install."""
    check_exports(root)
    check_call_tree(root, tmp_path)
    check_feed_ring(root, tmp_path)
    check_stacks_from_cxx(root, tmp_path)
    check_a_recording_with_values(tmp_path)
    if platform.machine() == "x86_64":
        check_values(root, tmp_path, build("few_writes", "-no-pie", "-pthread"))
        check_a_write_while_the_first_thread_sleeps(tmp_path,
                                                    build("full/sleeper", "-no-pie", "-pthread"))
    assert installed(root, "man1/backtrail.1").is_file()
    assert installed(root, "completions/backtrail").is_file()
