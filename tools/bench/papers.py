"""The data path and the completion policy, each against the baselines that its paper chose.

Every baseline is tried at several settings, and all of them are shown.
"""

import json
import math
import os
from functools import partial

from launch import Plan, Workload, output_of
from nodes import BUILD, OURS, Product, with_agent
from results import Row, Table, in_turn

CHANNEL_BENCH = str(BUILD / "tools/bench/channel-bench")
BLOCKING_THREADS = [1, 4, 16, 30]
THREADS_UNDER_PROGRAMS = [1, 16]
PROGRAMS = ["memcached", "numpy", "sort", "sqlite"]
CLIENT_CPU, THROUGHPUT = "client CPU µs/page", "MiB/s"

# Each is a threshold of completions and a time in microseconds.
STATIC_SETTINGS = [(8, 20), (32, 20), (32, 100)]
ADAPTIVE_SETTINGS = [(8, 6), (32, 6), (32, 15)]


def measure_channel(runs: int, mib: int, variants: dict[str, list[str]]) -> list[Row]:
    rows = [Row(name) for name in variants]
    for _ in range(runs):
        for row in rows:
            figures = json.loads(output_of([CHANNEL_BENCH, str(mib), *variants[row.name]]))
            for column, value in figures.items():
                row.add(column, value)
    return rows


def compare_with(reference: Row, rows: list[Row], column: str, label: str) -> None:
    for row in rows:
        if (ours := reference.median(column)) and (theirs := row.median(column)) and row is not reference:
            row.ratios[label] = ours / theirs


def data_path(plan: Plan) -> list[Table]:
    blocking = with_agent(BUILD / "tools/bench/farheap-blocking")

    def transfers(direction: str, title: str) -> Table:
        variants = {"asynchronous": [direction]} | {
            f"blocking, {n}": [direction, str(n)] for n in BLOCKING_THREADS
        }
        rows = measure_channel(plan.runs, plan.mib, variants)
        compare_with(rows[0], rows, CLIENT_CPU, "our CPU / theirs")
        compare_with(rows[0], rows, THROUGHPUT, "our speed / theirs")
        return Table(f"{title} over tcp, against a number of threads that each block on one page", rows)

    def program(name: str) -> Row:
        def seconds(product: Product, threads: int) -> float:
            os.environ["FARHEAP_BLOCKING_THREADS"] = str(threads)
            workload = Workload(name)
            return workload.seconds_paged("tcp", workload.local(25), product=product)

        baselines = {f"blocking, {n}": partial(seconds, blocking, n) for n in THREADS_UNDER_PROGRAMS}
        row = in_turn(name, plan.runs, {"farheap": partial(seconds, OURS, 0), **baselines})
        best = min(row.median(column) or math.inf for column in baselines)
        row.ratios["best blocking / farheap"] = best / (row.median("farheap") or math.inf)
        return row

    title = "Seconds with a quarter local over tcp, against the same pager with blocking threads"
    programs = Table(title, list(map(program, plan.chosen(PROGRAMS))))
    return [
        transfers("read", "Prefetching"),
        transfers("write", "Evicting"),
        programs.with_geometric_mean(),
    ]


def completions(plan: Plan) -> list[Table]:
    variants = {"calibrated": ["mixed", "calibrated"], "notify always": ["mixed", "always"]}
    for policy, settings in (("static", STATIC_SETTINGS), ("adaptive", ADAPTIVE_SETTINGS)):
        variants |= {
            f"{policy}, {count} or {us} µs": ["mixed", policy, str(count), str(us)] for count, us in settings
        }
    title = "Demand reads among bulk reads over tcp, by the node's policy for announcing completions"
    return [Table(title, measure_channel(plan.runs, 8 * plan.mib, variants))]
