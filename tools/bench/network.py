"""The programs over links like those of a cluster, with no node at all, and where compression cannot pay."""

from functools import partial

from launch import NATIVE, Plan, Workload, output_of, under_farheap, under_swap
from nodes import OURS, TOP, Link, Product
from results import Row, Table, in_turn
from speed import PATTERNS, WORKLOADS, Contenders, time_paged_pattern, unless_killed

LINKS = [Link(gigabits=10, delay_us=50), Link(gigabits=2, delay_us=50)]
PLAIN = "FARHEAP_COMPRESS=0"
MIB = 1 << 20
EMULATED = ["memcached", "numpy", "sqlite"]  # Only a sample: the guest is slow, and has 2 GiB.


def links(plan: Plan) -> list[Table]:
    def measure(link: Link, name: str) -> Row:
        workload, row = Workload(name), Row(name)

        def run(label: str, product: Product, *settings: str) -> None:
            with under_farheap(link, workload.local(50), *settings, product=product) as memory:
                row.add(f"{label}s", workload.seconds(memory))
                row.add(f"{label}wire", memory.node.wire_bytes() / MIB)
                row.add(f"{label}node", max(report["remote_peak_bytes"] for report in memory.reports()) / MIB)

        for _ in range(plan.runs):
            run("", OURS)
            run("peer's ", plan.peer) if plan.peer else run("peer's ", OURS, PLAIN)
        row.show()
        return row

    return [
        Table(
            f"Over {link} with half the peak local: seconds, MiB on the wire, and the most MiB on the node. "
            f"The peer is {'another build' if plan.peer else PLAIN}",
            [measure(link, name) for name in plan.chosen(WORKLOADS)],
        )
        .with_ratios(*((f"peer's {column}", column) for column in ("s", "wire", "node")))
        .with_geometric_mean()
        for link in LINKS
    ]


def zswap(plan: Plan) -> list[Table]:
    def ours(workload: Workload) -> float:
        with under_farheap(LINKS[0], cap_mib=workload.cap_mib) as memory:
            workload.seconds(memory)
            memory.reports()
            return memory.node.wire_bytes() / MIB

    def kernels(workload: Workload) -> float:
        guest = [str(TOP / "tests/lab/in-guest"), "--kernel", "6.12", str(TOP / "tools/bench/count-zswap")]
        swap = under_swap(workload.cap_mib, workload.peak_mib)
        digest, mib = output_of([*guest, str(workload.script), *swap.outer]).split()
        workload.check(digest)
        return float(mib)

    def measure(name: str) -> Row:
        workload = Workload(name)
        contenders: Contenders = {
            "farheap": partial(ours, workload),
            "zswap": partial(unless_killed, partial(kernels, workload)),
        }
        return in_turn(name, plan.runs, contenders)

    title = f"MiB to and from a node over {LINKS[0]}, or a swap device, under a cap of half the peak and 24 MiB"
    return [Table(title, list(map(measure, plan.chosen(EMULATED))))]


def no_node(plan: Plan) -> list[Table]:
    def measure(name: str) -> Row:
        workload = Workload(name)
        contenders: Contenders = {
            "native": partial(workload.seconds, NATIVE),
            "disk": partial(workload.seconds_paged, "disk", workload.local(50)),
        }
        return in_turn(name, plan.runs, contenders)

    table = Table("Seconds with half the peak local, and no node", list(map(measure, plan.chosen(WORKLOADS))))
    return [table.with_ratios(("disk", "native")).with_geometric_mean()]


def aside(plan: Plan) -> list[Table]:
    def program(name: str) -> Row:
        paged = partial(Workload(name).seconds_paged, "shm", Workload(name).local(50))
        return in_turn(f"{name}, shm", plan.runs, {"auto": paged, "0": partial(paged, PLAIN)})

    def pattern(name: str) -> Row:
        paged = partial(time_paged_pattern, LINKS[0], name, plan.mib, 1)
        return in_turn(f"{name}, {LINKS[0]}", plan.runs, {"auto": paged, "0": partial(paged, PLAIN)})

    rows = [*map(program, plan.chosen(WORKLOADS)), *map(pattern, plan.chosen(PATTERNS))]
    table = Table("Seconds by FARHEAP_COMPRESS, on a fast path or for data that does not compress", rows)
    return [table.with_ratios(("auto", "0")).with_geometric_mean()]
