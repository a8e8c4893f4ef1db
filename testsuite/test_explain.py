"""`backtrail explain`, on programs that mark the line which causes their failure."""

import json
import re
import shutil
from pathlib import Path

import pytest

from full_recordings import in_our_gdb, needs_values, with_altered_read
from support import PROGRAMS, backtrail, debug, need, replay, run
from test_real_programs import RUSTUP

pytestmark = needs_values

BUGS = PROGRAMS / "bugs"
QUICK = {("null_memset.c", 2), ("null_handler.c", 0), ("freed_list.c", 0), ("double_free.c", 2),
         ("heap_overrun.c", 2), ("return_address.c", 0), ("canary.c", 2),
         ("function_pointer.c", 2), ("assert_state.c", 2), ("deadlock.c", 0),
         ("panic_unwrap.rs", 0)}
# Unoptimised Rust tests a flag that a branch has set, and not the value itself.
ONLY_THE_SYMPTOM = [("panic_taken.rs", 0), ("raw_pointer.rs", 0)]
CORPUS = [pytest.param(path.name, level,
                       marks=() if (path.name, level) in QUICK else pytest.mark.long)
          for path in sorted(BUGS.iterdir()) for level in (0, 2)
          if (path.name, level) not in ONLY_THE_SYMPTOM]


@pytest.fixture
def build_bug(compile_once, monkeypatch):
    def build_program(name, level=0, *flags):
        path = BUGS / name
        if path.suffix == ".rs":
            for variable, value in RUSTUP.items():
                monkeypatch.setenv(variable, value)
            if run(need("rustc"), "--version", check=False).returncode:
                pytest.skip("rustc has no toolchain")
            return compile_once("rustc", path, ("-g", f"-Copt-level={level}", *flags))
        own_flags = re.findall(r"flags: (\S+)", path.read_text())
        return compile_once("g++" if path.suffix == ".cc" else "gcc", path,
                            ("-g", f"-O{level}", "-pthread", *own_flags, *flags))

    return build_program


@pytest.fixture
def record(tmp_path):
    """record(program, *options): the recording, and what `record` printed."""

    def record_program(program, *options, env=None):
        trail = tmp_path / "bug.trail"
        can_hang = program.name.startswith("deadlock")
        # On a busy machine, a second may not be enough to get as far as the deadlock.
        for seconds in (1, 4, 16):
            printed = backtrail("record", *options, *["--timeout", seconds] * can_hang, "-o", trail,
                                "--", program, check=False,
                                env={"RUST_BACKTRACE": "0", **(env or {})}).stderr
            stacks = re.findall(r'(?s)\nThread \d+ ".*?\n\n', printed + "\n")
            if all(re.search("mutex_lock|rwlock|join|lock_contended", stack) for stack in stacks):
                break
        return trail, printed

    return record_program


def marked(name, word):
    lines = (BUGS / name).read_text().splitlines()
    return {(name, number) for number, line in enumerate(lines, 1)
            if re.search(rf"(/\* {word} \*/|// {word})$", line)}


def explain(trail):
    return json.loads(backtrail("explain", "--json", trail).stdout)


def place(step):
    return Path(step["file"] or "").name, step["line"]


def assert_names_cause(name, trail):
    report = explain(trail)
    places = [place(step) for step in report["steps"]]
    assert places[-1] in marked(name, "cause"), json.dumps(report, indent=1)
    assert marked(name, "cause") <= set(places)
    for file, line in marked(name, "allocation"):
        assert any(f"{file}:{line}" in step["what"] for step in report["steps"])


@pytest.mark.parametrize("name, level", CORPUS)
def test_the_last_step_is_the_cause(build_bug, record, name, level):
    assert_names_cause(name, record(build_bug(name, level), "--full")[0])


