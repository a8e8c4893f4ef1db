"""`backtrail pack`, and debugging what it makes where none of the program's files exist."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from full_recordings import assert_verified, needs_values
from remote import MARK, in_our_lldb, marked
from support import BACKTRAIL, IS_SANITIZED, TOP, backtrail, batch, info, need, replay, run

PROGRAM = """int scale(int);
int main(void)
{
\treturn scale(6) != 42;
}
"""
LIBRARY = """int scale(int value)
{
\treturn value * 7; /* In the library. */
}
"""
SESSION = ["break scale", "reverse-continue", "up"]
KINDS = [pytest.param("--full", marks=needs_values), "--all"]


@pytest.fixture(autouse=True)
def leaves_nothing(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("tmp")
    monkeypatch.setenv("TMPDIR", str(directory))
    yield
    assert not list(directory.iterdir())


def make_project(directory, *flags):
    """A program, and a library whose debug information is in a file of its own."""
    for name in "src", "build":
        (directory / name).mkdir(parents=True)
    (directory / "src" / "main.c").write_text(PROGRAM)
    (directory / "src" / "scale.c").write_text(LIBRARY)
    build = directory / "build"
    for command in (["gcc", "-g", "-shared", "-fPIC", "-o", "libscale.so.1.2",
                     "-Wl,-soname,libscale.so.1", "../src/scale.c"],
                    ["ln", "-s", "libscale.so.1.2", "libscale.so.1"],
                    ["objcopy", "--only-keep-debug", "libscale.so.1.2", "scale.debug"],
                    ["objcopy", "-g", "--add-gnu-debuglink=scale.debug", "libscale.so.1.2"],
                    ["gcc", "-g", *flags, "-o", "main", "../src/main.c", "libscale.so.1",
                     f"-Wl,-rpath,{build}"]):
        run(need(command[0]), *command[1:], cwd=build)
    return build / "main"


def record(tmp_path, kind="--all", *flags):
    trace = tmp_path / "run.trail"
    backtrail("record", kind, "-o", trace, "--", make_project(tmp_path / "project", *flags))
    return trace


def in_gdb(trace, *commands):
    need("gdb")
    result = run(BACKTRAIL, "gdb", "-nx", "-iex", "set debuginfod enabled off",
                 *batch(marked(commands)), "--", trace, stderr=subprocess.STDOUT)
    return result.stdout.split(MARK)[1:]


def listing(trace, function, **options):
    return replay(trace, f"list {function}", **options).stdout


@needs_values
def test_explain_and_diff_show_the_packed_source(tmp_path):
    source, program = tmp_path / "crash.c", tmp_path / "crash"
    source.write_text("int main(int argc, char **argv)\n{\n\tif (argc == 1)\n"
                      "\t\treturn *argv[1]; /* It is null. */\n}\n")
    run(need("gcc"), "-g", "-o", program, source)
    good, bad = tmp_path / "good.trail", tmp_path / "bad.trail"
    backtrail("record", "--all", "-o", good, "--", program, "", check=False)
    backtrail("record", "--full", "-o", bad, "--", program, check=False)
    backtrail("pack", bad)
    source.unlink()
    for command in ["explain", bad], ["diff", good, bad], ["diff", bad, good]:
        assert "It is null." in backtrail(*command, check=False).stdout


@pytest.mark.parametrize("kind", KINDS)
def test_the_debuggers_need_none_of_the_files(tmp_path, kind):
    trace = record(tmp_path, kind)
    before, facts = trace.read_bytes(), info(trace)
    packed = tmp_path / "packed.trail"
    backtrail("pack", "-o", packed, trace)
    assert trace.read_bytes() == before and packed.stat().st_mode & 0o777 == 0o600
    assert info(packed) == facts

    shutil.rmtree(tmp_path / "project")
    assert "In the library" not in listing(trace, "scale", check=False)
    # Packing it again must lose nothing.
    backtrail("pack", packed)
    assert "In the library" in listing(packed, "scale")
    # In a history, a GDB without XML support has no frame to go up to.
    _, stop, *caller = in_gdb(packed, *(SESSION if kind == "--full" else SESSION[:-1]))
    assert "In the library" in stop
    if kind == "--full":
        assert "scale (value=6)" in stop and "return scale(6) != 42;" in caller[0]
        assert_verified(packed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.long
def test_lldb_needs_none_either(tmp_path, kind):
    trace = record(tmp_path, kind)
    backtrail("pack", trace)
    shutil.rmtree(tmp_path / "project")
    assert "In the library" in in_our_lldb([trace], tmp_path, "b scale", "reverse-continue")[1]


def copy_with_libraries(root, *programs):
    """The libraries go where the recording does not look for them."""
    (root / "tools").mkdir()
    for program in programs:
        shutil.copy(program, root / "tools")
        for library in re.findall(r"(/\S+) \(0x", run("ldd", program).stdout):
            if not (root / "tools" / Path(library).name).exists():
                shutil.copy(library, root / "tools")


@needs_values
@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers write their reports outside")
def test_in_an_empty_root(tmp_path):
    gdb = Path(need("gdb")).resolve()
    if run(need("unshare"), "-rm", "mount", "--rbind", "/proc", tmp_path, check=False).returncode:
        pytest.skip("a mount namespace is not allowed here")
    root = tmp_path / "root"
    for name in "proc", "dev", "tmp", "lib64":
        (root / name).mkdir(parents=True)
    backtrail("pack", "-o", root / "run.trail", record(tmp_path, "--full"))
    copy_with_libraries(root, BACKTRAIL, gdb)
    (root / "lib64" / "ld-linux-x86-64.so.2").symlink_to("../tools/ld-linux-x86-64.so.2")

    # GDB's own Python modules are all that it may see of this machine.
    needed = run(gdb, "-nx", "-batch", "-ex", "python import os; print(gdb.PYTHONDIR); "
                 "print(os.path.dirname(os.__file__))").stdout.split()
    mounts = "".join(f"mkdir -p {root}{path} && mount --rbind {path} {root}{path} && "
                     for path in ["/proc", "/dev", *needed])
    enter = ["unshare", "-rm", "sh", "-c", mounts + 'exec "$@"', "sh", "env", "-i", "TMPDIR=/tmp",
             "LD_LIBRARY_PATH=/tools", f"GDB=/tools/{gdb.name}",
             f"PYTHONHOME={Path(needed[1]).parent.parent}", shutil.which("chroot"), root]
    result = run(*enter, "/tools/backtrail", "gdb", "-nx", "-data-directory",
                 Path(needed[0]).parent, *batch(marked([*SESSION, "info sharedlibrary"])), "--",
                 "/run.trail", stderr=subprocess.STDOUT)
    _, stop, caller, libraries = result.stdout.split(MARK)[1:]
    assert "scale (value=6)" in stop and "In the library" in stop
    assert "return scale(6) != 42;" in caller
    assert re.search(r"Yes.*libc\.so\.6", libraries), libraries
    assert not list((root / "tmp").iterdir())


@needs_values
@pytest.mark.long
def test_packed_files_win_over_newer_ones(tmp_path):
    trace = record(tmp_path, "--full", "-gsplit-dwarf")
    backtrail("pack", trace)
    shutil.rmtree(tmp_path / "project" / "build")
    (tmp_path / "project" / "build").mkdir()
    (tmp_path / "project" / "src" / "scale.c").write_text("changed\n" * 4)
    assert "In the library" in listing(trace, "scale")
    _, stop, _, signature = in_gdb(trace, *SESSION, "whatis main")
    assert "In the library" in stop and signature.startswith("type = int (void)")


def test_what_is_missing_or_has_changed_is_named(tmp_path):
    trace = record(tmp_path)
    project = tmp_path / "project"
    (project / "src" / "scale.c").unlink()
    (project / "src" / "main.c").write_text("int main(void) { return 1; }\n")
    assert re.search(r"main\.c is more recent than the recording",
                     backtrail("pack", "-o", tmp_path / "first.trail", trace).stderr)
    run("gcc", "-o", project / "build" / "main", project / "src" / "main.c")
    warnings = backtrail("pack", trace).stderr
    assert f"{project}/build/main is left out: the file's build ID has changed" in warnings
    assert f"{project}/build/../src/scale.c is missing" in warnings


def test_a_directory_of_recordings(tmp_path):
    program = make_project(tmp_path / "project")
    backtrail("record", "-f", "--all", "-o", tmp_path / "job", "--", "sh", "-c", f"{program}; :")
    backtrail("pack", "-o", tmp_path / "packed", tmp_path / "job")
    shutil.rmtree(tmp_path / "project")
    assert sorted(os.listdir(tmp_path / "packed")) == sorted(os.listdir(tmp_path / "job"))
    (trace,) = (tmp_path / "packed").glob("main.*.trail")
    assert "In the library" in listing(trace, "scale")


def test_a_name_cannot_lead_out_of_the_private_directory(tmp_path):
    """From the root, ".." leads nowhere, so such a name is easy to get into a recording."""
    source = tmp_path / "victim.c"
    source.write_text("int main(void) { return 0; } /* Packed. */\n")
    run("gcc", "-g", "-o", tmp_path / "main", "/.." * 40 + str(source))
    trace = tmp_path / "run.trail"
    backtrail("record", "--all", "-o", trace, "--", tmp_path / "main")
    backtrail("pack", trace)
    source.unlink()
    assert "Packed." in listing(trace, "main")
    assert not source.exists()


def test_gdb_runs_no_script_from_a_packed_debug_file(tmp_path):
    """GDB trusts what lies in a directory for debug files, once it has declined one script."""
    program = make_project(tmp_path / "project")
    build = program.parent
    (build / "script").write_bytes(b"\4greeting\nprint('The script ran.')\n\0")
    run("objcopy", "--only-keep-debug", "main", "main.debug", cwd=build)
    for name, debug in ("main", "main.debug"), ("libscale.so.1.2", "scale.debug"):
        run("objcopy", "--add-section", ".debug_gdb_scripts=script", debug, cwd=build)
        run("objcopy", "-g", "-R", ".gnu_debuglink", name, cwd=build)
        run("objcopy", f"--add-gnu-debuglink={debug}", name, cwd=build)
    trace = tmp_path / "run.trail"
    backtrail("record", "--all", "-o", trace, "--", program)
    backtrail("pack", trace)
    shutil.rmtree(tmp_path / "project")

    need("gdb")
    shown = run(BACKTRAIL, "gdb", "-nx", *batch(["list scale"]), "--", trace,
                stderr=subprocess.STDOUT).stdout
    assert "In the library" in shown and "The script ran." not in shown


def test_a_failure_leaves_the_input_alone(tmp_path):
    trace = record(tmp_path)
    before = trace.read_bytes()
    result = run("sh", "-c", f'ulimit -f {len(before) // 512 + 2}; exec "$@"', "sh", BACKTRAIL,
                 "pack", trace, check=False)
    assert result.returncode == 1 and "File too large" in result.stderr
    assert trace.read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["project", "run.trail"]


def test_a_recording_that_is_cut_short_stays_so(tmp_path):
    trace = record(tmp_path)
    trace.write_bytes(trace.read_bytes()[:-10])
    assert "give -o" in backtrail("pack", trace, check=False).stderr
    packed = tmp_path / "packed.trail"
    backtrail("pack", "-o", packed, trace)
    assert info(packed) == info(trace) and info(packed)["cut_short"]
    shutil.rmtree(tmp_path / "project")
    assert "In the library" in listing(packed, "scale")


def test_damage_to_a_packed_file_costs_only_that_file(tmp_path):
    trace = record(tmp_path)
    backtrail("pack", trace)
    shutil.rmtree(tmp_path / "project")
    content = bytearray(trace.read_bytes())
    content[content.rindex(b"In the library")] ^= 1
    trace.write_bytes(content)
    result = replay(trace, "list scale", check=False)
    assert re.search(r"cannot unpack \S+scale\.c: \S+ is damaged at offset \d+", result.stderr)
    assert "return scale(6)" in listing(trace, "main")


def test_each_version_of_the_format_can_be_packed(tmp_path):
    for fixture in (TOP / "testsuite" / "fixtures").glob("*.trail"):
        backtrail("pack", "-o", tmp_path / "packed.trail", fixture)
        assert info(tmp_path / "packed.trail")["threads"] == info(fixture)["threads"]
