"""Types the examples of the tutorial and values.md at a terminal, and compares what comes back."""

import os
import re
import shutil

import pexpect
import pytest

from full_recordings import needs_values
from support import BUILD, TIMEOUT, TOP, need

PROMPT = r"\((?:backtrail|gdb)\) |[A-Z][^\r\n]*\(y or n\) "
# What depends on the compiler, the C library or the run.
VARYING = re.compile(r"0x[0-9a-f]+|(?<=\w\+)\d+(?=>)|\b(?:\d+,)?\d{3,}\b")


def transcript(page):
    """The indented lines of the page. A blank line counts only between two of them."""
    blocks = re.findall(r"(?m)(?:^    .*\n(?:\n(?=    ))?)+", (TOP / "doc" / page).read_text())
    return [line[4:] for block in blocks for line in block.splitlines()]


def exchanges(page):
    """(prompt, what is typed, the lines that follow)."""
    found = []
    for line in transcript(page):
        typed = re.match(rf"(\$ |{PROMPT})(.*)", line)
        if typed:
            found.append((typed[1], typed[2], []))
        else:
            found[-1][2].append(line)
    return found


def pattern(line):
    if line == "...":
        return r"(?:.*\n)*"
    return r"(?:0x[0-9a-f]+|\d+(?:,\d{3})*)".join(map(re.escape, VARYING.split(line))) + "\n"


@needs_values
@pytest.mark.parametrize("page, example", [("tutorial.md", "shop.c"), ("values.md", "jobs.c"),
                                           ("readable.md", "shelf.cc"), ("explain.md", "jobs.c")])
def test_the_transcript_is_true(tmp_path, page, example):
    need("cc")
    need("gdb")
    shutil.copy(TOP / "doc/examples" / example, tmp_path)
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "TERM": "dumb",
                   "LC_ALL": "C", "DEBUGINFOD_URLS": "",
                   # Otherwise a recording that is held up for half a second has two intervals.
                   "BACKTRAIL_CHECKPOINT_MS": "60000"}
    steps = exchanges(page)
    assert len(steps) > 2

    next_prompts = [prompt for prompt, _, _ in steps[1:]] + ["$ "]
    for (prompt, typed, lines), next_prompt in zip(steps, next_prompts):
        if prompt == "$ ":
            child = pexpect.spawn("sh", ["-c", f"exec {typed}"], cwd=tmp_path, env=environment,
                                  encoding="utf-8", timeout=TIMEOUT, dimensions=(200, 200))
        else:
            child.sendline(typed)
            child.expect_exact(typed + "\r\n")
        child.expect_exact(pexpect.EOF if next_prompt == "$ " else next_prompt)
        output = child.before.replace("\r", "")
        assert re.fullmatch("".join(map(pattern, lines)), output), f"{prompt}{typed}\n{output}"