@pytest.mark.parametrize("checkpoint_ms", ["1", "100000"])
@pytest.mark.parametrize("name", ["freed_later.c", "freed_large.c"])
def test_a_block_is_found_wherever_the_checkpoints_are(build_bug, record, name, checkpoint_ms):
    """Replays for the heap end early, and leave out intervals in which nothing was mapped there."""
    env = {"BACKTRAIL_CHECKPOINT_MS": checkpoint_ms}
    assert_names_cause(name, record(build_bug(name), "--full", env=env)[0])


@pytest.mark.long
@pytest.mark.parametrize("name, level", ONLY_THE_SYMPTOM)
def test_no_line_is_blamed_for_want_of_the_cause(build_bug, record, name, level):
    steps = explain(record(build_bug(name, level), "--full")[0])["steps"]
    assert [step["what"].split()[0] for step in steps] == ["Panic"]


WITH_LIBC = ["null_memset.c", "null_fopen.c", "null_realloc.c", "wild_strcpy.c", "freed_reused.c",
             "double_free.c", "heap_overrun.c", "heap_top.c", "canary.c", "assert_state.c",
             "deadlock.c", "uncaught.cc"]


@pytest.mark.long
@pytest.mark.parametrize("name", WITH_LIBC)
def test_static_program(build_bug, record, name):
    assert_names_cause(name, record(build_bug(name, 2, "-static"), "--full")[0])


@pytest.mark.long
@pytest.mark.parametrize("name", WITH_LIBC)
def test_libc_without_debug_information(build_bug, record, tmp_path, name):
    program = build_bug(name, 2)
    libc = re.search(r"libc\.so\.6 => (\S+)", run("ldd", program).stdout)[1]
    run(need("objcopy"), "--strip-all", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", libc,
        tmp_path / "libc.so.6")
    assert_names_cause(name, record(program, "--full", env={"LD_LIBRARY_PATH": str(tmp_path)})[0])


@pytest.mark.long
def test_a_stripped_static_program_has_its_message_quoted(build_bug, record):
    trail, _ = record(build_bug("double_free.c", 2, "-static", "-s"), "--full")
    summary = explain(trail)["summary"]
    assert "double free detected" in summary and "stops here" in summary


def test_the_story_and_its_numbers(build_bug, record):
    trail, printed = record(build_bug("null_memset.c"), "--full")
    text = backtrail("explain", trail).stdout
    assert re.search(
        r"(?ms)^SIGSEGV in thread 1, in total_of at null_memset.c:34: read of address 0x8\.$.*"
        r"loaded at null_memset.c:31, from 24 bytes into a 64-byte block allocated at "
        r"null_memset.c:42\.$.*^It was last written by thread 2 in memset, called from "
        r"clear_name at null_memset.c:24, [\d,]+ instructions earlier\.$", text)
    assert text in printed

    report = explain(trail)
    assert list(report) == ["summary", "steps"]
    for step in report["steps"]:
        assert list(step) == ["what", "thread", "instruction", "function", "file", "line"]
        stack = replay(trail, "record goto begin", "break clear_name", "continue",
                       f"thread {step['thread']}", f"record goto {step['instruction']}",
                       "backtrace").stdout
        assert f" {step['function']} () at {step['file']}:{step['line']}\n" in stack


def test_at_the_prompt_and_in_gdb(build_bug, record):
    program = build_bug("divide_reset.c")
    conclusion = "Division by zero: the divisor was set at divide_reset.c:18."
    live = debug(program, "start", "record full", "continue", "explain", "reverse-finish",
                 "explain", "backtrace").stdout
    assert live.count(conclusion) == 2
    assert re.search(r"#0 .*main \(\) at divide_reset.c:33\n$", live)

    trail, _ = record(program, "--full")
    assert conclusion in in_our_gdb(trail, "monitor explain")[0]


def explain_source(record, directory, text, *flags, options=()):
    source = directory / "source.c"
    source.write_text(text)
    run(need("gcc"), "-g", *flags, "-o", directory / "program", source)
    return explain(record(directory / "program", "--full", *options)[0])["summary"]


