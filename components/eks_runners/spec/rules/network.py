"""The VPC, and the way out of it."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from eks_runners.settings.model import Settings
from eks_runners.settings.problems import Problem
from eks_runners.spec import capacity
from eks_runners.spec.stack import StackSpec

ZONES_WITHOUT_EKS = ("cac1-az3", "use1-az3", "usw1-az2")
RESERVED_ADDRESSES = 5
"""What AWS keeps of every subnet."""
_DOCKER_BRIDGE = IPv4Network("172.17.0.0/16")


def existing_network(stack: StackSpec) -> Iterator[Problem]:
    network = stack.settings.network
    if network.existing and not stack.settings.cluster.existing:
        for key in network.given("cidr", "zones", "nat", "endpoints"):
            yield Problem(
                ("network", key), "does nothing with network.existing, which the stack does not own; remove it"
            )
        if len(network.existing.subnet_ids) < 2:
            yield Problem(
                ("network", "existing", "subnetIds"), "has fewer than the two zones that EKS needs; add a subnet"
            )


def _creates_vpc(settings: Settings) -> bool:
    return not settings.cluster.existing and not settings.network.existing


def zones(stack: StackSpec) -> Iterator[Problem]:
    for zone in stack.settings.network.zones if isinstance(stack.settings.network.zones, tuple) else ():
        if zone in ZONES_WITHOUT_EKS:
            yield Problem(("network", "zones"), f"has {zone}, where EKS puts no control plane; choose another")
        elif "-az" not in zone and zone[:-1] != stack.settings.region:
            yield Problem(
                ("network", "zones"), f"has {zone}, which is not in {stack.settings.region}; choose one that is"
            )


def addresses(stack: StackSpec) -> Iterator[Problem]:
    if not _creates_vpc(stack.settings):
        return
    network = stack.settings.network
    subnet = IPv4Network(network.cidr).num_addresses // 8
    if subnet < 16:
        yield Problem(
            ("network", "cidr"), f"is {network.cidr}, too small for eight subnets of /28; use a /25 or larger"
        )
        return
    room = (network.zones if isinstance(network.zones, int) else len(network.zones)) * (subnet - RESERVED_ADDRESSES)
    if room < (needed := capacity.addresses_needed(stack)):
        yield Problem(
            ("network", "cidr"),
            f"is {network.cidr}, whose node subnets hold {room} addresses, but the pools need {needed} at their max; "
            "use a larger range or more zones, or lower max",
        )


def docker_bridge(stack: StackSpec) -> Iterator[Problem]:
    overlaps = _creates_vpc(stack.settings) and IPv4Network(stack.settings.network.cidr).overlaps(_DOCKER_BRIDGE)
    if overlaps and any("docker" in pool.main.containers for pool in stack.pools.values()):
        message = f"overlaps Docker's own {_DOCKER_BRIDGE}, so dind containers could not reach the VPC; choose another"
        yield Problem(("network", "cidr"), message)


def proxy(stack: StackSpec) -> Iterator[Problem]:
    if stack.settings.egress.no_proxy and not stack.settings.egress.proxy:
        yield Problem(("egress", "noProxy"), "does nothing without egress.proxy; set that, or remove it")


STACK = (existing_network, zones, addresses, docker_bridge, proxy)
