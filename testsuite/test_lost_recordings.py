"""Whatever goes wrong while recording, what there is gets saved and says what it lacks."""

import json
import os
import re
import resource
import shutil

import pytest

from full_recordings import verify
from support import IS_SANITIZED, SOURCES, backtrail, info, replay

needs_soft = pytest.mark.skipif(SOURCES[0].name != "soft", reason="too slow when single-stepped")


def limited(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


@needs_soft
@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer needs all the address space")
@pytest.mark.parametrize("options", [["--all"], []], ids=["all", "ring"])
@pytest.mark.parametrize("has_earlier", [True, False])
def test_running_out_of_memory_cuts_the_recording_short(build, tmp_path, options, has_earlier):
    trail = tmp_path / "out.trail"
    if has_earlier:
        trail.write_text("earlier")
    result = backtrail("record", *options, "-o", trail, "--", build("many_threads", "-pthread"),
                       "together", 100, check=False,
                       preexec_fn=limited(resource.RLIMIT_AS, 200 << 20))
    assert (result.returncode, result.stdout) == (1, "done\n"), result.stderr
    saved = re.search(r"backtrail: (\S+) holds only the start", result.stderr)[1]
    assert trail.read_text() == "earlier" if has_earlier else saved == str(trail)

    assert "was cut short: out of memory" in backtrail("info", saved).stderr
    described = info(saved)
    assert described["cut_short"] == "out of memory"
    assert 1 < len(described["threads"]) < 101
    assert all(thread["gaps"] for thread in described["threads"])
    assert described["threads"][0]["instructions"] > 1000
    newest = replay(saved, "record instruction-history -").stdout
    assert "recording stopped: out of memory" in newest


@needs_soft
@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer needs all the address space")
def test_a_window_that_is_cut_short_keeps_its_values(build, tmp_path):
    trail = tmp_path / "out.trail"
    backtrail("record", "--full", "--last", 100_000, "-o", trail, "--",
              build("many_threads", "-pthread"), "together", 100, check=False,
              preexec_fn=limited(resource.RLIMIT_AS, 200 << 20))
    assert info(trail)["cut_short"]
    assert verify(trail)["verified"] > 0


@pytest.mark.parametrize("name, cause", [
    ("nodir/", "No such file"), ("nodir/file", "No such file"), ("", "is empty"),
    ("x" * 300, "too long"), (".", "Is a directory"), ("/dev/null/file", "Not a directory"),
], ids=lambda value: value[:20])
def test_a_bad_name_is_refused_before_the_program_runs(tmp_path, name, cause):
    result = backtrail("record", "-o", name, "--", "echo", "ran", cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
    assert not os.listdir(tmp_path)


@needs_soft
@pytest.mark.parametrize("options", [["--all"], []], ids=["all", "ring"])
def test_a_recording_whose_directory_is_gone_is_saved_elsewhere(tmp_path, options):
    doomed = tmp_path / "doomed"
    doomed.mkdir()
    (doomed / "out.trail").touch()
    result = backtrail("record", *options, "-o", doomed / "out.trail", "--", "rm", "-r", doomed,
                       env={"TMPDIR": str(tmp_path)}, check=False)
    saved, = tmp_path.iterdir()
    assert result.returncode == 1
    assert f"saved {saved} instead" in result.stderr
    assert info(saved)["threads"][0]["exit_status"] == 0


def test_a_crash_is_not_lost_to_a_full_disk(build, tmp_path):
    result = backtrail("record", "-o", "/dev/full", "--", build("story", "-nostdlib", "-static"),
                       env={"TMPDIR": str(tmp_path)}, check=False)
    saved, = tmp_path.iterdir()
    assert "No space left" in result.stderr and f"backtrail replay {saved}" in result.stderr
    assert info(saved)["threads"][0]["signal"] == 11


@pytest.fixture
def library(build):
    return build("many_libraries", "-DLIBRARY", "-shared", "-fPIC")


@needs_soft
def test_more_libraries_than_descriptors(build, library, tmp_path):
    copies = [shutil.copy(library, tmp_path / f"{number}.so") for number in range(80)]
    trail = tmp_path / "out.trail"
    few = limited(resource.RLIMIT_NOFILE, 48)
    result = backtrail("record", "--all", "-o", trail, "--", build("many_libraries"), *copies,
                       preexec_fn=few)
    assert result.stderr == ""
    described = json.loads(backtrail("info", "--json", trail, preexec_fn=few).stdout)
    assert not any(module["missing"] for module in described["modules"])
    rows = backtrail("export", "--format", "jsonl", trail, preexec_fn=few).stdout.splitlines()
    assert [row["module"] for row in map(json.loads, rows)
            if row.get("function") == "plugin"] == [str(copy) for copy in copies]


@needs_soft
def test_a_job_with_more_programs_than_descriptors(build, tmp_path):
    program = build("relay", "-Wl,--build-id=0x0123456789abcdef").read_bytes()
    old_id = bytes.fromhex("0123456789abcdef")
    copies = [tmp_path / f"relay{number}" for number in range(30)]
    for number, copy in enumerate(copies):
        copy.write_bytes(program.replace(old_id, number.to_bytes(len(old_id), "big")))
        copy.chmod(0o700)
    result = backtrail("record", "-f", "--on-crash", "-o", tmp_path / "trails", "--", "sh", "-c",
                       'for program; do "$program" end; done', "sh", *copies,
                       preexec_fn=limited(resource.RLIMIT_NOFILE, 48))
    assert result.stderr == ""


@needs_soft
def test_info_says_what_has_become_of_each_file(build, library, tmp_path):
    kept, rebuilt, deleted, looped = copies = [
        shutil.copy(library, tmp_path / f"{number}.so") for number in range(4)]
    trail = tmp_path / "out.trail"
    backtrail("record", "-o", trail, "--", build("many_libraries"), *copies)
    shutil.copy(build("many_libraries"), rebuilt)
    deleted.unlink()
    looped.unlink()
    looped.symlink_to(looped)
    found = {module["path"]: module for module in info(trail)["modules"]}
    assert [found[str(copy)]["missing"] for copy in copies] == [False, True, True, True]
    assert found[str(kept)]["problem"] is None
    assert "build ID has changed" in found[str(rebuilt)]["problem"]
    assert found[str(deleted)]["problem"] == "not found"
    assert "symbolic links" in found[str(looped)]["problem"]
    assert "(the file's build ID has changed)" in backtrail("info", trail).stdout
