"""Usage: count-tests.py FAILED-STEPS BUILD...

Print the totals of the tests that have run in the build directories.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def count_unit_tests(build: Path) -> Counter[str]:
    totals: Counter[str] = Counter()
    for result in build.glob("tests/test_*.log"):
        log = result.read_text(errors="replace")
        names = {
            outcome: set(re.findall(rf"^\[ +{outcome} +\] ([A-Za-z_].*)$", log, re.MULTILINE))
            for outcome in ("OK", "FAILED", "SKIPPED")
        }
        # A program that crashes, or leaks, names no test.
        has_failed = f"PASS: tests/{result.stem}" not in log
        totals["passed"] += len(names["OK"])
        totals["failed"] += max(len(names["FAILED"]), int(has_failed))
        totals["skipped"] += len(names["SKIPPED"])
    return totals


def count_end_to_end_tests(build: Path) -> Counter[str]:
    totals: Counter[str] = Counter()
    for report in build.glob("testsuite.xml"):
        for case in ElementTree.parse(report).iter("testcase"):
            tags = {child.tag for child in case}
            if tags & {"failure", "error"}:
                totals["failed"] += 1
            else:
                totals["skipped" if "skipped" in tags else "passed"] += 1
    return totals


def main() -> None:
    totals: Counter[str] = Counter()
    for build in map(Path, sys.argv[2:]):
        totals += count_unit_tests(build) + count_end_to_end_tests(build)
    # A step can also fail before any test runs.
    failed = max(totals["failed"], int(sys.argv[1]))
    print(f"{totals['passed']} passed, {failed} failed, {totals['skipped']} skipped")


if __name__ == "__main__":
    main()
