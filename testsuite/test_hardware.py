"""The sources that use trace hardware, on the simulation of it. See also tests/test_ring.c."""

import errno
import platform
import re

import pytest

from stress_driver import STEP, address_of, record
from support import HARDWARE, backtrail, built_with, debug, gdb, simulated
from transcript import instructions, sections

IS_X86 = platform.machine() == "x86_64"
needs_x86 = pytest.mark.skipif(not IS_X86, reason="this is not x86-64")
needs_pt = pytest.mark.skipif(not IS_X86 or not built_with("HAVE_LIBIPT"), reason="there is no PT")
needs_etm = pytest.mark.skipif(not built_with("HAVE_OPENCSD"), reason="there is no OpenCSD")

FLAGS = ("-pthread", "-Wl,-z,now")
NOP, RETURN = (b"\x90", b"\xc3") if IS_X86 else (b"\x1f\x20\x03\xd5", b"\xc0\x03\x5f\xd6")
ALL_INSNS = "record instruction-history 1,99999"
FALLBACK = "soft" if IS_X86 else "step"


@pytest.fixture(params=HARDWARE, ids=lambda source: source.name)
def hardware(request):
    return request.param


@needs_x86
@pytest.mark.parametrize("name", ["handler_context", "nested_handlers", "wild_jumps", "sandboxed"])
def test_agrees_with_step(build, hardware, name):
    program = build(f"guest/{name}", *FLAGS)
    recording, truth = record(hardware, program), record(STEP, program)
    assert (recording.status, recording.output) == (0, truth.output)
    assert recording.addresses == truth.addresses


def test_our_own_stops_leave_no_trace(build, hardware):
    program = build("ticks", "-static")
    truth = record(STEP, program, 100)
    recording = record(simulated(hardware.name, "etr burst=8 slice=53"), program, 100,
                       options=["-r", 1, "-n", 10**9])
    assert recording.actions > 50
    assert recording.addresses == truth.addresses


@pytest.fixture
def code_files(tmp_path):
    paths = [tmp_path / "short", tmp_path / "long"]
    for count, path in enumerate(paths, 1):
        path.write_bytes(NOP * count + RETURN)
    return paths


def test_code_that_is_unmapped_by_the_stop(build, hardware, code_files):
    """Only the real kernel's records tell of these mappings."""
    program = build("mapped_files", "-static")
    recording = record(hardware, program, *code_files)
    assert "70010000" in recording.addresses
    assert recording.addresses == record(STEP, program, *code_files).addresses


def test_code_that_changes_between_stops_is_a_gap(build, hardware, code_files):
    program = build("mapped_files", "-static")
    listing = sections(program, "start", hardware.record, "continue", ALL_INSNS,
                       args=["-same", *code_files], source=hardware)[-1]
    assert "0x70000000 was generated or changed" in listing
    assert 0x70000000 not in dict(instructions(listing)).values()


@needs_x86
def test_a_library_takes_the_place_of_another(build, hardware):
    """The program stops in the dynamic linker, unseen, at each change."""
    libraries = [build("guest/plugin", "-shared", "-fPIC", "-nostdlib", f"-DNAME=name{n}",
                       f"-DVALUE={n}") for n in (1, 2)]
    recording = record(hardware, build("guest/reloaded_library", *FLAGS), *libraries)
    assert recording.status == 0 and not recording.gaps


@pytest.mark.parametrize("arguments", [(), ("from a thread",)])
def test_follows_exec(build, hardware, arguments):
    program, second = build("execs", "-static"), build("execs", "-static", "-Wl,-e,after_exec")
    # Threads would have to take turns at an ETR.
    recording = record(simulated(hardware.name, "trbe"), program, second, *arguments)
    assert recording.status == 0 and not recording.gaps
    addresses = dict(recording.histories)[len(arguments) + 1]
    assert f"{address_of(program, 'before_exec'):x}" in addresses
    truth = dict(record(STEP, program, second, *arguments).histories)[len(arguments) + 1]
    assert f"{address_of(second, 'after_exec'):x}" in addresses
    assert addresses[-100:] == truth[-100:]


@pytest.mark.long
def test_threads_that_are_killed_at_any_moment(build, hardware):
    program = build("ends_while_busy", "-static", "-pthread")
    for _ in range(40):
        recording = record(simulated(hardware.name, "trbe"), program)
        assert recording.status == 0 and not recording.gaps


@needs_x86
def test_a_slow_reader_gets_gaps_and_goes_on(build):
    settings = ["set record btrace bts buffer-size 8192", "set record btrace on-overflow drain"]
    listing = sections(build("ticks"), "break work", "break done", "run", *settings,
                       "record btrace bts", "continue", ALL_INSNS, args=[400],
                       source=simulated("bts", "burst=3000"))[-1]
    before, _, after = listing.partition("the trace buffer was full")
    assert instructions(before)[0][0] == 1 and instructions(after)


