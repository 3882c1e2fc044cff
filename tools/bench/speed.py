"""farheap against kernel swap, plain memory and itself."""

import sys
from collections.abc import Callable
from functools import partial

import plot
from launch import JEMALLOC, NATIVE, Memory, Plan, Workload, time_pattern, under_farheap, under_swap
from results import Row, Table, in_turn

PATTERNS = ["fill", "scan", "rewrite", "backward", "streams", "stride", "random", "skewed", "update"]
WORKLOADS = ["java", "memcached", "node", "numpy", "python", "redis", "sort", "sqlite"]
PLOTTED = ["memcached", "numpy", "redis", "sort"]
LOCAL_PERCENTS = [100, 75, 50, 25]
SWAP_ATTEMPTS = 3
ADDED_DELAY_US = 200
PAGES_PER_MIB = 256

Contenders = dict[str, Callable[[], float | None]]


def unless_killed(measure: Callable[[], float]) -> float | None:
    """For runs under swap, where the kernel may kill a program rather than wait."""
    for _ in range(SWAP_ATTEMPTS):
        try:
            return measure()
        except RuntimeError as error:
            print(f"  unfinished under swap: {error}", file=sys.stderr)
    return None


def time_paged_pattern(over: str, name: str, mib: int, threads: int = 1, delay_us: int = 0) -> float:
    with under_farheap(over, mib // 4, delay_us) as memory:
        seconds = time_pattern(memory, name, mib, threads)
        memory.paging_report()
    return seconds


def time_workload(workload: Workload, memory: Memory) -> float:
    return workload.run(memory).seconds


def time_paged_workload(workload: Workload, percent_local: int) -> float:
    return workload.run_paged("shm", percent_local).seconds


def patterns(plan: Plan) -> list[Table]:
    def measure(name: str) -> Row:
        contenders: Contenders = {"native": partial(time_pattern, NATIVE, name, plan.mib)}
        contenders |= {over: partial(time_paged_pattern, over, name, plan.mib) for over in ("shm", "tcp")}
        if plan.swap:
            swap = under_swap(plan.mib // 4, plan.mib)
            contenders["swap"] = partial(unless_killed, partial(time_pattern, swap, name, plan.mib))
        return in_turn(name, plan.runs, contenders)

    title = f"Seconds for a heap of {plan.mib} MiB with {plan.mib // 4} MiB local"
    return [
        Table(title, list(map(measure, plan.chosen(PATTERNS)))).with_ratios(("swap", "shm"), ("swap", "tcp"))
    ]


def workloads(plan: Plan) -> list[Table]:
    def measure(name: str) -> Row:
        workload = Workload(name)
        peaks_mib: list[int] = []

        def paged() -> float:
            usage = workload.run_paged("shm", 50)
            peaks_mib.append(usage.peak_mib)
            return usage.seconds

        def swapped() -> float:
            return time_workload(workload, under_swap(peaks_mib[-1], 2 * workload.peak_mib))

        contenders: Contenders = {"native": partial(time_workload, workload, NATIVE), "farheap": paged}
        if plan.swap:
            contenders["swap"] = partial(unless_killed, swapped)
        row = in_turn(name, plan.runs, contenders)
        for peak_mib in peaks_mib:
            row.add("peak MiB", peak_mib)
        return row

    title = "Seconds with half the peak local, over shm; swap is capped at the job's peak RSS under farheap"
    table = Table(title, list(map(measure, plan.chosen(WORKLOADS))))
    return [table.with_ratios(("swap", "farheap"), ("farheap", "native")).with_geometric_mean()]


def overhead(plan: Plan) -> list[Table]:
    def measure(name: str) -> Row:
        workload = Workload(name)
        contenders: Contenders = {
            "jemalloc": partial(time_workload, workload, JEMALLOC),
            "limit 1.5×": partial(time_paged_workload, workload, 150),
            "limit 20×": partial(time_paged_workload, workload, 2000),
        }
        return in_turn(name, plan.runs, contenders)

    title = "Seconds with a limit above the peak: at 1.5 times it the pager runs, and at 20 times it need not"
    table = Table(title, list(map(measure, plan.chosen(WORKLOADS))))
    return [table.with_ratios(("limit 1.5×", "jemalloc"), ("limit 20×", "jemalloc")).with_geometric_mean()]


def threads(plan: Plan) -> list[Table]:
    def measure(name: str, mib: int, delay_us: int) -> Row:
        def rate(count: int) -> float:
            return mib * PAGES_PER_MIB / time_paged_pattern("tcp", "random", mib, count, delay_us)

        return in_turn(
            f"{name}, {mib} MiB", plan.runs, {"1 thread": partial(rate, 1), "8 threads": partial(rate, 8)}
        )

    rows = [
        measure("loopback", plan.mib, 0),
        measure(f"{ADDED_DELAY_US} µs added", plan.mib // 4, ADDED_DELAY_US),
    ]
    title = "Random page reads a second over tcp, with a quarter local"
    return [Table(title, rows).with_ratios(("8 threads", "1 thread"))]


def scale(plan: Plan) -> list[Table]:
    small, large = f"{plan.mib} MiB", f"{10 * plan.mib} MiB"

    def measure(name: str) -> Row:
        table_percents: dict[int, float] = {}

        def microseconds_per_page(mib: int) -> float:
            with under_farheap("shm", mib // 4) as memory:
                seconds = time_pattern(memory, name, mib)
                table_percents[mib] = 100 * memory.paging_report()["table_bytes"] / (mib << 20)
            return 1e6 * seconds / (mib * PAGES_PER_MIB)

        contenders: Contenders = {
            small: partial(microseconds_per_page, plan.mib),
            large: partial(microseconds_per_page, 10 * plan.mib),
        }
        row = in_turn(name, plan.runs, contenders)
        row.add(f"tables, % of {large}", table_percents[10 * plan.mib])
        return row

    title = "Microseconds for each page of the heap, with a quarter local, over shm"
    return [Table(title, list(map(measure, plan.chosen(["scan", "random"])))).with_ratios((large, small))]


def slowdown(plan: Plan) -> list[Table]:
    def measure(name: str) -> Row:
        workload = Workload(name)
        contenders: Contenders = {"native": partial(time_workload, workload, NATIVE)}
        contenders |= {f"{share}%": partial(time_paged_workload, workload, share) for share in LOCAL_PERCENTS}
        return in_turn(name, plan.runs, contenders)

    rows = list(map(measure, plan.chosen(WORKLOADS) if plan.only else PLOTTED))
    table = Table("Seconds by the share of the peak that is local, over shm", rows)
    table.with_ratios(*((f"{share}%", "native") for share in LOCAL_PERCENTS))
    curves = {row.name: list(row.ratios.values()) for row in rows}
    (plan.output / "slowdown.svg").write_text(plot.slowdown(LOCAL_PERCENTS, curves))
    return [table]
