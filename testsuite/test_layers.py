"""build-aux/check-layers.py, on small trees that each break one rule."""

import sys

import pytest

from support import TOP, run


def check(directory, tree, *files):
    for name, headers in tree.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f'#include "{header}"\n' for header in headers))
    return run(sys.executable, TOP / "build-aux" / "check-layers.py", *files, cwd=directory,
               check=False)


def test_includes_that_point_down_pass(tmp_path):
    result = check(tmp_path, {
        "replay/api/a.c": ["replay/api/a.h", "replay/api/b.h", "replay/decode/pt/c.h"],
        "src/cli/main.c": ["src/target/d.h"],
        "src/target/d.h": ["src/source/settings.h"],
        "src/target/d.c": ["src/target/live/e.h"],
    })
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize("tree, complaint", [
    ({"replay/base/a.c": ["replay/image/b.h"]}, "replay/image is not below replay/base"),
    ({"replay/decode/pt/a.c": ["replay/decode/coresight/b.h"]}, "is not below"),
    ({"replay/api/a.c": ["sys/ptrace.h"]}, "replay/ may not include this"),
    ({"src/new/a.c": ["replay/base/b.h"]}, "no row in LAYERS"),
    ({"src/cli/main.c": ["src/translate/b.h"]}, "only through the target"),
    ({"src/remote/a.c": ["src/target/b.h"], "src/target/b.h": ["src/target/live/c.h"]},
     "only through the target"),
    ({"replay/api/a.c": ["replay/api/b.h"], "replay/api/b.h": ["replay/api/a.h"]},
     "a cycle between modules"),
    ({"replay/api/x/a.c": ["replay/api/y/b.h"], "replay/api/y/c.c": ["replay/api/x/d.h"]},
     "a cycle between directories"),
])
def test_a_broken_rule_is_reported_once(tmp_path, tree, complaint):
    result = check(tmp_path, tree)
    assert result.returncode == 1 and result.stdout.count(complaint) == 1
    assert check(tmp_path, tree, list(tree)[-1]).returncode == 1
    assert check(tmp_path, tree, "replay/other.c").returncode == 0
