"""Recordings whose files have moved, were stripped, or are only on a debuginfod server."""

import json
import platform
import re
import shutil
import socket
import subprocess
import urllib.request
from types import SimpleNamespace

import pytest

from full_recordings import needs_values
from remote import MARK, lldb_answers, lldb_options, marked, need_lldb
from support import (BACKTRAIL, TOOLS, backtrail, batch, built_with, debug, eventually, gdb, info,
                     need, replay, run)

PROGRAM = """#include <string.h>
#include <time.h>
int scale(int);
static inline __attribute__((always_inline)) int twice(int value)
{
\treturn 2 * scale(value);
}
static int compute(int value)
{
\treturn twice(value) + 1; /* In the program. */
}
int main(int argc, char **argv)
{
\tstruct timespec now;
\tclock_gettime(CLOCK_MONOTONIC, &now);
\treturn compute(3) != 43 || !strlen(argv[0]);
}
"""
LIBRARY = """int scale(int value)
{
\treturn value * 7; /* In the library. */
}
int rescale(int) __attribute__((alias("scale")));
"""
QUESTIONS = ["break scale", "reverse-continue", "backtrace", "record find compute",
             "record find main.c:10", "break main.c:16", "record summary /u"]


def make(directory, *flags):
    """Builds in DIRECTORY/home, and keeps whole copies and debug files in DIRECTORY/store."""
    home, store = directory / "home", directory / "store"
    home.mkdir()
    (home / "main.c").write_text(PROGRAM)
    (home / "scale.c").write_text(LIBRARY)
    run(need("gcc"), "-g", "-shared", "-fPIC", "-o", "libscale.so", "scale.c", cwd=home)
    run("gcc", "-g", *flags, "-o", "main", "main.c", "-L.", "-lscale", f"-Wl,-rpath,{home}",
        cwd=home)
    shutil.copytree(home, store)
    run(need("objcopy"), "--only-keep-debug", store / "main", directory / "main.debug")
    return SimpleNamespace(home=home, store=store, program=home / "main",
                           debug_file=directory / "main.debug")


def record(project, name, kind="--all"):
    trace = project.home.parent / name
    backtrail("record", kind, "-o", trace, "--", project.program)
    return trace


def record_twice(directory, *flags):
    project = make(directory, *flags)
    project.whole = record(project, "whole.trail")
    run(need("strip"), project.program)
    project.stripped = record(project, "stripped.trail")
    return project


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """The program is still in place, but stripped."""
    return record_twice(tmp_path_factory.mktemp("kept"))


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """Nothing is in place any more, but there is a copy under ROOT, without sources."""
    project = record_twice(tmp_path_factory.mktemp("moved"))
    project.root = project.home.parent / "root"
    shutil.copytree(project.store, f"{project.root}{project.home}",
                    ignore=shutil.ignore_patterns("*.c"))
    shutil.rmtree(project.home)
    return project


def ask(trace, *options, first=(), commands=QUESTIONS, **others):
    return backtrail("replay", *options, *batch([*first, *commands]), trace, **others)


def essence(text):
    """Without what differs between two runs, and what a file says of code that is not named."""
    rows = [row for row in text.splitlines() if "%" not in row or re.search("compute|main", row)]
    return [re.sub(r"0x[0-9a-f]+|^\d+\t#|[\d.]+%", "", row) for row in rows]


def own_stacks(trace, *options):
    rows = backtrail("export", "--format", "folded", *options, trace).stdout.splitlines()
    return {row[row.index(";main"):] for row in rows if ";main;compute" in row and "@" not in row}


@pytest.mark.parametrize("way", ["--elf", "debug file", "file", "sysroot"])
def test_a_stripped_program_gets_its_symbols_afterwards(kept, tmp_path, way):
    build_id = info(kept.whole)["modules"]
    build_id = next(module["build_id"] for module in build_id if module["path"].endswith("main"))
    directory = tmp_path / "usr/lib/debug/.build-id" / build_id[:2]
    directory.mkdir(parents=True)
    shutil.copy(kept.debug_file, directory / f"{build_id[2:]}.debug")
    options, first = {
        "--elf": (["--elf", kept.store / "main"], []),
        "debug file": (["--elf", kept.debug_file], []),
        "file": ([], [f"file {kept.store}/main"]),
        "sysroot": ([], [f"set sysroot {tmp_path}"]),
    }[way]
    expected = ask(kept.whole).stdout
    assert "twice" in expected and "compute ran 1 time" in expected
    assert essence(ask(kept.stripped, *options, first=first).stdout) == essence(expected)


