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

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
FARHEAP = str(BUILD / "tools/farheap")
LIBRARY = BUILD / "preload/libfarheap.so"
AGENT_NAME, HELPER_NAME = "farheap-agent", "farheap-helper"
TIMEOUT_SECONDS = 600
REPORT_SECONDS = 10
SAMPLE_SECONDS = 0.1


@dataclass
class Plan:
    runs: int
    mib: int
    only: set[str]
    swap: bool
    output: Path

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
        time.sleep(SAMPLE_SECONDS / 10)
    raise RuntimeError("the job's agent did not finish its report")


@dataclass
class FarMemory(Memory):
    report: Path

    def paging_report(self) -> dict[str, Any]:
        """That of the process which evicted most. A time means nothing unless one did."""
        with self.report.open() as file:
            await_last_lines(file.fileno())
            reports: list[dict[str, Any]] = [json.loads(line) for line in file]
        if not any(report["pages_evicted"] for report in reports):
            raise RuntimeError("no page was evicted")
        return max(reports, key=lambda report: int(report["pages_evicted"]))


NATIVE = Memory([], [])
JEMALLOC = Memory([], ["env", "LD_PRELOAD=libjemalloc.so.2"])


def under_swap(cap_mib: int, heap_mib: int) -> Memory:
    return Memory(["env", f"SWAP_MIB={2 * heap_mib}", str(TOP / "tools/bench/under-swap"), str(cap_mib)], [])


@contextlib.contextmanager
def listening(command: list[str]) -> Iterator[str]:
    """Runs a server that prints `listening URL`, and yields the URL."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (line := server.stdout.readline()).startswith("listening "):
                raise RuntimeError(f"{' '.join(command)} did not start")
            yield line.split()[1]
        finally:
            server.kill()


@contextlib.contextmanager
def node(over: str) -> Iterator[str]:
    """Runs a node on "shm" or "tcp", and yields its URL."""
    with tempfile.TemporaryDirectory() as directory:
        address = f"shm://{directory}/node" if over == "shm" else "tcp://127.0.0.1:0"
        with listening([FARHEAP, "serve", "--listen", address, "--capacity", "12G"]) as url:
            yield url


@contextlib.contextmanager
def under_farheap(
    over: str, local_mib: int, delay_us: int = 0, library: Path = LIBRARY
) -> Iterator[FarMemory]:
    """With a node of its own, and otherwise the default settings."""
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(node(over))
        if delay_us:
            url = stack.enter_context(listening([str(BUILD / "tools/bench/delay-proxy"), url, str(delay_us)]))
        report = directory / "report"
        report.touch()
        settings = [f"FARHEAP_LOCAL={local_mib}M", f"FARHEAP_REMOTE={url}", f"FARHEAP_REPORT={report}"]
        yield FarMemory([], ["env", f"LD_PRELOAD={library}", *settings], report)


def name_of(pid: str) -> str:
    return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()


def nodes_of(pid: str) -> list[bytes]:
    variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return [variable for variable in variables if variable.startswith(b"FARHEAP_REMOTE=")]


def agents_of(pid: str) -> Iterator[str]:
    """An agent is no descendant of its job. It is known by its node, since each run has its own."""
    for other in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if name_of(other) == AGENT_NAME and (nodes := nodes_of(other)) and nodes == nodes_of(pid):
                yield other


def family_rss_kib(pid: str) -> int:
    """Of a process and its descendants, less the helpers: each shares its parent's memory."""
    try:
        if name_of(pid) == HELPER_NAME:
            return 0
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = [
            child
            for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()
        ]
    except (OSError, IndexError):
        return 0
    return pages * os.sysconf("SC_PAGESIZE") // 1024 + sum(map(family_rss_kib, children))


def output_of(command: list[str], pid_file: Path | None = None) -> tuple[str, int]:
    """What the command prints, and the highest summed RSS of the job whose root `pid_file` names."""
    peak_kib = 0
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    out, err = job.communicate(timeout=SAMPLE_SECONDS if pid_file else TIMEOUT_SECONDS)
                    if job.returncode != 0:
                        raise RuntimeError(f"status {job.returncode} from {' '.join(command)}\n{err[-2000:]}")
                    return out, peak_kib
                if pid_file and pid_file.exists() and (pid := pid_file.read_text().strip()):
                    peak_kib = max(peak_kib, sum(map(family_rss_kib, {pid, *agents_of(pid)})))
            raise RuntimeError(f"{' '.join(command)} took more than {TIMEOUT_SECONDS} s")
        finally:
            # Not SIGKILL, so that under-swap turns swap off again.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGTERM)


def time_pattern(memory: Memory, name: str, mib: int, threads: int = 1) -> float:
    program = [str(BUILD / "tools/bench/pattern"), name, str(mib), str(threads)]
    return float(output_of(memory.outer + memory.inner + program)[0])


@dataclass
class Usage:
    seconds: float
    peak_mib: int  # Summed over the job's processes and its agent.


class Workload:
    """A script of tests/workloads. Only the program that it puts under its prefix is timed, until it
    ends or the script touches $WORK_DONE_FILE."""

    def __init__(self, name: str) -> None:
        self.script = TOP / f"tests/workloads/{name}.sh"
        header = dict(re.findall(r"^# ([\w ]+): (\w+)$", self.script.read_text(), re.M))
        self.digest = header["Digest"]
        self.peak_mib = int(header["Peak anonymous MiB"])

    def run(self, memory: Memory) -> Usage:
        with tempfile.TemporaryDirectory() as directory:
            clock = ["/usr/bin/time", "-f", "%e %M", "-o", f"{directory}/time"]
            note_pid = ["sh", "-c", 'echo $$ >"$0"; exec "$@"', f"{directory}/pid"]
            done = Path(directory, "done")
            command = ["env", f"WORK_DONE_FILE={done}", str(self.script), *memory.outer]
            command += [*clock, *note_pid, *memory.inner]
            out, family_kib = output_of(command, Path(directory, "pid"))
            if out.strip() != self.digest:
                raise RuntimeError(f"{self.script.name} printed the wrong digest, {out.strip()}")
            seconds, largest_kib = Path(directory, "time").read_text().split()
            if done.exists():
                seconds = str(done.stat().st_mtime - Path(directory, "pid").stat().st_mtime)
        return Usage(float(seconds), max(int(largest_kib), family_kib) // 1024)

    def run_paged(self, over: str, percent_local: int, library: Path = LIBRARY) -> Usage:
        with under_farheap(over, self.peak_mib * percent_local // 100, library=library) as memory:
            usage = self.run(memory)
            if percent_local < 100:
                memory.paging_report()
        return usage
