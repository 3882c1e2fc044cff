"""farheap against kernel swap, plain memory and itself."""

import sys
from collections.abc import Callable
from functools import partial

import plot
from launch import JEMALLOC, NATIVE, Plan, Workload, local, time_pattern, under_farheap, under_swap
from nodes import OURS, Link, Medium, Product
from results import Row, Table, in_turn

PATTERNS = ["fill", "scan", "rewrite", "backward", "streams", "stride", "random", "skewed", "update"]
WORKLOADS = ["java", "memcached", "node", "numpy", "python", "redis", "samtools", "sort", "sqlite"]
JOBS = ["make", "mpi", "pipeline", "pool"]  # Each of several large processes.
PLOTTED = ["memcached", "numpy", "redis", "sort"]
LOCAL_PERCENTS = [100, 75, 50, 25]
SWAP_ATTEMPTS = 3
LONG_LINK = Link(gigabits=10, delay_us=200)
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


def time_paged_pattern(over: Medium, name: str, mib: int, threads: int = 1, *settings: str) -> float:
    with under_farheap(over, local(mib // 4), *settings) as memory:
        seconds = time_pattern(memory, name, mib, threads)
        memory.reports()
    return seconds


def time_with_limit(workload: Workload, percent_local: int) -> float:
    if percent_local < 100:
        return workload.seconds_paged("shm", workload.local(percent_local))
    with under_farheap("shm", workload.local(percent_local)) as memory:
        return workload.seconds(memory)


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
        contenders: Contenders = {"native": partial(workload.seconds, NATIVE)}
        for over in ("shm", "tcp"):
            contenders[over] = partial(workload.seconds_paged, over, cap_mib=workload.cap_mib)
        if plan.swap:
            swap = under_swap(workload.cap_mib, workload.peak_mib)
            contenders["swap"] = partial(unless_killed, partial(workload.seconds, swap))
        return in_turn(name, plan.runs, contenders)

    ratios = ("swap", "shm"), ("swap", "tcp"), ("shm", "native")
    return [
        Table(f"Seconds for {what} under a cap of half the peak and 24 MiB", list(map(measure, chosen)))
        .with_ratios(*ratios)
        .with_geometric_mean()
        for what, names in (("programs", WORKLOADS), ("jobs of several processes", JOBS))
        if (chosen := plan.chosen(names))
    ]


def counts(plan: Plan) -> list[Table]:
    def measure(name: str) -> Row:
        workload, row = Workload(name), Row(name)

        def count(label: str, product: Product) -> None:
            with under_farheap("shm", workload.local(50), product=product) as memory:
                workload.seconds(memory)
                row.add(f"{label}faults", memory.total("major_faults") / 1000)
                row.add(f"{label}fetched", memory.total("pages_fetched") / 1000)

        for _ in range(plan.runs):
            count("", OURS)
            if plan.peer:
                count("peer's ", plan.peer)
        return row

    title = "Thousands of faults on far pages, and of pages fetched, with half the peak local over shm"
    table = Table(title, list(map(measure, plan.chosen(WORKLOADS))))
    return [table.with_ratios(("faults", "peer's faults"), ("fetched", "peer's fetched")).with_geometric_mean()]


def overhead(plan: Plan) -> list[Table]:
    def measure(name: str) -> Row:
        workload = Workload(name)
        contenders: Contenders = {
            "jemalloc": partial(workload.seconds, JEMALLOC),
            "limit 1.5×": partial(time_with_limit, workload, 150),
            "limit 20×": partial(time_with_limit, workload, 2000),
        }
        return in_turn(name, plan.runs, contenders)

    title = "Seconds with a limit above the peak: at 1.5 times it the pager runs, and at 20 times it need not"
    table = Table(title, list(map(measure, plan.chosen(WORKLOADS))))
    return [table.with_ratios(("limit 1.5×", "jemalloc"), ("limit 20×", "jemalloc")).with_geometric_mean()]


def threads(plan: Plan) -> list[Table]:
    many = 12

    def measure(name: str, over: Medium, mib: int) -> Row:
        swap = under_swap(mib // 4, mib)
        contenders: Contenders = {
            "1 thread": partial(time_paged_pattern, over, name, mib),
            f"{many} threads": partial(time_paged_pattern, over, name, mib, many),
            "64 threads": partial(time_paged_pattern, over, name, mib, 64),
        }
        if plan.swap and over == "shm":
            contenders["swap"] = partial(unless_killed, partial(time_pattern, swap, name, mib, many))
        return in_turn(f"{name}, {over}, {mib} MiB", plan.runs, contenders)

    rows = [measure(name, over, plan.mib) for over in ("shm", "tcp") for name in ("fill", "scan", "random")]
    rows.append(measure("random", LONG_LINK, plan.mib // 4))
    title = f"Seconds with a quarter local. Swap has {many} threads too"
    return [Table(title, rows).with_ratios(("1 thread", f"{many} threads"), ("swap", f"{many} threads"))]


def scale(plan: Plan) -> list[Table]:
    small, large = f"{plan.mib} MiB", f"{10 * plan.mib} MiB"

    def measure(name: str) -> Row:
        table_percents: dict[int, float] = {}

        def microseconds_per_page(mib: int) -> float:
            with under_farheap("shm", local(mib // 4)) as memory:
                seconds = time_pattern(memory, name, mib)
                table_percents[mib] = 100 * memory.total("table_bytes") / (mib << 20)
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
        contenders: Contenders = {"native": partial(workload.seconds, NATIVE)}
        contenders |= {f"{share}%": partial(time_with_limit, workload, share) for share in LOCAL_PERCENTS}
        return in_turn(name, plan.runs, contenders)

    rows = list(map(measure, plan.chosen(WORKLOADS) if plan.only else PLOTTED))
    table = Table("Seconds by the share of the peak that is local, over shm", rows)
    table.with_ratios(*((f"{share}%", "native") for share in LOCAL_PERCENTS))
    curves = {row.name: list(row.ratios.values()) for row in rows}
    (plan.output / "slowdown.svg").write_text(plot.slowdown(LOCAL_PERCENTS, curves))
    return [table]