def test_a_thread_with_no_room_for_a_ring_is_a_gap(build, hardware):
    source = simulated(hardware.name, "etr lock=18")
    recording = record(source, build("two_workers", "-static"))
    assert recording.status == 0 and "is not traced: the limit on locked" in recording.notices
    assert "ulimit -l" in dict(recording.histories)[2][0]


def chosen(program, machine, name=""):
    text = debug(program, "start", f"record btrace {name}", "info record",
                 source=simulated("", machine)).stdout
    return re.search(r"Recording format: (.*)\.", text)[1], text


@needs_pt
def test_hardware_is_chosen_by_name(build):
    """test_doctor.py has when it is the default."""
    program = build("calls", "-static")
    soft, _ = chosen(program, "")
    assert chosen(program, "pt bts", "pt")[0] == "Intel Processor Trace"
    assert chosen(program, "bts")[0] == soft
    assert chosen(program, "pt mute")[0] == soft


@needs_pt
def test_the_buffer_is_halved_to_fit(build):
    assert "Buffer size: 128kB." in chosen(build("calls", "-static"), "pt lock=60", "pt")[1]


@needs_etm
@pytest.mark.parametrize("machine, setting, words", [
    ("", "auto", "no cs_etm PMU"),
    ("etm", "auto", "no trace sink"),
    ("etm etr", "tmc_etr9", 'no sink called "tmc_etr9"'),
    ("etm etr mute", "tmc_etr0", "writes no trace"),
    ("etm trbe lock=10", "auto", "ulimit -l"),
    (f"etm etr errno={errno.EBUSY}", "auto", "is busy"),
    (f"etm etr errno={errno.EACCES}", "auto", "perf_event_paranoid|denies"),
])
def test_a_refusal_gives_the_cause_and_another_source(build, machine, setting, words):
    result = debug(build("calls", "-static"), "start", f"set record btrace etm sink {setting}",
                   "record btrace etm", f"record btrace {FALLBACK}", "stepi", "info record",
                   source=simulated("", machine), check=False)
    assert re.search(words, result.stderr), result.stderr
    assert f'The source "{FALLBACK}" works here.' in result.stderr
    assert "Recorded 1 instructions" in result.stdout


def test_the_sink_setting(build):
    *_, first, _, second = sections(
        build("calls"), "show record btrace etm sink", "set record btrace etm sink tmc_etr0",
        "show record btrace etm sink")
    assert "is auto." in first and "is tmc_etr0." in second


def test_doctor():
    best = HARDWARE[0].name
    machine = "" if IS_X86 else "etr"
    rows = backtrail("doctor", env=simulated(best, machine).env).stdout.splitlines()
    verdicts = dict(row.split()[:2] for row in rows if row and not row.startswith("kernel."))
    assert {name for name in verdicts if verdicts[name] == "usable"} == {best, FALLBACK, "step"}
    assert all(" PMU; " in row for row in rows if " unusable " in row)


@needs_x86
def test_doctor_finds_faulty_hardware():
    result = backtrail("doctor", env=simulated("bts", "faulty").env, check=False)
    assert result.returncode == 1
    assert re.search(r"(?m)^bts +WRONG +differs from step", result.stdout)


@needs_pt
def test_stock_gdb_reads_the_simulation_as_we_do(build):
    program = build("calls", "-static")
    commands = ["set record btrace cpu none", "break main", "break mid", "break done", "run",
                "record btrace pt", *["continue"] * 4, ALL_INSNS]
    theirs = gdb(program, *commands, env=simulated("pt", "in-gdb early slice=37").env).stdout
    stepped = debug(program, *(c.replace(" pt", " step") for c in commands)).stdout
    assert instructions(theirs) == instructions(stepped) and len(instructions(theirs)) > 100


@needs_pt
def test_the_same_bytes_give_the_same_history(build, tmp_path):
    program, raw, trail = build("ticks", "-static"), tmp_path / "raw.pt", tmp_path / "live.trail"
    debug(program, "tbreak work", "run", "set record btrace on-overflow drain",
          "set record btrace pt buffer-size 8192", "record btrace pt", "continue",
          f"record save {trail}", args=[2000], source=simulated("pt", f"tap={raw}"))
    assert raw.stat().st_size > 8192

    def listed(*arguments, **options):
        return backtrail("export", "--format", "addresses", *arguments, text=False,
                         **options).stdout

    assert listed("--elf", program, raw) == listed(trail)
    assert listed("--elf", program, "-", input=raw.read_bytes()) == listed(trail)
