"""How much a pool's runners need, and which nodes hold them."""

import math

from eks_runners.settings.model import Pool
from eks_runners.spec.instances import GIB, VCPUS, Size, instance_size

WARM_ADDRESSES = 2
"""The spare addresses that the CNI holds on each node. Left alone it holds a whole spare interface."""


def runner_size(pool: Pool) -> Size:
    """What one runner takes of a node, with its Docker daemon or its job pod."""
    size = Size(pool.cpu.amount, pool.memory.amount)
    if pool.containers == "none":
        return size
    beside = pool.docker if pool.containers == "dind" else pool.job
    return Size(size.cpu + beside.cpu.amount, size.memory + beside.memory.amount)


def runner_reserves_job(pool: Pool) -> bool:
    """Whether the runner's pod must request its job's size as well.

    The hook in GitHub's image binds the job's pod to the runner's node, past the scheduler, so room must be kept.
    The newer hook in the community image lets the scheduler place it.
    """
    return pool.containers == "kubernetes" and pool.controller == "scale-set"


def instance_types(pool: Pool) -> tuple[str, ...]:
    """The pool's own types, or else the smallest general-purpose ones that hold a runner; none if it is too big."""
    if pool.instance_types:
        return pool.instance_types
    families = ("m6g",) if pool.arch == "arm64" else ("m6i", "m5")
    runner = runner_size(pool)
    fitting = [size for size, cpu in VCPUS.items() if Size(cpu, cpu * 4 * GIB).holds(runner)]
    return tuple(f"{family}.{fitting[0]}" for family in families) if fitting else ()


def runners_per_node(pool: Pool) -> int:
    """On the smallest of the pool's types. A type of unknown size counts as holding one."""
    sizes = [instance_size(name) for name in instance_types(pool)]
    return min((size.holds(runner_size(pool)) if size else 1 for size in sizes), default=0)


def node_count(pool: Pool) -> int:
    """The size of the pool's managed node group."""
    return pool.node_count or max(1, math.ceil(pool.max / max(1, runners_per_node(pool))))


def volume_gib(pool: Pool, runners: int) -> int:
    """A node disk for the system, its images and `runners` workspaces; the kubelet keeps a tenth free."""
    return math.ceil((20 + runners * pool.disk.amount / GIB) / 0.9)


def workspaces_per_node(pool: Pool) -> int:
    """How many runners an elastic node's disk is sized for. Karpenter packs no more onto it."""
    return max(1, min(4, int(100 * GIB // pool.disk.amount)))


def node_limit(pool: Pool) -> int:
    """`max` runners on a node each, and one node that is draining."""
    job_pods_roam = pool.containers == "kubernetes" and not runner_reserves_job(pool)
    return pool.max * (2 if job_pods_roam else 1) + 1


def cpu_limit(pool: Pool) -> int | None:
    """The cores of `node_limit` nodes; None where their size is unknown."""
    sizes = [instance_size(name) for name in pool.instance_types]
    if None in sizes:
        return None
    runner = runner_size(pool)
    # The cheapest node for a runner can be a compute-optimised one, with 2 GiB a core.
    cheapest = next(cpu for cpu in (2**n for n in range(1, 40)) if Size(cpu, cpu * 2 * GIB).holds(runner))
    return node_limit(pool) * int(max((size.cpu for size in sizes if size), default=cheapest))


def system_node_count(instance_type: str, pools: list[Pool], charts: set[str]) -> int:
    """Nodes for the controllers. The CNI's addresses cap a node at 8 pods (medium), 17 (burstable medium) or 29."""
    pods = 2 + sum(3 if chart == "cert_manager" else 1 for chart in charts)  # CoreDNS, and the charts' Deployments.
    pods += 2 * any(pool.containers == "kubernetes" for pool in pools)  # The EBS driver's controller.
    pods += sum(pool.controller == "scale-set" for pool in pools)  # A listener each.
    slots = 29 if not instance_type.endswith(".medium") else 17 if instance_type.startswith("t") else 8
    return math.ceil((pods + 2) / (slots - 4))  # Two spare for rollouts; up to four DaemonSets on each node.


def addresses_needed(pools: list[Pool]) -> int:
    """VPC addresses at full load, with every runner on a node of its own."""
    per_runner = [(1 + WARM_ADDRESSES + 2) + (2 if pool.containers == "kubernetes" else 1) for pool in pools]
    return 24 + sum(2 + pool.max * each for pool, each in zip(pools, per_runner, strict=True))
