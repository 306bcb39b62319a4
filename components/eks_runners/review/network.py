"""The ingress rules in a graph, whichever of the AWS provider's three resources holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from eks_runners.graph import UNKNOWN, Graph, Resource
from eks_runners.review.values import at, is_hidden, is_inside, items


@dataclass(frozen=True)
class Ingress:
    group: Any
    """The id of the security group that it belongs to."""
    protocol: str
    first: Any
    last: Any
    cidrs: tuple[str, ...]
    source_groups: tuple[str, ...]

    @property
    def ports(self) -> str:
        if self.protocol in ("-1", "all"):
            return "every port"
        return f"{self.protocol} port {self.first}" + ("" if self.first == self.last else f" to {self.last}")

    def admits(self, sources: Sequence[Any], group: Any, port: Any) -> bool:
        """False only if it certainly keeps these groups from the group's TCP port. A range may hold any source."""

        def may_be(actual: Any, wanted: Any) -> bool:
            return wanted is None or is_hidden(actual) or is_hidden(wanted) or bool(actual == wanted)

        numbers = all(isinstance(each, int | float) for each in (self.first, self.last))
        in_range = not (numbers and str(port).isdigit()) or self.first <= int(port) <= self.last
        from_source = bool(self.cidrs) or any(may_be(a, b) for a in self.source_groups for b in sources)
        on_port = self.protocol in ("-1", "all") or (self.protocol in ("tcp", "6", UNKNOWN) and in_range)
        return may_be(self.group, group) and from_source and on_port


def ingress_rules(resource: Resource) -> list[Ingress]:
    inputs = resource.inputs
    if resource.type == "aws:ec2/securityGroup:SecurityGroup":
        return [_read(resource.outputs.get("id", UNKNOWN), block) for block in items(inputs.get("ingress"))]
    if resource.kind == "SecurityGroupIngressRule" or (resource.kind, inputs.get("type")) == (
        "SecurityGroupRule",
        "ingress",
    ):
        return [_read(inputs.get("securityGroupId"), inputs)]
    return []


def _read(group: Any, rule: Any) -> Ingress:
    def gather(*keys: str) -> tuple[str, ...]:
        return tuple(str(each) for key in keys for each in items(at(rule, key)))

    return Ingress(
        group,
        str(at(rule, "ipProtocol") or at(rule, "protocol")).lower(),
        at(rule, "fromPort"),
        at(rule, "toPort"),
        gather("cidrIpv4", "cidrIpv6", "cidrBlocks", "ipv6CidrBlocks", "prefixListId", "prefixListIds"),
        gather("referencedSecurityGroupId", "sourceSecurityGroupId", "securityGroups"),
    )


def node_security_groups(graph: Graph) -> set[Any]:
    """The id of the first security group of each of our launch templates."""
    templates = filter(is_inside, graph.all("LaunchTemplate"))
    return {group for template in templates for group in items(template.inputs.get("vpcSecurityGroupIds"))[:1]}
