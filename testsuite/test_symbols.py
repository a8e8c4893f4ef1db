"""Names, lines and breakpoint places, against GDB and binutils."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, PROGRAMS, TOP, need, run

PROBE = BUILD / "tests" / "image_probe"
FREESTANDING = ("-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld")
DEBUG_FRAME_ONLY = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
C_FUNCTIONS = ["main", "twice", "clamp", "scaled", "checked", "also_checked", "complain", "absent"]
CXX_FUNCTIONS = [
    "main", "area", "shapes::area", "box::area", "shapes::area(int)", "area(int,int)", "larger",
    "larger<long>", "hidden", "local", "plain", "shapes::box::box", "shapes::box::~box",
    "shapes::box::operator<", "_ZN6shapes4areaEi", "rea", "other::area",
]
VARIANTS = {
    "plain": ("symbols", "gcc"),
    "optimised": ("symbols", "gcc", "-O2"),
    "dwarf4": ("symbols", "gcc", "-O2", "-gdwarf-4", "-no-pie"),
    "compressed": ("symbols", "gcc", "-gz", "-fcf-protection", "-Wl,-z,ibtplt", "-Wl,-z,now"),
    "lto": ("symbols", "gcc", "-O2", "-flto"),
    "no-debug": ("symbols", "gcc", "-g0"),
    "clang": ("symbols", "clang", "-fuse-ld=lld"),
    "clang-optimised": ("symbols", "clang", "-O2"),
    "c++": ("symbols_cxx", "g++"),
    "c++-no-debug": ("symbols_cxx", "g++", "-g0"),
    "aarch64": ("symbols", "aarch64-linux-gnu-gcc"),
    "i386": ("symbols", "gcc", "-m32", "-shared", "-fPIC", "-nostdlib"),
    "arm": ("symbols", "clang", "--target=armv7a-linux-gnueabihf", "-marm", *FREESTANDING),
    "thumb": ("symbols", "clang", "--target=armv7a-linux-gnueabihf", "-mthumb", *FREESTANDING),
}
# GDB puts a breakpoint for a line in a moved part at the function's entry, where it stops on
# every call; and without debug information it finds no template by its bare name.
MOVED_LINES = ["places 29 symbols.c", "places 30 symbols.c"]
BETTER_THAN_GDB = {"optimised": MOVED_LINES, "dwarf4": MOVED_LINES, "lto": MOVED_LINES,
                   "c++-no-debug": ["break larger", "break larger<long>"]}
NATIVE = [name for name in VARIANTS if name not in ("aarch64", "i386", "arm", "thumb")]


@pytest.fixture
def program(build):
    def build_variant(variant):
        name, compiler, *flags = VARIANTS[variant]
        return build(name, *flags, compiler=compiler)

    return build_variant


def ask(path, questions, *options):
    """Our answer to each question, as a list of fields."""
    output = run(PROBE, *options, path, input="".join(f"{text}\n" for text in questions)).stdout
    return dict(zip(questions, (line.rstrip("\t").split("\t") if line else []
                                for line in output.splitlines()), strict=True))


def ask_gdb(path, questions, tmp_path):
    (tmp_path / "questions").write_text("".join(f"{text}\n" for text in questions))
    output = run(need("gdb-multiarch"), "-nx", "-batch", "-iex", "set debuginfod enabled off",
                 "-ex", "set print asm-demangle on", "-x", TOP / "testsuite" / "gdb_probe.py",
                 path, env={"QUESTIONS": str(tmp_path / "questions")}).stdout
    answers = [line.split("\t")[1:] for line in output.splitlines() if line.startswith("answer")]
    return dict(zip(questions, answers, strict=True))


def sized_functions(path, *options):
    """(start, end, name) for each, from readelf, which knows every architecture."""
    listing = run(need("readelf"), "-W", *(options or ["--syms"]), path).stdout
    found = re.findall(r"^ *\d+: (\w+) +([1-9]\d*) FUNC +\w+ +\w+ +\d+ (\S+)", listing, re.M)
    thumb_bit = 1 if "ARM" in run("readelf", "-h", path).stdout else 0
    starts = [int(address, 16) & ~thumb_bit for address, _, _ in found]
    return sorted((start, start + int(size), name) for start, (_, size, name) in zip(starts, found))


def code_addresses(path):
    addresses = {address for start, end, _ in sized_functions(path)
                 for address in range(start, end)}
    assert len(addresses) > 100
    return [f"{address:x}" for address in sorted(addresses)]


def start_of(path, name):
    return next(f"{start:x}" for start, _, symbol in sized_functions(path) if symbol == name)


def as_sets(answers):
    return {question: set(answer) for question, answer in answers.items()}


def break_questions(variant):
    is_cxx = variant.startswith("c++")
    source = PROGRAMS / ("symbols_cxx.cc" if is_cxx else "symbols.c")
    lines = range(1, len(source.read_text().splitlines()) + 3)
    return [*(f"break {name}" for name in (CXX_FUNCTIONS if is_cxx else C_FUNCTIONS)),
            *(f"places {number} {source.name}" for number in lines),
            "places 3 symbols.h", "places 12 programs/symbols.c", "places 12 bols.c"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_names_and_lines_are_gdbs(program, variant, tmp_path):
    path = program(variant)
    questions = [f"{word} {address}" for address in code_addresses(path)
                 for word in ("symbol", "line")
                 if variant not in ("arm", "thumb") or int(address, 16) % 2 == 0]
    assert ask(path, questions) == ask_gdb(path, questions, tmp_path)


@pytest.mark.parametrize("variant", NATIVE)
def test_breakpoints_go_where_gdbs_do(program, variant, tmp_path):
    path, questions = program(variant), break_questions(variant)
    ours, gdbs = as_sets(ask(path, questions)), as_sets(ask_gdb(path, questions, tmp_path))
    for question in BETTER_THAN_GDB.get(variant, []):
        assert ours.pop(question) - gdbs.pop(question)
    assert ours == gdbs


def test_libc_names_are_gdbs(program, tmp_path):
    """Aliases, versions, hand-written assembly, and a separate debug file if it is installed."""
    libc = re.search(r"=> (\S*/libc\.so\S*)", run("ldd", program("plain")).stdout)[1]
    starts = sorted({start for start, _, _ in sized_functions(libc, "--dyn-syms")})
    questions = [f"{word} {start + 1:x}" for start in starts for word in ("symbol", "line")]
    ours, gdbs = ask(libc, questions), ask_gdb(libc, questions, tmp_path)
    # GDB lets a line run on into the padding after its function.
    assert [text for text in questions if ours[text][:3] != gdbs[text][:3]] == []


def test_aliases_in_a_static_program_are_gdbs(build, tmp_path):
    path = build("symbols", "-static", "-g0")
    # GDB drops the number from names such as NAME.part.0.
    questions = sorted({f"symbol {start:x}" for start, _, name in sized_functions(path)
                        if "." not in name})
    assert ask(path, questions) == ask_gdb(path, questions, tmp_path)


@pytest.mark.parametrize("variant", ["plain", "compressed", "clang", "aarch64", "i386"])
def test_plt_entries_are_objdumps(program, variant):
    path = program(variant)
    objdump = need("aarch64-linux-gnu-objdump" if variant == "aarch64" else "objdump")
    entries = re.findall(r"^0*(\w+) <(\w+@plt)>:", run(objdump, "-d", path).stdout, re.M)
    expected = {f"symbol {address}": [name, "0"] for address, name in entries}
    assert ["puts@plt", "0"] in expected.values()
    assert ask(path, list(expected)) == expected


def test_arm_plt_entry_is_what_the_code_calls(program, tmp_path):
    path = program("arm")
    listing = run(need("gdb-multiarch"), "-nx", "-batch", "-ex", "disassemble complain", path)
    question = "symbol " + re.search(r"\tbl\t0x(\w+)", listing.stdout)[1]
    assert ask(path, [question]) == {question: ["puts@plt", "0"]}


@pytest.mark.parametrize("variant", ["optimised", "clang-optimised", "lto"])
def test_inlined_calls_are_addr2lines(program, variant):
    path = program(variant)
    addresses = code_addresses(path)
    listing = run(need("addr2line"), "-afi", "-e", path, *addresses).stdout
    expected = {}
    for address, block in zip(addresses, re.split(r"^0x\w+\n", listing, flags=re.M)[1:]):
        names, places = block.splitlines()[::2], block.splitlines()[1::2]
        lines = [re.search(r":(\d+)", place)[1] for place in places[1:]]
        expected[f"inlined {address}"] = [f"{name}:{line}" for name, line in zip(names, lines)]
    assert any(len(calls) == 2 for calls in expected.values())
    assert ask(path, list(expected)) == expected


@pytest.mark.parametrize("variant", ["plain", "optimised", "aarch64", "i386"])
def test_stripped_functions_keep_their_bounds(program, variant, tmp_path):
    path, stripped = program(variant), tmp_path / "stripped"
    run(need("aarch64-linux-gnu-strip" if variant == "aarch64" else "strip"), "-o", stripped, path)
    start, end, _ = next(row for row in sized_functions(path) if row[2].startswith("scaled"))
    [answer] = ask(stripped, [f"function {start + 1:x}"]).values()
    assert answer == [f"{start:x}", f"{end:x}", "??", "??", "??"]


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
@pytest.mark.parametrize("table", ["-fasynchronous-unwind-tables", DEBUG_FRAME_ONLY])
def test_callers_follow_the_rules_that_readelf_shows(build, compiler, table):
    path = build("symbols", "-O2", *table.split(), compiler=compiler)
    registers = {"rbp": 6 << 16, "rsp": 7 << 16, "x29": 29 << 16, "sp": 31 << 16}
    listing = run(need("readelf"), "--debug-dump=frames-interp", path).stdout
    rows = re.findall(r"^0*([1-9a-f]\w*) (\w+)\+(\d+) .*c(-\d+) *$", listing, re.M)
    expected = {}
    for address, register, offset, slot in rows:
        cfa = registers[register] + int(offset)
        expected[f"caller {address}"] = [f"{cfa:x}", f"{cfa + int(slot):x}"]
    assert len(expected) > 4
    assert ask(path, list(expected)) == expected


@pytest.mark.parametrize("variant", ["plain", "optimised", "c++"])
def test_restored_image_answers_without_the_file(program, variant):
    path = program(variant)
    questions = [f"{word} {address}" for address in code_addresses(path)
                 for word in ("function", "line", "inlined")]
    # Of several names for one function, and lines for one address, a recording keeps one.
    questions += [question for question in break_questions(variant)
                  if "also" not in question and (variant != "optimised" or "break" in question)]
    assert as_sets(ask(path, questions, "--restored")) == as_sets(ask(path, questions))


def split_debug_file(path, directory, debug_file):
    stripped = directory / "program"
    debug_file.parent.mkdir(exist_ok=True)
    run(need("objcopy"), "--only-keep-debug", path, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", path, stripped)
    return stripped


@pytest.mark.parametrize("place", [".", ".debug"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_separate_debug_file_is_used_only_if_it_matches(build, tmp_path, place, build_id):
    path = build("symbols", "-O2", f"-Wl,--build-id={build_id}")
    debug_file = tmp_path / place / "program.debug"
    stripped = split_debug_file(path, tmp_path, debug_file)
    questions = [f"line {start_of(path, 'main')}", "break twice", "places 13 symbols.c"]
    assert ask(stripped, questions) == ask(path, questions)

    other = build("symbols", f"-Wl,--build-id={build_id}")
    run("objcopy", "--only-keep-debug", other, debug_file)
    assert not any(ask(stripped, questions).values())

    debug_file.unlink()
    os.mkfifo(debug_file)
    assert not any(ask(stripped, questions).values())


def test_information_that_dwz_has_shared_is_found(program, tmp_path):
    path = program("optimised")
    copies = [shutil.copy(path, tmp_path / name) for name in ("first", "second")]
    common = tmp_path / "common"
    run(need("dwz"), "-m", common, *copies)
    questions = [f"{word} {address}" for address in code_addresses(path)
                 for word in ("symbol", "line", "inlined")]
    assert ask(copies[0], questions) == ask(path, questions)

    common.unlink()
    os.mkfifo(common)
    result = run(PROBE, copies[0], input=f"symbol {start_of(path, 'main')}\n")
    assert result.stdout == "main\t0\n"
    assert "common is missing" in result.stderr


def test_split_dwarf_gives_lines_without_opening_its_objects(program, tmp_path):
    split = tmp_path / "split"
    run(need("gcc"), "-g", "-gsplit-dwarf", "-o", split, "symbols.c", cwd=PROGRAMS)
    [debug_object] = tmp_path.glob("*.dwo")
    debug_object.unlink()
    os.mkfifo(debug_object)
    questions = [f"symbol {start_of(split, 'main')}", "break twice", "places 13 symbols.c"]
    assert ask(split, questions) == ask(program("plain"), questions)


@pytest.mark.parametrize("section", [".debug_info", ".debug_line"])
def test_broken_debug_information_costs_only_the_lines(program, section, tmp_path):
    path, broken, noise = program("plain"), tmp_path / "broken", tmp_path / "noise"
    noise.write_bytes(random.Random(1).randbytes(500))
    run(need("objcopy"), f"--update-section={section}={noise}", path, broken)
    main = start_of(path, "main")
    result = run(PROBE, broken, input=f"symbol {main}\nline {main}\nplaces 12 symbols.c\n")
    assert result.stdout == "main\t0\n\n\n"
    assert result.stderr.count("cannot read debug information") == 1


def test_names_without_an_end_are_not_read(program, tmp_path):
    path, broken, strings = program("plain"), tmp_path / "broken", tmp_path / "strings"
    run(need("objcopy"), f"--dump-section=.debug_str={strings}", path, broken)
    strings.write_bytes(strings.read_bytes().replace(b"\0", b"x"))
    run("objcopy", f"--update-section=.debug_str={strings}", path, broken)
    result = run(PROBE, broken, input=f"symbol {start_of(path, 'main')}\n")
    assert result.stdout == "main\t0\n"
    assert ".debug_str is cut short" in result.stderr


def test_damaged_files_never_crash(program, tmp_path):
    path, damaged = program("optimised"), tmp_path / "damaged"
    content, generator = path.read_bytes(), random.Random(2)
    questions = [f"{word} {address}" for address in code_addresses(path)[::16]
                 for word in ("function", "line", "inlined")] + break_questions("plain")[:20]
    for attempt in range(200):
        copy = bytearray(content)
        for _ in range(60):
            copy[generator.randrange(len(copy))] ^= 1 << generator.randrange(8)
        damaged.write_bytes(copy[:generator.randrange(len(copy))] if attempt % 10 == 0 else copy)
        assert len(ask(damaged, questions)) == len(questions)


@pytest.mark.parametrize("change", ["truncate", "overwrite", "replace", "touch"])
def test_file_that_changes_gives_no_wrong_lines(program, change, tmp_path):
    path = Path(shutil.copy(program("plain"), tmp_path))
    question = f"line {start_of(path, 'main')}\n"
    before = run(PROBE, path, input=question).stdout
    with subprocess.Popen([PROBE, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as probe:
        print(file=probe.stdin, flush=True)
        assert probe.stdout.readline() == "\n"
        if change == "replace":
            path.unlink()
        if change == "touch":
            os.utime(path, (1, 1))
        else:
            path.write_bytes(b"" if change == "truncate" else program("c++").read_bytes())
        answer, notices = probe.communicate(question)
    assert probe.returncode == 0
    if change in ("replace", "touch"):
        assert (answer, notices) == (before, "")
    else:
        assert answer == "\n" and "has been overwritten" in notices
