"""What `make install` leaves, used as a tool author would use it."""

import re
import shlex

import pytest

from support import BUILD, IS_SANITIZED, TOP, backtrail, need, replay, run
from transcript import frames

EXAMPLES = TOP / "doc" / "examples"
RECORDING = TOP / "testsuite" / "fixtures" / "version-1.trail"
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
    assert sorted(exported) == sorted(f"{name}@@BACKTRAIL_0.1" for name in declared)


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


def test_the_installed_tree(root, tmp_path):
    """One test, so that parallel workers do not each install."""
    check_exports(root)
    check_call_tree(root, tmp_path)
    check_feed_ring(root, tmp_path)
    check_stacks_from_cxx(root, tmp_path)
    check_a_recording_with_values(tmp_path)
    assert installed(root, "man1/backtrail.1").is_file()
    assert installed(root, "completions/backtrail").is_file()
