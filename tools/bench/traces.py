"""Records the programs' page accesses, and replays them through the pager's policies."""

import json
import shutil
import tempfile
from pathlib import Path

from launch import Plan, Workload, output_of, under_farheap
from nodes import BUILD, with_agent
from results import Row, Table
from speed import JOBS, WORKLOADS

RECORDED_PERCENT = 16  # Of the peak is local. Less shows more of the reuse, and takes longer.


def trace_of(name: str, directory: Path) -> Path:
    """That of the busiest process. It is recorded once, and kept."""
    trace = directory / f"{name}.trace"
    if trace.exists():
        return trace
    workload, recorder = Workload(name), with_agent(BUILD / "tools/bench/farheap-recorder")
    limit = workload.local(RECORDED_PERCENT if name in WORKLOADS else RECORDED_PERCENT // 2)
    with tempfile.TemporaryDirectory() as traces:
        with under_farheap("shm", limit, f"FARHEAP_TRACES={traces}", product=recorder) as memory:
            workload.seconds(memory)
            memory.reports()
        shutil.move(max(Path(traces).iterdir(), key=lambda path: path.stat().st_size), trace)
    return trace


def replay(plan: Plan) -> list[Table]:
    def measure(name: str) -> Row:
        row = Row(name)
        command = [str(BUILD / "tools/bench/replay-trace"), str(trace_of(name, plan.output))]
        for column, pages in json.loads(output_of(command)).items():
            row.add(column, pages / 1000)
        return row

    title = "Thousands of faults on far pages, and of pages fetched, by replay with half the peak local"
    return [Table(title, list(map(measure, plan.chosen(WORKLOADS + JOBS))))]
