"""Whether a pool's runners can ever be scheduled, on the kind of nodes that the cluster has."""

from collections.abc import Iterator
from typing import Literal

from eks_runners.settings.model import Pool, Settings
from eks_runners.settings.problems import Problem, warning
from eks_runners.spec import capacity, instances
from eks_runners.spec.instances import GIB

_LARGEST_NODE = instances.Size(192, 1536 * GIB)
"""An r-family 48xlarge, the largest of the families that Karpenter chooses from."""
_LARGEST_VOLUME_GIB = 59_000
"""What an EC2NodeClass accepts, a little under EBS's own limit."""
_NODES_PER_GROUP = 450
_MANAGED_POOLS = 29
"""EKS's default quota is 30 node groups, and the controllers take one."""


def node_source(settings: Settings) -> Literal["karpenter", "managed", "theirs"]:
    """`theirs` means an existing cluster's own nodes, which the stack neither sizes nor taints."""
    if existing := settings.cluster.existing:
        return "karpenter" if existing.karpenter else "theirs"
    return settings.cluster.nodes


def _needs(pool: Pool) -> str:
    size = capacity.runner_size(pool)
    extra = {"dind": " with its Docker daemon", "kubernetes": " with its job pod", "none": ""}[pool.containers]
    return f"one runner ({size.cpu:g} cores and {size.memory / GIB:.4g}Gi{extra})"


def instance_types(name: str, pool: Pool) -> Iterator[Problem]:
    for index, kind in enumerate(pool.instance_types):
        if (arch := instances.instance_arch(kind)) != pool.arch:
            message = f"is {kind}, which is {arch}, but arch is {pool.arch}; change one of them"
            yield Problem(("instanceTypes", index), message)
        elif (size := instances.instance_size(kind)) and not size.holds(capacity.runner_size(pool)):
            message = f"is {kind}, too small for {_needs(pool)} beside the system; choose a larger type or ask for less"
            yield Problem(("instanceTypes", index), message)


def fits_a_node(settings: Settings, name: str, pool: Pool) -> Iterator[Problem]:
    source = node_source(settings)
    if source == "theirs" or pool.instance_types:
        return
    fits = capacity.instance_types(pool) if source == "managed" else _LARGEST_NODE.holds(capacity.runner_size(pool))
    if not fits:
        yield Problem((), f"no default node holds {_needs(pool)}; lower cpu or memory, or name larger instanceTypes")


def fits_a_volume(settings: Settings, name: str, pool: Pool) -> Iterator[Problem]:
    source = node_source(settings)
    runners = max(1, min(capacity.runners_per_node(pool), pool.max)) if source == "managed" else 1
    if source != "theirs" and (size := capacity.volume_gib(pool, runners)) > _LARGEST_VOLUME_GIB:
        yield Problem(
            ("disk",), f"needs node disks of {size}Gi, and an EBS volume ends at {_LARGEST_VOLUME_GIB}Gi; lower it"
        )


def managed_group(settings: Settings, name: str, pool: Pool) -> Iterator[Problem]:
    if node_source(settings) != "managed":
        if pool.node_count:
            yield Problem(("nodeCount",), "sizes a managed node group; remove it or write cluster.nodes: managed")
        return
    if pool.capacity == "spot":
        message = (
            "is spot, and a managed group has no fall-back to on-demand; list several instanceTypes or use Karpenter"
        )
        yield warning(("capacity",), message)
    if not (each := capacity.runners_per_node(pool)):
        return
    if (count := capacity.node_count(pool)) > _NODES_PER_GROUP:
        message = f"needs {count} nodes, and a group's default quota is {_NODES_PER_GROUP}; lower it or use Karpenter"
        yield Problem(("max",), message)
    if count * each < pool.max and all(map(instances.instance_size, pool.instance_types)):
        message = (
            f"holds {count * each} runners, fewer than max ({pool.max}), so the rest would wait; raise it or lower max"
        )
        yield Problem(("nodeCount",), message, is_warning=count * each >= pool.min)


def whose_nodes(settings: Settings, name: str, pool: Pool) -> Iterator[Problem]:
    if node_source(settings) != "theirs":
        if pool.node_selector:
            message = "is for an existing cluster's own nodes, and this pool gets nodes of its own; use instanceTypes"
            yield Problem(("nodeSelector",), message)
        return
    for key in pool.given("capacity", "instance_types"):
        message = "does nothing on an existing cluster's own nodes; use nodeSelector, or set cluster.existing.karpenter"
        yield Problem((key,), message)
    if pool.containers == "dind" and not pool.node_selector:
        yield warning(
            ("nodeSelector",),
            "is missing, so privileged dind pods can land beside any workload and take over its node; "
            "select nodes kept for this pool, or write containers: kubernetes",
        )


def system_nodes(settings: Settings) -> Iterator[Problem]:
    kind = settings.cluster.system_instance_type
    if (size := instances.instance_size(kind)) and size.memory < 4 * GIB:
        message = f"is {kind}, too small for the controllers; choose 4 GiB or more, such as t4g.medium"
        yield Problem(("cluster", "systemInstanceType"), message)


def group_quota(settings: Settings) -> Iterator[Problem]:
    if node_source(settings) == "managed" and len(settings.pools) > _MANAGED_POOLS:
        yield Problem(
            ("cluster", "nodes"),
            f"is managed, and EKS's default quota of node groups allows {_MANAGED_POOLS} pools, "
            f"not {len(settings.pools)}; write karpenter",
        )


POOL_ALONE = (instance_types,)
POOL_IN_STACK = (fits_a_node, fits_a_volume, managed_group, whose_nodes)
STACK = (system_nodes, group_quota)
