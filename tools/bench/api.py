"""The parts that measure <farheap.h>: direct instructions, and hints."""

from functools import partial

from launch import Plan, local, output_of, under_farheap
from nodes import BUILD, node
from results import Table, in_turn

SIZES = {"8 B": 8, "4 KiB": 4 << 10, "1 MiB": 1 << 20}
BARE_MEDIA = {"tcp": "socket", "shm": "memcpy"}
LOOKUPS = 200_000


def time_operation(medium: str, operation: str, size: int) -> float:
    return float(output_of([str(BUILD / "tools/bench/medium"), medium, operation, str(size)]))


def instructions(plan: Plan) -> list[Table]:
    tables = []
    for over, bare in BARE_MEDIA.items():
        with node(over) as lender:
            rows = [
                in_turn(
                    f"{operation} {label}",
                    plan.runs,
                    {
                        "farheap": partial(time_operation, lender.url, operation, size),
                        bare: partial(time_operation, bare, operation, size),
                    },
                )
                for label, size in SIZES.items()
                for operation in ("read", "write")
            ]
        tables.append(Table(f"One instruction at a time over {over}, µs", rows).with_ratios(("farheap", bare)))
    return tables


def time_lookups(over: str, mib: int, mode: str) -> float:
    with under_farheap(over, local(mib // 4)) as memory:
        out = output_of([*memory.inner, str(BUILD / "tools/examples/lookups"), str(mib), str(LOOKUPS), mode])
        memory.reports()
    return float(dict(line.split() for line in out.splitlines())["seconds"])


def hints(plan: Plan) -> list[Table]:
    rows = [
        in_turn(over, plan.runs, {mode: partial(time_lookups, over, plan.mib, mode) for mode in ("plain", "hinted")})
        for over in ("tcp", "shm")
    ]
    title = f"{LOOKUPS:,} random lookups in {plan.mib} MiB with a quarter local, seconds"
    return [Table(title, rows).with_ratios(("plain", "hinted"))]
