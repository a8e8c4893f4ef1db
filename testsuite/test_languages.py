"""The names that a Rust or Go history shows can be typed, and what is shown is the user's code."""

import re

import pytest

from support import PROGRAMS, backtrail, debug, need, replay, run
from test_readable import EVERYTHING, SHORT, record, rows
from test_real_programs import RUSTUP

pytestmark = pytest.mark.long


def rust_program(directory, source):
    if run(need("rustc"), "-V", env=RUSTUP, check=False).returncode:
        pytest.skip("rustc has no toolchain")
    program = directory / source.stem
    run("rustc", "-g", "-o", program, source, env=RUSTUP)
    return program


def test_a_rust_method_is_found_under_its_type(tmp_path):
    trail = record(tmp_path, rust_program(tmp_path, PROGRAMS / "closures.rs"))
    assert "Price::fmt ran 1 time." in replay(trail, "record find Price::fmt").stdout


def test_the_code_that_prints_a_rust_backtrace_is_system_code(tmp_path):
    trail = tmp_path / "t.trail"
    backtrail("record", "--all", "-o", trail, "--",
              rust_program(tmp_path, PROGRAMS / "failures" / "panics.rs"),
              env={"RUST_BACKTRACE": "1"}, check=False)
    summary = replay(trail, SHORT, "skip system", "record summary 0").stdout
    assert set(re.findall(r"% +(\S+)", summary)) == {"panics::main", "panics::culprit"}


def test_go_wrappers_and_inlined_functions(tmp_path):
    program = tmp_path / "methods"
    run(need("go"), "build", "-o", program, PROGRAMS / "methods.go")
    trail = record(tmp_path, program)
    summary = replay(trail, "record summary 0").stdout
    assert "main.(*price).total" in summary and "sort.partialInsertionSort" in summary
    assert set(rows(trail, SHORT, "skip system", EVERYTHING, "call-history")) == {
        "main.init.0", "main.main", "main.price.total"}
    assert "methods.go, line 14" in debug(program, "break main.double").stdout
