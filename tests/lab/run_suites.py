#!/usr/bin/python3
"""Runs the tests of some Meson suites and counts their cases, on the host or in the guest.

`meson test` counts a program as one test however many cases it holds, and is slow to start under emulation.
Cases are read from TAP lines, which Criterion is told to print; a program that prints none is one case.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

KNOWN_SUITES = {"unit", "process", "long", "guest", "guest-long", "tsan", "fuzz"}
SKIP_STATUS = 77
MAX_SHOWN_LINES = 150
# Criterion's runner leaks a little itself, and a suppression would match every test's stack too. So a leak
# does not end a process (exitcode=0), and the test fails unless Criterion made the allocation.
OUR_LEAK = re.compile(r"^Direct leak .*\n.*\n +#1 (?!.*libcriterion)", re.M)
ENVIRONMENT = {
    "ASAN_OPTIONS": "abort_on_error=1:exitcode=0",
    "UBSAN_OPTIONS": "halt_on_error=1:abort_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1",
}


@dataclass
class Test:
    name: str
    suites: set[str]
    command: list[str]
    environment: dict[str, str]
    directory: str
    timeout: float
    parallel: bool
    targets: list[str]


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.passed + other.passed, self.failed + other.failed, self.skipped + other.skipped)

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"


def load_tests(build: Path) -> list[Test]:
    """Every registered test, those with the longest timeouts first so that they do not finish alone."""
    info = build / "meson-info"
    outputs = {t["id"]: t["filename"] for t in json.loads((info / "intro-targets.json").read_text())}
    tests = [
        Test(
            name=entry["name"],
            suites={suite.partition(":")[2] for suite in entry["suite"]},
            command=entry["cmd"],
            environment=entry["env"],
            directory=entry["workdir"] or str(build),
            timeout=entry["timeout"],
            parallel=entry["is_parallel"],
            targets=[os.path.relpath(file, build) for target in entry["depends"] for file in outputs[target]],
        )
        for entry in json.loads((info / "intro-tests.json").read_text())
    ]
    for test in tests:
        if not test.suites & KNOWN_SUITES:
            sys.exit(
                f"nothing would run test {test.name}: put it in one of the suites {sorted(KNOWN_SUITES)}"
            )
    return sorted(tests, key=lambda test: -test.timeout)


def execute(test: Test, patience: float) -> tuple[int | None, str]:
    """The status, or None after a timeout, and the output. Leaves neither process nor file behind."""
    with tempfile.TemporaryDirectory(prefix="fh.") as scratch, tempfile.TemporaryFile("a+b") as output:
        os.chmod(scratch, 0o1777)  # Some tests change user.
        tap = Path(scratch, "tap")
        places = {"TMPDIR": scratch, "CRITERION_OUTPUTS": f"tap:{tap}"}
        process = subprocess.Popen(
            test.command,
            cwd=test.directory,
            env=os.environ | ENVIRONMENT | places | test.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status: int | None = process.wait(test.timeout * patience)
        except subprocess.TimeoutExpired:
            status = None
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        output.write(tap.read_bytes() if tap.exists() else b"")
        output.seek(0)
        return status, output.read().decode(errors="replace")


def count_cases(test: Test, status: int | None, output: str) -> tuple[Tally, list[str]]:
    """The tally, and the lines of the skipped cases."""
    cases = re.findall(r"^(?:not )?ok .*", output, re.M)
    if any(word.startswith("--filter") for word in test.command):
        # Criterion lists the cases that the filter left out as skipped without a reason.
        cases = [line for line in cases if not line.endswith("# SKIP test was skipped")]
    skips = [line for line in cases if line.startswith("ok") and "# SKIP" in line]
    failed = sum(line.startswith("not ok") for line in cases)
    tally = Tally(len(cases) - failed - len(skips), failed, len(skips))
    if status == SKIP_STATUS:
        tally.skipped = max(tally.skipped, 1)
    elif status != 0 or OUR_LEAK.search(output) or (not cases and "TAP version" in output):
        tally.failed = max(tally.failed, 1)
    elif not cases:
        tally.passed = 1
    return tally, skips


def run_test(test: Test, patience: float) -> Tally:
    start = time.monotonic()
    status, output = execute(test, patience)
    tally, skips = count_cases(test, status, output)
    lines = [
        f"{'FAIL' if tally.failed else 'ok':4} {test.name:32} {time.monotonic() - start:6.1f} s  {tally}"
    ]
    if tally.failed or status == SKIP_STATUS:
        details = [line for line in output.splitlines() if not line.startswith(("ok ", "#"))][
            -MAX_SHOWN_LINES:
        ]
        ending = "timed out" if status is None else f"status {status}"
        lines += [f"     | {line}" for line in [*details, f"{' '.join(test.command)}: {ending}"]]
    lines += [f"     skipped {line.removeprefix('ok ')}" for line in skips]
    print("\n".join(lines) + "\n", end="", flush=True)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("suites", nargs="+", choices=sorted(KNOWN_SUITES))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--patience", type=float, default=1, help="multiplies every timeout")
    parser.add_argument("--targets", action="store_true", help="only print the Ninja targets that they need")
    options = parser.parse_args()

    tests = [test for test in load_tests(options.build.resolve()) if test.suites & set(options.suites)]
    if options.targets:
        print(*sorted({target for test in tests for target in test.targets}), sep="\n")
        return 0
    with ThreadPoolExecutor(options.jobs) as pool:
        tallies = list(
            pool.map(lambda test: run_test(test, options.patience), [t for t in tests if t.parallel])
        )
    tallies += [run_test(test, options.patience) for test in tests if not test.parallel]
    total = sum(tallies, Tally())
    print(f"{' + '.join(options.suites)}: {total}")
    return 1 if total.failed else 0


if __name__ == "__main__":
    sys.exit(main())
