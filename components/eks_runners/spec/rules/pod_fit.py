"""Whether a pod with the pool's `pod` laid over it is valid and finds a node. No check Job would show that."""

import re
from collections.abc import Iterator
from contextlib import suppress

from eks_runners.settings.model import Pool, Settings
from eks_runners.settings.problems import Problem
from eks_runners.settings.values import read_bytes, read_cpu
from eks_runners.spec import capacity, instances
from eks_runners.spec.rules.nodes import node_source
from eks_runners.spec.rules.pod import find

_NODE_LABELS = re.compile(r"([\w.-]+\.)?(kubernetes\.io|k8s\.aws|karpenter\.sh|eks\.amazonaws\.com|eks-runners)/.+")
"""What Kubernetes, EKS, Karpenter and the stack put on a node."""


def _our_containers(pool: Pool) -> dict[str, str]:
    """The list that each of them is in, by name."""
    if pool.containers != "dind":
        return {"runner": "containers"}
    if pool.controller == "community":
        return dict.fromkeys(("runner", "docker"), "containers")
    return {"runner": "containers", "docker": "initContainers", "externals": "initContainers"}


def containers(name: str, pool: Pool) -> Iterator[Problem]:
    ours = _our_containers(pool)
    for path, container in find(pool.pod, "spec.containers|initContainers.*"):
        if not (isinstance(container, dict) and isinstance(called := container.get("name"), str)):
            continue
        if called in ours and ours[called] != path[-2]:
            yield Problem((*path, "name"), f"is in another list in this pool's pod; move it under {ours[called]}")
        elif called not in ours and not container.get("image"):
            message = f"adds a container with no image; give it one, or name one of {', '.join(ours)}"
            yield Problem((*path, "name"), message)


def resources(name: str, pool: Pool) -> Iterator[Problem]:
    for path, container in find(pool.pod, "spec.containers|initContainers.*"):
        called = container.get("name") if isinstance(container, dict) else None
        if called not in ("runner", "docker") or called not in _our_containers(pool):
            continue
        own = pool.docker if called == "docker" else pool
        asked = instances.Size(own.cpu.amount, own.memory.amount)
        if called == "runner" and capacity.runner_reserves_job(pool):
            asked = capacity.runner_size(pool)
        for at, _ in find(container, "resources.requests.cpu|memory", path):
            setting = f"docker.{at[-1]}" if called == "docker" else at[-1]
            yield Problem(at, f"would not be counted when nodes are sized; set {setting} instead")
        for key, read, least, shown in (
            ("cpu", read_cpu, asked.cpu, f"{asked.cpu:g}"),
            ("memory", read_bytes, asked.memory, f"{asked.memory / instances.GIB:g}Gi"),
        ):
            for at, limit in find(container, f"resources.limits.{key}", path):
                with suppress(ValueError):  # Kubernetes has more spellings than the settings do.
                    if read(limit).amount < round(least, 3):
                        yield Problem(at, f"is below the container's request of {shown}; raise it, or ask for less")


def node_labels(settings: Settings, name: str, pool: Pool) -> Iterator[Problem]:
    for path, _ in find(pool.pod, "spec.nodeSelector.*"):
        if node_source(settings) != "theirs" and not _NODE_LABELS.fullmatch(str(path[-1])):
            yield Problem(path, "is a label that none of the pool's nodes has; remove it, and use instanceTypes")


POOL_ALONE = (containers, resources)
POOL_IN_STACK = (node_labels,)
