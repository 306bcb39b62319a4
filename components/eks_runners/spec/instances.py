"""What an EC2 instance type has, and how many pods it holds. The facts are AWS's, from `instance_types.csv`."""

import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

GIB = 2**30
VCPUS = {"large": 2, "xlarge": 4} | {f"{n}xlarge": 4 * n for n in (2, 4, 8, 12, 16)}


@dataclass(frozen=True)
class Size:
    cpu: float
    """Cores."""
    memory: float
    """Bytes."""

    def holds(self, pod: "Size") -> int:
        """How many such pods a node of this size runs, after the hypervisor, the kubelet and the DaemonSets."""
        cpu = self.cpu * 0.99 - 0.35
        memory = self.memory * 0.925 - min(0.75 + self.cpu / 4, 8.5) * GIB
        return max(0, math.floor(min(cpu / pod.cpu, memory / pod.memory)))


@dataclass(frozen=True)
class InstanceFacts:
    arch: str
    size: Size
    pods: int
    nested_virtualization: bool
    """False for bare metal, which has KVM without it."""
    devices: dict[str, int]
    """How many of each kind: `nvidia-gpu`, `neuron`, `fpga` and so on."""


def instance_facts(instance_type: str) -> InstanceFacts | None:
    """None for a type that the table lacks."""
    if not (row := _first_row(f"{instance_type},")):
        return None
    _, arch, vcpus, memory_mib, pods, nested, devices = row
    counts = {kind: int(count) for kind, count in (device.split("=") for device in devices.split())}
    return InstanceFacts(arch, Size(int(vcpus), int(memory_mib) * 2**20), int(pods), bool(nested), counts)


def instance_arch(instance_type: str) -> str:
    """The family's architecture. A family that the table lacks is Graviton if a `g` follows its generation."""
    if row := _first_row(f"{instance_type.partition('.')[0]}."):
        return row[1]
    return "arm64" if re.match(r"a1\.|[a-z]+\d+g", instance_type) else "amd64"


def instance_size(instance_type: str) -> Size | None:
    """None for a type that the table lacks."""
    return facts.size if (facts := instance_facts(instance_type)) else None


def pod_slots(instance_type: str) -> int:
    """The most pods that the VPC CNI has addresses for. A type that the table lacks counts as a usual small one."""
    if facts := instance_facts(instance_type):
        return facts.pods
    return 29 if not instance_type.endswith(".medium") else 17 if instance_type.startswith("t") else 8


@cache
def _first_row(prefix: str) -> list[str] | None:
    """A stack names few types, so searching the text is faster than parsing every row."""
    text = Path(__file__).with_name("instance_types.csv").read_text()
    start = text.find(f"\n{prefix}") + 1
    return text[start : text.index("\n", start)].split(",") if start else None
