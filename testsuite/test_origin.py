"""`record origin`, `record writes` and `record last`, and their forms in GDB."""

import platform
import re

import pytest

from support import PROGRAMS, backtrail, batch, debug, gdb, replay

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="values need x86-64")

ORIGINS_FLAGS = ("-pthread", "-mno-red-zone", "-lm", "-Wl,-z,lazy")
QUIET_SIGNALS = "handle SIGUSR1 SIGUSR2 noprint"
ENDINGS = {
    "allocated": "returned by malloc",
    "aligned": "returned by posix_memalign",
    "cleared": "returned by calloc",
    "mapped": "never written since it was mapped by mmap",
    "product": "computed by imul from",
    "read": "from the system call read",
}


def line_of(source, comment):
    lines = (PROGRAMS / source).read_text().splitlines()
    [number] = [index for index, text in enumerate(lines, 1)
                if text.endswith((f"/* {comment} */", f"// {comment}"))]
    return f"{source}:{number}"


def record(program, directory, **options):
    trace = directory / "run.trail"
    return trace, backtrail("record", "--full", "-o", trace, "--", program, **options).stdout


def answers(output):
    return [part.strip().splitlines() for part in re.findall(r"(?s)<<(.*?)>>", output)]


def asked(*commands):
    return ["echo <<", *commands, "echo >>"]


def check_origins(program, directory, env=None):
    trace, printed = record(program, directory, env=env)
    names = printed.split()
    commands = ["record goto begin", QUIET_SIGNALS, "break *sink"]
    for _ in names:
        commands += ["continue", *asked("record origin $rdi")]
    chains = answers(replay(trace, *commands).stdout)

    assert len(chains) == len(names) > 30
    for name, chain in zip(names, chains):
        if name == "untouched":
            assert "<untouched> was never written" in chain[-1]
            continue
        assert f"{line_of('origins.c', name)}\t" in chain[-1], (name, chain)
        assert ENDINGS.get(name, "a constant") in chain[-1], (name, chain)
    assert "\tthread 2\tin_thread at " in "".join(chains[names.index("threaded")])
    assert "\tmemmove, called from copy at " in "".join(chains[0])
    # The shortest copies are two stores that overlap within the value.
    assert not any("(only " in row for chain in chains[:3] for row in chain)
    assert len(chains[names.index("held")]) <= 3


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_values_lead_to_the_lines_that_made_them(build, tmp_path, level):
    check_origins(build("origins", level, *ORIGINS_FLAGS), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("hidden", ["-AVX512F,-AVX512VL", "-AVX512F,-AVX512VL,-AVX2,-ERMS,"
                                    "-AVX_Fast_Unaligned_Load,-Fast_Unaligned_Copy"])
def test_each_of_glibcs_copies(build, tmp_path, hidden):
    check_origins(build("origins", "-O2", *ORIGINS_FLAGS), tmp_path,
                  env={"GLIBC_TUNABLES": f"glibc.cpu.hwcaps={hidden}"})


def test_variables_in_registers_and_lazy_binding(build, tmp_path):
    trace, _ = record(build("origins", "-O2", *ORIGINS_FLAGS), tmp_path)
    commands = ["record goto begin", QUIET_SIGNALS, "break main", "continue", "break __fmax",
                "continue", *asked("origin $xmm0"), "break snprintf", "continue", "continue", "up",
                *asked("origin held"), *asked("last held")]
    vector, held, last = answers(backtrail("gdb", *batch(commands), "--", trace).stdout)
    assert line_of("origins.c", "bound") in vector[-1]
    assert line_of("origins.c", "held") in held[-1]
    assert "long held = other" in last[-1]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_blocks_of_each_allocator(build, tmp_path, level):
    trace, printed = record(build("block_writes", level, "-pthread"), tmp_path, input="")
    blocks = [line.split() for line in printed.splitlines()]
    commands = ["record goto begin", "break *freed"]
    for _, address in blocks:
        commands += ["continue", *asked(f"record writes {address}+8")]
    pages = answers(replay(trace, *commands).stdout)

    assert len(pages) == 4
    for (name, _), size, page in zip(blocks, [400, 72, 128, 8192], pages):
        assert page[0].endswith(f" is 8 bytes into a block of {size} bytes.")
        assert line_of("block_writes.cc", name) + "," in page[1]
        assert line_of("block_writes.cc", f"{name} freed") + "," in page[2]
        assert "freed again" not in page[3]
        assert any("\tuse at " in row and row.endswith("-> 0x7") for row in page)


def test_writes_agree_with_gdbs_watchpoint(build, tmp_path):
    program = build("block_writes", "-pthread")
    (tmp_path / "input").write_text("A")
    watched = gdb(program, "break main", f"run < {tmp_path / 'input'}", "watch counter",
                  *["continue"] * 16).stdout
    expected = [int(value) for value in re.findall(r"New value = (\d+)", watched)]

    trace, _ = record(program, tmp_path, input="A")
    output = replay(trace, *asked("info record"), *asked("record writes counter"),
                    *asked("record writes -"), *asked("record writes +"),
                    *asked("record writes +"), *asked("info record")).stdout
    before, later, earlier, again, beyond, after = answers(output)
    values = [int(value, 16) for value in re.findall(r"-> (0x\w+)", "\n".join(earlier + later))]
    # A debug register does not see what read() writes.
    assert len(expected) == 15 and values[-16:] == [*expected, ord("A")]
    assert later[-1].endswith("by the system call read") and "\tthread 2\t" in later[-2]
    assert (again, beyond, after) == (later, ["There are no later writes."], before)


def test_last_changes_threads_in_gdb(build, tmp_path):
    trace, _ = record(build("block_writes", "-pthread"), tmp_path, input="")
    commands = ["last *(&counter + 0)", *asked("print counter", "print i"), "last",
                *asked("print counter", "print i")]
    output = backtrail("gdb", *batch(commands), "--", trace).stdout
    assert answers(output) == [["$1 = 81", "$2 = 3"], ["$3 = 79", "$4 = 2"]]


def test_a_live_process_and_the_start_of_its_recording(build):
    output = debug(build("origins", *ORIGINS_FLAGS), "break instructions", "run",
                   "record full", "break *sink", "continue", *asked("record origin $rdi"),
                   *asked("record origin from"), "continue", *asked("record origin $rdi")).stdout
    passed, early, taken = answers(output)
    assert line_of("origins.c", "passed") in passed[-1]
    assert early[-1].endswith("<from> already held it when the recording began.")
    assert line_of("origins.c", "taken") in taken[-1]


def test_refusals(build, tmp_path):
    program = build("block_writes", "-pthread")
    trace, _ = record(program, tmp_path, input="")
    for command, message in [("record origin", "Argument required"),
                             ("record origin counter,9", "at most 8"),
                             ("record origin $eax,8", "from 1 to 4"),
                             ("record origin 8", "no memory at 0x8"),
                             ("record writes counter,0", "The length must be")]:
        assert message in replay(trace, command, check=False).stderr
    backtrail("record", "-o", tmp_path / "plain.trail", "--", program, input="")
    assert "no values" in replay(tmp_path / "plain.trail", "record last $rax", check=False).stderr
