"""Runs one pattern or program, in plain memory, under kernel swap or under farheap."""

import contextlib
import fcntl
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodes import BUILD, OURS, TOP, Medium, Node, Product, node

TIMEOUT_SECONDS = 600
REPORT_SECONDS = 10
SPARE_MIB = 24


@dataclass
class Plan:
    runs: int
    mib: int
    only: set[str]
    swap: bool
    output: Path
    peer: Product | None  # Another build, to be measured beside this one.

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]


@dataclass
class Memory:
    """Where a command's memory is. `outer` goes before the clock starts, and `inner` after."""

    outer: list[str]
    inner: list[str]


def await_last_lines(report: int) -> None:
    """The agent writes a process's line just after it has ended, and holds a shared lock until then."""
    deadline = time.monotonic() + REPORT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(report, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.01)
    raise RuntimeError("the job's agent did not finish its report")


@dataclass
class FarMemory(Memory):
    report: Path
    node: Node

    def reports(self) -> list[dict[str, Any]]:
        """One for each process. A time means nothing unless some page was evicted."""
        with self.report.open() as file:
            await_last_lines(file.fileno())
            reports: list[dict[str, Any]] = [json.loads(line) for line in file]
        if not any(report["pages_evicted"] for report in reports):
            raise RuntimeError("no page was evicted")
        return reports

    def total(self, key: str) -> int:
        return sum(int(report[key]) for report in self.reports())


NATIVE = Memory([], [])
JEMALLOC = Memory([], ["env", "LD_PRELOAD=libjemalloc.so.2"])


def under_swap(cap_mib: int, heap_mib: int) -> Memory:
    return Memory(["env", f"SWAP_MIB={2 * heap_mib}", str(TOP / "tools/bench/under-swap"), str(cap_mib)], [])


@contextlib.contextmanager
def under_farheap(
    over: Medium, *settings: str, cap_mib: int = 0, product: Product = OURS
) -> Iterator[FarMemory]:
    """With a node of its own, which is outside the cap."""
    with tempfile.TemporaryDirectory() as directory, node(over, product) as lender:
        report = Path(directory, "report")
        report.touch()
        cap = [str(TOP / "tests/lab/under-cap"), str(cap_mib)] if cap_mib else []
        inner = ["env", f"LD_PRELOAD={product.library}", f"FARHEAP_REPORT={report}", *lender.settings, *settings]
        # The cgroup's end would be the agent's, so it lasts until the report is written.
        linger = ["sh", "-c", '"$@" && flock "$0" true', str(report)] if cap_mib else []
        yield FarMemory([*lender.enter, *cap, *linger], inner, report, lender)


def local(mib: int) -> str:
    return f"FARHEAP_LOCAL={mib}M"


def output_of(command: list[str]) -> str:
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        try:
            out, err = job.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"{' '.join(command)} took more than {TIMEOUT_SECONDS} s") from None
        finally:
            # Not SIGKILL, so that under-swap turns swap off again.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGTERM)
    if job.returncode != 0:
        raise RuntimeError(f"status {job.returncode} from {' '.join(command)}\n{err[-2000:]}")
    return out


def time_pattern(memory: Memory, name: str, mib: int, threads: int = 1) -> float:
    program = [str(BUILD / "tools/bench/pattern"), name, str(mib), str(threads)]
    return float(output_of(memory.outer + memory.inner + program))


class Workload:
    """A script of tests/workloads. Only the program that it puts under its prefix is timed, until it
    ends or the script touches $WORK_DONE_FILE."""

    def __init__(self, name: str) -> None:
        self.script = TOP / f"tests/workloads/{name}.sh"
        header = dict(re.findall(r"^# ([\w ]+): ([\w-]+)$", self.script.read_text(), re.M))
        self.digest = header["Digest"]
        self.peak_mib = int(header["Peak anonymous MiB"])
        self.cap_mib = self.peak_mib // 2 + SPARE_MIB

    def local(self, percent: int) -> str:
        return local(self.peak_mib * percent // 100)

    def check(self, digest: str) -> None:
        if digest != self.digest:
            raise RuntimeError(f"{self.script.name} printed the wrong digest, {digest}")

    def seconds(self, memory: Memory) -> float:
        with tempfile.TemporaryDirectory() as directory:
            start, done, end = (Path(directory, name) for name in ("start", "done", "end"))
            clock = ["sh", "-c", 'date +%s.%N >"$0/start"; "$@" && date +%s.%N >"$0/end"', directory]
            command = ["env", f"WORK_DONE_FILE={done}", str(self.script), *memory.outer, *clock, *memory.inner]
            self.check(output_of(command).strip())
            return (done.stat().st_mtime if done.exists() else float(end.read_text())) - float(start.read_text())

    def seconds_paged(self, over: Medium, *settings: str, cap_mib: int = 0, product: Product = OURS) -> float:
        with under_farheap(over, *settings, cap_mib=cap_mib, product=product) as memory:
            seconds = self.seconds(memory)
            memory.reports()
        return seconds
