"""Runs a node for one measurement: on this host, or at the far end of a link."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
NODE_ADDRESS, JOB_ADDRESS = "10.77.0.1", "10.77.0.2"


@dataclass(frozen=True)
class Product:
    """A build of farheap."""

    command: Path
    library: Path

    @staticmethod
    def built_in(directory: Path) -> "Product":
        return Product(directory / "tools/farheap", directory / "preload/libfarheap.so")


OURS = Product.built_in(BUILD)


def with_agent(agent: Path) -> Product:
    """The library starts the agent that lies beside its real path, so this is a copy and no link."""
    directory = agent.with_suffix(".d")
    directory.mkdir(exist_ok=True)
    shutil.copy(agent, directory / "farheap-agent")
    return Product(OURS.command, Path(shutil.copy(OURS.library, directory)))


@dataclass(frozen=True)
class Link:
    """Between two network namespaces. The delay is added to each round trip."""

    gigabits: int
    delay_us: int

    def __str__(self) -> str:
        return f"{self.gigabits} Gb/s, {self.delay_us} µs"


# "shm", "tcp" on loopback, a link, or "disk" for no node at all.
Medium = str | Link


@dataclass
class Node:
    url: str = ""
    settings: list[str] = field(default_factory=list)
    enter: list[str] = field(default_factory=list)  # Puts a command where it can reach the node.

    def wire_bytes(self) -> int:
        """What has crossed a link, both ways."""
        devices = subprocess.check_output([*self.enter, "cat", "/proc/net/dev"], text=True)
        counts = next(line for line in devices.splitlines() if "link0:" in line).split(":")[1].split()
        return int(counts[0]) + int(counts[8])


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


def configure(command: str) -> None:
    subprocess.run(command.split(), check=True, env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})


@contextlib.contextmanager
def namespaces(link: Link) -> Iterator[list[list[str]]]:
    """Yields the prefixes that run a command at the node's end, and at the job's."""
    ends = {f"farheap-node-{os.getpid()}": NODE_ADDRESS, f"farheap-job-{os.getpid()}": JOB_ADDRESS}
    with contextlib.ExitStack() as stack:
        for end in ends:
            configure(f"ip netns add {end}")
            stack.callback(configure, f"ip netns delete {end}")
        configure("ip link add link0 netns {} type veth peer link0 netns {}".format(*ends))
        for end, address in ends.items():
            configure(f"ip -n {end} address add {address}/24 dev link0")
            configure(f"ip -n {end} link set link0 up")
            configure(f"ip -n {end} link set lo up")
            # A smaller burst would have the kernel cut up each large segment.
            configure(f"tc -n {end} qdisc add dev link0 root tbf rate {link.gigabits}gbit burst 80k latency 20ms")
        yield [["nsenter", f"--net=/run/netns/{end}"] for end in ends]


@contextlib.contextmanager
def node(over: Medium, product: Product = OURS) -> Iterator[Node]:
    serve = [str(product.command), "serve", "--capacity", "12G", "--listen"]
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        if isinstance(over, Link):
            at_node, at_job = stack.enter_context(namespaces(over))
            key = f"{directory}/key"
            subprocess.run([product.command, "keygen", key], check=True, capture_output=True)
            delay = ["env", f"LD_PRELOAD={BUILD}/tools/bench/libdelay.so", f"DELAY_US={over.delay_us}"]
            command = [*at_node, *delay, *serve, f"tcp://{NODE_ADDRESS}:0", "--key-file", key]
            url = stack.enter_context(listening(command))
            yield Node(url, [f"FARHEAP_REMOTE={url}", f"FARHEAP_KEY_FILE={key}"], at_job)
        elif over == "disk":
            yield Node()
        else:
            address = f"shm://{directory}/node" if over == "shm" else "tcp://127.0.0.1:0"
            url = stack.enter_context(listening([*serve, address]))
            yield Node(url, [f"FARHEAP_REMOTE={url}"])