def test_exports_and_saved_copies_have_the_symbols(kept, tmp_path):
    assert not own_stacks(kept.stripped)
    assert own_stacks(kept.stripped, "--elf", kept.debug_file) == own_stacks(kept.whole) != set()
    ask(kept.stripped, "--elf", kept.debug_file, commands=[f"record save {tmp_path}/named.trail"])
    assert essence(ask(tmp_path / "named.trail").stdout) == essence(ask(kept.whole).stdout)


def test_a_debug_file_is_enough(moved):
    assert essence(ask(moved.stripped, "--elf", moved.debug_file).stdout) == \
        essence(ask(moved.whole).stdout)


def test_code_without_unwind_tables_gets_its_functions(tmp_path):
    project = record_twice(tmp_path, "-fno-asynchronous-unwind-tables")
    assert essence(ask(project.stripped, "--elf", project.debug_file).stdout) == \
        essence(ask(project.whole).stdout)


def test_another_build_is_refused(kept, moved):
    other = moved.store / "main"
    for command in ["info"], ["export", "--format", "jsonl"], ["gdb"], ["diff", kept.whole]:
        result = backtrail(*command, "--elf", other, kept.stripped, check=False)
        assert result.returncode and f"{other} is another build" in result.stderr
    result = replay(kept.stripped, f"file {other}", "break compute", check=False)
    assert f"{other} is another build" in result.stderr and "not defined" in result.stderr
    assert "is not an ELF file" in replay(kept.stripped, f"file {kept.home}/main.c",
                                          check=False).stderr


def test_diff_takes_the_symbols(kept):
    result = backtrail("diff", "--json", "--from", "compute", "--elf", kept.debug_file,
                       kept.stripped, kept.whole, check=False)
    assert result.returncode < 2, result.stderr
    assert "differences" in json.loads(result.stdout)


def test_info_says_what_is_found(moved):
    def missing(*options):
        return sum(module["missing"] for module in info(moved.whole, *options)["modules"])

    assert missing() == 2
    assert missing("--elf", moved.store / "main") == 1
    assert missing("--symfs", moved.root) == 0
    assert f"(found at {moved.root}" in backtrail("info", "--symfs", moved.root, moved.whole).stdout


def frames_in_gdb(trace, *options):
    need("gdb")
    commands = ["break scale", "reverse-continue", "backtrace"]
    result = run(BACKTRAIL, "gdb", *options, "-nx", *batch(marked(commands)), "--", trace,
                 stderr=subprocess.STDOUT)
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+) .* at (\S+)$", result.stdout.split(MARK)[-1],
                      re.M)


STACK = [("scale", "scale.c:3"), ("twice", "main.c:6"), ("compute", "main.c:10"),
         ("main", "main.c:16")]


@pytest.mark.xml
@pytest.mark.long
def test_gdb_finds_moved_files(kept, moved):
    expected = frames_in_gdb(kept.whole, "--elf", kept.store / "main")
    assert expected[0] == STACK[0] and STACK[-1] in expected
    for options in (["--symfs", moved.root],
                    [f"--elf={moved.store}/main", "--elf", moved.store / "libscale.so"]):
        assert frames_in_gdb(moved.whole, *options) == expected


@needs_values
def test_gdb_gets_the_debug_file(kept):
    assert frames_in_gdb(record(kept, "full.trail", "--full"), "--elf", kept.debug_file) == STACK


@needs_values
@pytest.mark.long
def test_lldb_gets_the_debug_file(kept, tmp_path):
    trace = record(kept, "lldb.trail", "--full")
    need_lldb()
    commands = ["b compute", "process continue -R"]
    result = run(BACKTRAIL, "lldb", "--elf", kept.debug_file, *lldb_options(commands, tmp_path),
                 "--", trace)
    assert "main.c:10" in lldb_answers(result.stdout, commands)[-1]


@pytest.mark.parametrize("which", ["/u", pytest.param("", marks=pytest.mark.long)])
def test_every_name_is_found_without_its_file(moved, which):
    rows = replay(moved.whole, f"record summary {which} 0").stdout.splitlines()[1:]
    called = {row.split(None, 3)[3] for row in rows if int(row.split()[0]) and "??" not in row}
    assert {"compute", "main"} < called
    names = [*called, "scale", "rescale"]
    if platform.machine() == "x86_64":
        names.append("__vdso_clock_gettime")
    result = replay(moved.whole, *(f"{command} {name}" for name in names
                                   for command in ("record find", "break")))
    assert " ran 0 times" not in result.stdout and "rescale ran 1 time" in result.stdout


@pytest.mark.parametrize("name", ["f(main::{lambda(auto:1)#1})", "f[abi:cxx11]()", "'JS:f a.js:1'"])
def test_a_colon_in_a_name_is_not_that_of_a_file(moved, name):
    errors = replay(moved.whole, f"break {name}", check=False).stderr
    assert errors == 'Function "' + name.strip("'") + '" not defined.\n'


