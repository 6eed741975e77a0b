"""Runs the unit and the system tests for `make check`, and prints one total.

Run it in the build folder. It leaves "passed failed skipped" in test-totals.txt there.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

SYSTEM = Path(__file__).resolve().parents[1] / "system"


def checked(totals: Counter[str], status: int) -> Counter[str]:
    """A runner that crashed or ran nothing is a failure, even if no test says so."""
    if status and not totals["failed"]:
        totals["failed"] = 1
    return totals


def run_unit(program: Path, scratch: Path) -> Counter[str]:
    if not program.exists():
        sys.exit("the unit tests need Check (run './bootstrap deps', then configure again)")
    log = scratch / "unit.tap"
    log.touch()
    status = subprocess.call([program], env={**os.environ, "CK_TAP_LOG_FILE_NAME": str(log)})
    lines = log.read_bytes().splitlines()
    passed = sum(line.startswith(b"ok ") for line in lines)
    failed = sum(line.startswith(b"not ok ") for line in lines)
    return checked(Counter(passed=passed, failed=failed), status)


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def run_system(pytest: str, paths: list[str], marked: str, scratch: Path) -> Counter[str]:
    if not pytest:
        sys.exit("the system tests need pytest (run './bootstrap deps', then configure again)")
    log = scratch / "system.xml"
    command = [pytest, "-q", "-n", "auto", "-m", marked, f"--junitxml={log}"]
    status = subprocess.call(command + [str(SYSTEM / path) for path in paths])
    cases = list(ElementTree.parse(log).iter("testcase")) if log.exists() else []
    return checked(Counter(map(outcome, cases)), status)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unit", type=Path, help="the Check program")
    parser.add_argument("--pytest", required=True, help="the pytest program")
    parser.add_argument("--marked", default="", help="only the system tests with this marker")
    parser.add_argument("paths", nargs="*", help="files or folders in tests/system")
    options = parser.parse_args()

    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        if options.unit:
            totals += run_unit(options.unit, Path(scratch))
        if options.paths:
            totals += run_system(options.pytest, options.paths, options.marked, Path(scratch))

    passed, failed, skipped = totals["passed"], totals["failed"], totals["skipped"]
    Path("test-totals.txt").write_text(f"{passed} {failed} {skipped}\n")
    print(f"{passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
