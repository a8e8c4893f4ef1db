"""`backtrail diff`: where two runs part."""

import json
import shutil

import pytest

import trail_reader
from support import PROGRAMS, SOURCES, backtrail, debug, need, run

SOURCE = (PROGRAMS / "two_paths.c").read_text().splitlines()


def line_of(tag):
    [number] = [n for n, text in enumerate(SOURCE, 1) if text.endswith(f"/* {tag} */")]
    return number


@pytest.fixture
def program(build):
    return build("two_paths", "-pthread")


@pytest.fixture
def record(tmp_path, program):
    def record_run(words, *options, program=program, env=None):
        trail = tmp_path / f"{len(list(tmp_path.iterdir()))}.trail"
        backtrail("record", *(options or ["--all"]), "-o", trail, "--", program, *words.split(),
                  check=False, env=env)
        return trail

    return record_run


def diff(*arguments):
    result = backtrail("diff", "--json", *arguments, check=False)
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["differences"]), result.stdout
    return report


def places(report):
    return [(each["function"], each["line"], each["kind"]) for each in report["differences"]]


def refusal(*arguments):
    result = backtrail("diff", *arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


def offsets(trail, number):
    """Of instruction NUMBER and the next, within their page, which loading does not change."""
    shown = backtrail("export", "--format", "addresses", "--range", f"{number},{number + 1}", trail)
    return [address[-3:] for address in shown.stdout.split()]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_it_finds_each_branch_and_meets_again(record, build, level):
    program = build("two_paths", "-pthread", level)
    good = record("ca lshort cb cc", program=program)
    bad = record("c- lmuch_longer_than_that cb c-", program=program)
    report = diff(good, bad)
    assert places(report) == [("classify", line_of("classify"), "branch")] * 2
    for each in report["differences"]:
        ours, theirs = offsets(good, each["a"]), offsets(bad, each["b"])
        assert ours[0] == theirs[0] and ours[1] != theirs[1]
    assert [each["function"] for each in report["only_b"]["functions"]] == ["rare"]
    assert line_of("rare") in [each["line"] for each in report["only_b"]["lines"]]
    assert report["only_a"] == {"functions": [], "lines": []} and report["complete"]


def test_the_text_has_the_source_and_both_stacks(record):
    result = backtrail("diff", record("ca ca"), record("c- c-"), check=False)
    assert result.returncode == 1
    assert result.stdout.startswith(
        f"The runs part in classify at two_paths.c:{line_of('classify')}.")
    assert SOURCE[line_of("classify") - 1] in result.stdout
    assert result.stdout.count("#1  main at two_paths.c:") == 2
    assert "They meet again in main" in result.stdout and "2 times in all" in result.stdout
    assert result.stdout.endswith("2 differences, at 1 place.\n")


def test_libraries_are_noise_unless_asked_for(record):
    good, bad = record("la"), record("l" + "b" * 40)
    assert backtrail("diff", good, bad).stdout == (
        "The runs do not differ in the program's own code.\n")
    assert diff("--libraries", "--from", "use_libraries", good, bad)["differences"]
    assert not diff("--libraries", good, good)["differences"]


@pytest.mark.long
def test_every_source_gives_the_same_path(record, build, source):
    words, program = "c- sbca jy", build("two_paths", "-pthread", "-static")
    other = record(words, "--all", "--source", source.name, env=source.env, program=program)
    report = diff(record(words, program=program), other)
    assert report["complete"] and not report["differences"]


@pytest.mark.parametrize("good, bad, function, tag, kind", [
    ("sab", "sdcab", "sort", "qsort", "library"),
    ("s", "sab", "sort", "qsort", "library"),
    ("p0", "p1", "call_pointer", "pointer", "branch"),
    ("jn", "jy", "maybe_jump", "jump", "branch"),
])
def test_it_meets_again_after_other_ways_to_part(record, good, bad, function, tag, kind):
    trails = [record(f"{good} ca"), record(f"{bad} c-")]
    expected = [(function, line_of(tag), kind), ("classify", line_of("classify"), "branch")]
    assert places(diff(*trails)) == places(diff(*reversed(trails))) == expected


@pytest.mark.long
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_inlined_templates_are_noise_and_exceptions_are_followed(record, build, level):
    program = build("inlined_noise", level)
    good, longer, bad = (record(word, program=program) for word in ("ab", "a" * 40, "!z"))
    assert not diff(good, longer)["differences"]
    assert [each["function"] for each in diff(good, bad)["differences"]] == ["check", "finish"]


def test_a_recording_that_stops_early_is_not_taken_for_the_end(record, program, tmp_path):
    early = tmp_path / "early.trail"
    debug(program, "break main", "run", "record btrace", "break sort", "continue",
          f"record save {early}", args=["ca", "sb", "c-"])
    whole = record("ca sb ca")
    assert "name one that both reach with --from" in refusal(whole, early)
    report = diff("--from", "classify", whole, early)
    assert not report["differences"] and not report["complete"]
    assert "before the thread did" in report["notes"][0]


def test_a_crash_is_a_difference(record):
    trails = [record("f0"), record("f1")]
    assert places(diff(*trails)) == places(diff(*reversed(trails))) == [
        ("load", line_of("load"), "end")]
    assert "is killed by SIGSEGV" in backtrail("diff", *trails, check=False).stdout
    assert not diff(trails[1], record("f1"))["differences"]


def test_threads_are_paired(record):
    [difference] = diff(record("ta tb"), record("ta t-"))["differences"]
    assert (difference["function"], difference["thread_a"], difference["thread_b"]) == (
        "classify", 3, 3)


@pytest.mark.skipif(SOURCES[0].name != "soft", reason="it needs long histories")
def test_long_runs_with_signals_and_lost_starts(record):
    good, bad = record("a300000 sb ca"), record("a300000 sb c-")
    report = diff(good, bad)
    assert places(report) == [("classify", line_of("classify"), "branch")]
    assert "handlers were not compared" in report["notes"][0]

    late = record("a300000 sb c-", "--last", "100000")
    assert "lacks the start of thread 1" in refusal(good, late)
    report = diff("--from", "sort", good, late)
    assert places(report) == [("classify", line_of("classify"), "branch")]
    assert not report["complete"]

    content = bytearray(bad.read_bytes())
    hit = [part for part in trail_reader.records(content) if part.kind == trail_reader.CHUNK][2]
    content[hit.body_offset + len(hit.body) // 2] ^= 0xff
    bad.write_bytes(content)
    result = backtrail("diff", good, bad)
    assert f"has a gap at instruction {trail_reader.chunk_head(hit).first}," in result.stdout
    assert "as far as they could be compared" in result.stdout


def test_from_and_limit(record):
    good, bad = record("ca sb ca ca"), record("c- sb c- c-")
    assert len(diff(good, bad)["differences"]) == 3
    assert len(diff("--from", f"two_paths.c:{line_of('qsort')}", good, bad)["differences"]) == 2
    report = diff("--limit", "1", good, bad)
    assert len(report["differences"]) == 1 and not report["complete"]
    assert "never reaches" in refusal("--from", "rare", good, bad)
    assert "nowhere" in refusal("--from", "nowhere", good, bad)
    assert "name two traces" in refusal(good)
    assert "cannot open" in refusal(good, "absent.trail")


def test_other_builds_are_refused(record, build, program, tmp_path):
    assert "not the same build" in refusal(
        record("ca"), record("ca", program=build("two_paths", "-pthread", "-O2")))

    plain = build("two_paths", "-pthread", "-Wl,--build-id=none")
    copy = shutil.copy(plain, tmp_path / "renamed")
    assert not diff(record("ca", program=plain), record("ca", program=copy))["differences"]
    (tmp_path / "edited.c").write_text("\n".join(SOURCE).replace("total += 7", "total += 8"))
    run(need("gcc"), "-g", "-pthread", "-Wl,--build-id=none", "edited.c", "-o", copy, cwd=tmp_path)
    assert "not the same build" in refusal(record("c-", program=plain), record("c-", program=copy))