SOURCE_COMMANDS = [
    "show directories", "directory {store}/none", "directory /:{store} /usr", "directory /usr",
    "show directories", "directory", "show directories", "set substitute-path /a/ /b/",
    "set substitute-path '/c d' /e", "set substitute-path /a /f", "show substitute-path",
    "show substitute-path /a/b.c", "show substitute-path /ab", "set substitute-path /a",
    "set substitute-path a b c", "unset substitute-path /b", "unset substitute-path /a",
    "show substitute-path", "unset substitute-path", "show substitute-path", "set sysroot /x",
    "show sysroot",
]


def test_source_settings_answer_as_gdb_does(kept):
    commands = [command.format(store=kept.store) for command in SOURCE_COMMANDS]
    options = {"check": False, "stderr": subprocess.STDOUT}
    theirs = gdb(kept.store / "main", *commands, **options).stdout
    theirs = re.sub(r".*\[answered Y.*\n", "", theirs)
    assert debug(kept.store / "main", *commands, **options).stdout == theirs


def test_sources_are_found_where_the_user_says(moved):
    assert replay(moved.whole, "list compute", check=False).returncode
    for command in f"directory {moved.store}", f"set substitute-path {moved.home} {moved.store}":
        assert "In the program" in replay(moved.whole, command, "list compute").stdout


def test_file_loads_a_program_or_its_symbols(kept, moved):
    assert "compute () at main.c:10" in debug(moved.store / "main", f"file {kept.store}/main",
                                              "break compute", "run").stdout
    assert "compute () at main.c:10" in debug(kept.program, "starti", f"file {kept.debug_file}",
                                              "break compute", "continue").stdout
    result = debug(kept.program, "starti", "record btrace", "stepi", f"file {kept.debug_file}",
                   "continue", f"file {kept.debug_file}", "record find compute", check=False)
    assert result.stderr.count("cannot get other symbols") == 1
    assert "compute ran 1 time" in result.stdout


def is_served(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(url).status == 200
    except OSError:
        return False


def client_environment(url, cache):
    if not built_with("HAVE_DEBUGINFOD"):
        pytest.skip("backtrail was built without libdebuginfod")
    return {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(cache), "no_proxy": "*"}


@pytest.fixture
def server(compile_once, port, tmp_path):
    """A debuginfod that has the files of a project, which was recorded stripped."""
    project = make(tmp_path, f"-fdebug-prefix-map={tmp_path}/home={tmp_path}/store")
    run(need("strip"), project.program, project.home / "libscale.so")
    project.env = client_environment(f"http://127.0.0.1:{port}", tmp_path / "cache")
    build_id = re.search(r"Build ID: (\w+)", run(need("readelf"), "-n", project.program).stdout)[1]
    # The server lists a program's sources after the program itself.
    last = f"{project.env['DEBUGINFOD_URLS']}/buildid/{build_id}/source{project.store}/main.c"
    preload = compile_once("gcc", TOOLS / "loopback_only.c", ("-shared", "-fPIC"))
    with subprocess.Popen([need("debuginfod"), "-F", "-c1", "-d", ":memory:", "-p", str(port),
                           project.store], env={"LD_PRELOAD": str(preload)},
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: process.poll() is not None or is_served(last))
            assert process.poll() is None
            yield project
        finally:
            process.kill()


def test_symbols_and_sources_come_from_debuginfod(server, tmp_path):
    trace = tmp_path / "run.trail"
    backtrail("record", "--all", "-o", trace, "--", server.program, env=server.env)
    assert not (tmp_path / "cache").exists()
    assert "compute () at main.c:10" in debug(server.program, "break compute", "run", "list",
                                              env=server.env).stdout

    shutil.rmtree(tmp_path / "cache")
    shutil.rmtree(server.home)
    assert replay(trace, "break compute", check=False).returncode
    assert "compute ran 1 time" in replay(trace, "record find compute", env=server.env).stdout
    assert not any(module["missing"] for module in json.loads(
        backtrail("info", "--json", trace, env=server.env).stdout)["modules"]
        if module["path"].endswith("main"))

    # The server reads a source where it was compiled, so the client must be led away from there.
    result = replay(trace, f"set substitute-path {server.store} /nowhere", "list compute",
                    env=server.env)
    assert "In the program" in result.stdout
    assert list((tmp_path / "cache").glob("*/source*main.c"))


def test_a_server_that_is_down_is_asked_once(moved, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = client_environment(f"http://127.0.0.1:{closed.getsockname()[1]}", tmp_path)
        result = ask(moved.whole, env=env)
    assert result.stderr.count("debuginfod failed") == 1
    assert result.stdout == ask(moved.whole).stdout
