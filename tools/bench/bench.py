"""Measures farheap, kernel swap and plain memory in turn, and prints each median, its spread and the ratios.

It needs root. Comparing with swap turns swap on for the whole host while it lasts.
"""

import argparse
import json
import os
import platform
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import api
import network
import papers
import speed
import traces
from launch import Plan
from nodes import BUILD, Product
from results import Table

PARTS: dict[str, tuple[Callable[[Plan], list[Table]], str]] = {
    "patterns": (speed.patterns, "nine access patterns over shm and tcp, against swap"),
    "workloads": (speed.workloads, "programs and jobs under a cap of half their memory, against swap"),
    "counts": (speed.counts, "the programs' faults and pages fetched"),
    "replay": (traces.replay, "the same from recorded accesses, beside LRU and the best possible"),
    "links": (network.links, "the programs at 10 and 2 Gb/s, against no compression or against --peer"),
    "zswap": (network.zswap, "the programs' traffic, beside that of zswap in the emulated guest"),
    "no-node": (network.no_node, "the programs with only this host's disk"),
    "aside": (network.aside, "FARHEAP_COMPRESS=auto against 0, where compressing cannot pay"),
    "overhead": (speed.overhead, "the programs with a limit above their peak, against plain jemalloc"),
    "threads": (speed.threads, "filling, scans and random faults from one thread and from many"),
    "scale": (speed.scale, "a heap ten times the size"),
    "slowdown": (speed.slowdown, "time against the local share, also drawn as slowdown.svg"),
    "data-path": (papers.data_path, "the asynchronous data path against one blocking request per thread"),
    "completions": (papers.completions, "calibrated completions against three other policies"),
    "instructions": (api.instructions, "direct instructions against a plain socket and memcpy"),
    "hints": (api.hints, "random lookups with and without prefetch hints"),
}


def parse_arguments() -> tuple[list[str], Plan]:
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:12} {text}" for name, (_, text) in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="all of them by default")
    parser.add_argument("--runs", type=int, default=3, help="of each measurement (3)")
    parser.add_argument(
        "--mib", type=int, default=512, help="the heap of the patterns; a quarter is local (512)"
    )
    parser.add_argument("--only", metavar="NAME,...", default="", help="just these patterns and programs")
    parser.add_argument("--peer", type=Path, metavar="BUILD", help="another build of farheap, to compare with")
    parser.add_argument("--no-swap", action="store_true", help="leave kernel swap out")
    parser.add_argument(
        "--output", type=Path, default=BUILD / "bench", help="directory for the JSON and the plot"
    )
    options = parser.parse_args()

    only = {name for name in options.only.split(",") if name}
    for name in set(options.parts) - set(PARTS):
        parser.error(f"there is no part called '{name}'")
    for name in only - {*speed.PATTERNS, *speed.WORKLOADS, *speed.JOBS}:
        parser.error(f"there is no pattern or program called '{name}'")
    if options.runs < 1 or options.mib < 64:
        parser.error("--runs must be at least 1, and --mib at least 64")
    if os.geteuid() != 0:
        parser.error("only root can make caps and links, and turn swap on: use sudo")
    peer = options.peer and Product.built_in(options.peer.resolve())
    if peer and not peer.command.exists():
        parser.error(f"--peer names a build directory, and there is no {peer.command}")
    plan = Plan(options.runs, options.mib, only, not options.no_swap, options.output, peer)
    return options.parts or list(PARTS), plan


def main() -> int:
    parts, plan = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinds, and so stops nodes and swap.
    plan.output.mkdir(parents=True, exist_ok=True)
    host = {"kernel": platform.release(), "cores": len(os.sched_getaffinity(0)), "runs": plan.runs}
    print("Linux {kernel}, {cores} cores. Medians of {runs} runs, ± half their range.\n".format(**host))
    status = 0
    for part in parts:
        try:
            tables = PARTS[part][0](plan)
        except RuntimeError as error:
            print(f"{part} failed: {error}\n", file=sys.stderr)
            status = 1
            continue
        print(*(table.markdown() for table in tables), sep="\n", flush=True)
        document = {"version": 1, **host, "tables": [table.document() for table in tables]}
        (plan.output / f"{part}.json").write_text(json.dumps(document, indent=1) + "\n")
    print(f"The JSON is in {plan.output}")
    return status


if __name__ == "__main__":
    sys.exit(main())
