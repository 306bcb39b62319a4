"""The VPC, and the way out of it."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from eks_runners.settings.model import Settings
from eks_runners.settings.problems import Problem
from eks_runners.spec import capacity

ZONES_WITHOUT_EKS = ("cac1-az3", "use1-az3", "usw1-az2")
RESERVED_ADDRESSES = 5
"""What AWS keeps of every subnet."""
_DOCKER_BRIDGE = IPv4Network("172.17.0.0/16")


def existing_network(settings: Settings) -> Iterator[Problem]:
    network = settings.network
    if network.existing and not settings.cluster.existing:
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


def zones(settings: Settings) -> Iterator[Problem]:
    for zone in settings.network.zones if isinstance(settings.network.zones, tuple) else ():
        if zone in ZONES_WITHOUT_EKS:
            yield Problem(("network", "zones"), f"has {zone}, where EKS puts no control plane; choose another")
        elif "-az" not in zone and zone[:-1] != settings.region:
            yield Problem(("network", "zones"), f"has {zone}, which is not in {settings.region}; choose one that is")


def addresses(settings: Settings) -> Iterator[Problem]:
    if not _creates_vpc(settings):
        return
    network = settings.network
    subnet = IPv4Network(network.cidr).num_addresses // 8
    if subnet < 16:
        yield Problem(
            ("network", "cidr"), f"is {network.cidr}, too small for eight subnets of /28; use a /25 or larger"
        )
        return
    room = (network.zones if isinstance(network.zones, int) else len(network.zones)) * (subnet - RESERVED_ADDRESSES)
    if room < (needed := capacity.addresses_needed(list(settings.pools.values()))):
        yield Problem(
            ("network", "cidr"),
            f"is {network.cidr}, whose node subnets hold {room} addresses, but the pools need {needed} at their max; "
            "use a larger range or more zones, or lower max",
        )


def docker_bridge(settings: Settings) -> Iterator[Problem]:
    overlaps = _creates_vpc(settings) and IPv4Network(settings.network.cidr).overlaps(_DOCKER_BRIDGE)
    if overlaps and any(pool.containers == "dind" for pool in settings.pools.values()):
        message = f"overlaps Docker's own {_DOCKER_BRIDGE}, so dind containers could not reach the VPC; choose another"
        yield Problem(("network", "cidr"), message)


def proxy(settings: Settings) -> Iterator[Problem]:
    if settings.egress.no_proxy and not settings.egress.proxy:
        yield Problem(("egress", "noProxy"), "does nothing without egress.proxy; set that, or remove it")


STACK = (existing_network, zones, addresses, docker_bridge, proxy)
