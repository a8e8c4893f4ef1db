"""BACKTRAIL_LOG=decode."""

import pytest

from support import HARDWARE, debug


@pytest.mark.parametrize("source", HARDWARE, ids=lambda source: source.name)
def test_the_log_shows_captures_and_new_code(build, source):
    commands = ["start", source.record, "break leaf", "continue", "record find leaf"]
    quiet = debug(build("calls"), *commands, source=source)
    logged = debug(build("calls"), *commands, source=source, env={"BACKTRAIL_LOG": "decode"})
    main = int(quiet.stdout.split("Temporary breakpoint 1 at ")[1].split(":")[0], 16)
    ranges = [int(part.split(":")[0], 16) for part in logged.stderr.split("new range at ")[1:]]
    assert ranges and ranges[0] % 4096 == main % 4096
    assert "capture of " in logged.stderr
    assert "capture of " not in quiet.stderr