@pytest.mark.parametrize("element", ["char", "long"])
def test_an_index_from_a_fixed_address_is_no_null_pointer(record, tmp_path, element):
    text = f"{element} array[4]; int main(void) {{ volatile long i = 60000; array[i] = 1; }}"
    summary = explain_source(record, tmp_path, text, "-no-pie", "-fno-pie", "-Wl,-z,norelro")
    assert "Index out of bounds" in summary


@pytest.mark.parametrize("statements, title", [("call(); *pointer = 1;", "Null pointer"),
                                               ("call = 0; call();", "Bad function pointer")])
def test_a_retpoline_overwrites_no_stack(record, tmp_path, statements, title):
    text = ("void nothing(void) {} void (*call)(void) = nothing; int *pointer;"
            f"int main(void) {{ {statements} }}")
    assert title in explain_source(record, tmp_path, text, "-mindirect-branch=thunk",
                                   "-fcf-protection=none")


def test_xsave_is_not_blamed_for_what_lies_beyond_its_area(record, tmp_path):
    """As when a function is bound lazily, and the area lies just below the caller's frame."""
    if "xsave" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this processor has no xsave")
    text = """void save(void) { _Alignas(64) char area[576];
                              __asm__ volatile("xsave %0" : "=m"(area) : "a"(3), "d"(0)); }
              int main(void) { char name[8]; volatile int length = 8;
                               name[length] = 1;
                               save(); }"""
    summary = explain_source(record, tmp_path, text, "-fstack-protector-all")
    assert "the stack canary of main was overwritten at source.c:4." in summary


def test_a_job_is_explained_by_the_process_that_failed(build_bug, tmp_path):
    printed = backtrail("record", "-f", "--full", "-o", tmp_path / "job", "--", "sh", "-c",
                        f"{build_bug('divide_reset.c')}; exit 3", check=False).stderr
    assert "Division by zero: the divisor was set at divide_reset.c:18." in printed
    assert_names_cause("divide_reset.c", tmp_path / "job")


@pytest.mark.parametrize("name, level, said", [
    ("null_memset.c", 2, "at null_memset.c:34: read of address 0x8."),
    ("return_address.c", 0, "in greet at return_address.c:19: the return did not go back"),
    ("double_free.c", 2, "at double_free.c:24: the allocator found"),
    ("deadlock.c", 0, "Thread 2 waits in transfer at deadlock.c:17 for a mutex"),
    ("panic_unwrap.rs", 0, "Panic in panic_unwrap::price at panic_unwrap.rs:6."),
])
def test_without_values(build_bug, record, name, level, said):
    trail, printed = record(build_bug(name, level))
    steps = explain(trail)["steps"]
    assert any(said in step["what"] for step in steps), steps
    assert "--full" in steps[-1]["what"] and steps[-1]["line"] is None
    assert "backtrail explain" not in printed


@pytest.mark.parametrize("name", ["recursion.c", "uncaught.cc"])
def test_the_history_alone_shows_some_causes(build_bug, record, name):
    assert_names_cause(name, record(build_bug(name, 2))[0])


@pytest.mark.parametrize("program, said", [("true", "did not fail: it exited with status 0"),
                                           ("false", "did not crash: it exited with status 1")])
def test_a_run_that_did_not_crash(record, program, said):
    trail, printed = record(Path(shutil.which(program)), "--full")
    assert said in explain(trail)["summary"]
    assert printed == ""


def test_it_says_where_values_are_lost(build_bug, record, tmp_path):
    source = tmp_path / "lost.c"
    source.write_text("""#include <unistd.h>
        int main(void) { int ends[2]; char text[8] = ""; pipe(ends); write(ends[1], "hello", 5);
                         read(ends[0], text, 5); return **(char **)text; }""")
    run(need("gcc"), "-g", "-w", "-o", tmp_path / "lost", source)
    altered, reason = with_altered_read(record(tmp_path / "lost", "--full")[0], tmp_path)
    steps = explain(altered)["steps"]
    assert steps[0]["line"] == 3
    assert re.search(f"stops here: .*{reason}", steps[-1]["what"]) and steps[-1]["line"] is None
