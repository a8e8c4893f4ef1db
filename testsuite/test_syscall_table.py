"""The table of system calls under record --full, and what happens when a row is wrong."""

import json
import platform
import re
import shutil
import struct

import pytest

from support import BACKTRAIL, backtrail, batch, need, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs soft")

CHECKING = {"BACKTRAIL_CHECK_SYSCALLS": "1"}
NAME_SIZE = 65
UTSNAME_SIZE = 6 * NAME_SIZE


@pytest.fixture(scope="module")
def with_short_row(tmp_path_factory):
    """A copy of backtrail whose table says that uname() writes only its first name."""
    path = tmp_path_factory.mktemp("short-row") / "backtrail"
    shutil.copy(BACKTRAIL, path)
    # A struct syscall_rule for a quick call that fills its first argument, up to the size.
    rule = rb"(\x01\0\0\0\x01\0{4,16})" + struct.pack("<H", UTSNAME_SIZE)
    changed, count = re.subn(rule, lambda match: match[1] + struct.pack("<H", NAME_SIZE),
                             path.read_bytes())
    assert count == 2, "the tracer and the runtime each have the row"
    path.write_bytes(changed)
    return path


@pytest.mark.parametrize("command", [
    ["ls", "-l", __file__],
    ["bash", "-c", "read -t 0.01 line < <(echo a); times; ulimit -n; sleep 0.01 & wait"],
    ["sqlite3", "test.db", "create table t(x); select count(*) from t"],
], ids=lambda command: command[0])
def test_real_programs_write_only_what_the_table_says(command, tmp_path):
    trail = tmp_path / "full.trail"
    result = backtrail("record", "--full", "-o", trail, "--", need(command[0]), *command[1:],
                       env=CHECKING, cwd=tmp_path)
    assert "recording has stopped" not in result.stderr
    assert "slow calls" not in backtrail("info", trail).stdout


@pytest.mark.parametrize("arguments", [[], ["threaded"]], ids=["in place", "scratch"])
def test_calls_with_bad_buffers_end_as_they_do_natively(build, arguments, tmp_path):
    trail = tmp_path / "full.trail"
    command = [build("full/bad_buffers", "-pthread"), *arguments]
    assert backtrail("record", "--full", "-o", trail, *command).stdout == run(*command).stdout
    backtrail("verify", trail)


def test_the_check_names_a_call_whose_row_is_short(build, with_short_row, tmp_path):
    result = run(with_short_row, "record", "--full", "-o", tmp_path / "full.trail",
                 build("full/system_name"), env=CHECKING)
    assert "recording has stopped: uname() wrote the byte at 0x" in result.stderr


def machine_after_call(trail):
    commands = ["break after_call", "reverse-continue", "print names.machine[0]"]
    result = backtrail("gdb", "-nx", *batch(commands), "--", trail, check=False)
    assert "after_call ()" in result.stdout, result
    return re.findall(r"^\$1 = (.*)", result.stdout, re.MULTILINE)


@pytest.mark.parametrize("arguments", [[], ["keep"]], ids=["branched on", "only kept"])
def test_a_short_row_is_a_loss_and_no_wrong_value(build, with_short_row, arguments, tmp_path):
    good, bad = tmp_path / "good.trail", tmp_path / "bad.trail"
    backtrail("record", "--full", "-o", good, build("full/system_name"), *arguments)
    run(with_short_row, "record", "--full", "-o", bad, build("full/system_name"), *arguments)

    backtrail("verify", good)
    assert machine_after_call(good) == ["120 'x'"]
    result = backtrail("verify", "--json", bad, check=False)
    assert result.returncode != 0 and json.loads(result.stdout)["lost"]
    # GDB prints no value at all for memory that the server refuses.
    assert machine_after_call(bad) in ([], ["<unavailable>"])
