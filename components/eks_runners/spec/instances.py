"""What an EC2 instance type has, and how many pods it holds."""

import math
import re
from dataclasses import dataclass

GIB = 2**30
VCPUS = {"large": 2, "xlarge": 4} | {f"{n}xlarge": 4 * n for n in (2, 4, 8, 12, 16)}
_GIB_PER_VCPU = {"c": 2, "m": 4, "r": 8}
_BURSTABLE = {"nano": (2, 0.5), "micro": (2, 1), "small": (2, 2), "medium": (2, 4)}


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


def instance_arch(instance_type: str) -> str:
    """Graviton families have a `g` after their generation."""
    return "arm64" if re.match(r"a1\.|[a-z]+\d+g", instance_type) else "amd64"


def instance_size(instance_type: str) -> Size | None:
    """The size that the type's name implies, or None for a family whose names do not tell."""
    match = re.fullmatch(r"(t[2-4]|[cmr][4-9])[a-z-]*\.(\w+)", instance_type)
    if not match:
        return None
    kind, size = match[1][0], match[2]
    if kind == "t" and size in _BURSTABLE:
        return Size(_BURSTABLE[size][0], _BURSTABLE[size][1] * GIB)
    multiple = re.fullmatch(r"(\d+)xlarge", size)
    cpu = 4 * int(multiple[1]) if multiple else {"medium": 1, **VCPUS}.get(size)
    return Size(cpu, cpu * _GIB_PER_VCPU.get(kind, 4) * GIB) if cpu else None
