"""What a change means for the people who use the runners, and for what their jobs can reach."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Any

from eks_runners.graph import SECRET, UNKNOWN
from eks_runners.review.change import Change, Consequence, Step
from eks_runners.review.markdown import code
from eks_runners.review.network import ingress_rules
from eks_runners.review.pools import DeclaredRunners, find_runners, pod_template
from eks_runners.review.privileges import privilege_changes
from eks_runners.review.rules import violations
from eks_runners.review.values import CLUSTER, NODE_GROUP, RELEASE, at, chart, differences, is_hidden, is_inside, items

CLASSES = {
    "policy-violated": "A policy rule is broken",
    "cluster-replaced": "The cluster is replaced",
    "protection-removed": "The cluster loses its protection",
    "label-removed": "A runs-on label disappears",
    "trust-widened": "Trust widens",
    "endpoint-opened": "The endpoint opens",
    "rights-gained": "A role gains rights",
    "rights-lost": "A role loses rights",
    "pool-paused": "A pool pauses",
    "nodes-replaced": "Nodes are replaced",
    "pool-restarted": "A pool restarts",
    "credential-rotated": "A GitHub credential changes",
    "version-changed": "A version changes",
}
"""What `--fail-on` takes, with each one's heading, in the report's order."""
_DONE = {"replace": "replaced", "delete": "deleted"}
_DRIFTS = {"EC2NodeClass": ("spec",), "NodePool": ("spec", "template")}
"""Karpenter replaces the nodes that no longer match this part of an object."""


def consequences(change: Change) -> list[Consequence]:
    """In the order of CLASSES. What an unknown value might bring about is included, and says that it is unknown."""
    found = [Consequence("policy-violated", code(each)) for each in violations(change.after, is_whole=change.is_whole)]
    found += [*_pools(change), *privilege_changes(change)]
    for step in change.steps.values():
        for read in (_cluster, _cluster_update, _endpoint, _nodes, _credential, _version):
            found += read(step)
    return sorted(dict.fromkeys(found), key=lambda each: list(CLASSES).index(each.kind))


def _because(step: Step) -> str:
    return f" because of {', '.join(map(code, step.reasons))}" if step.reasons else ""


def _cluster(step: Step) -> Iterator[Consequence]:
    if not (step.old and step.op in _DONE):
        return
    name, done = code(step.old.inputs.get("name", step.old.name)), f"{_DONE[step.op]}{_because(step)}"
    if step.old.type == CLUSTER:
        yield Consequence("cluster-replaced", f"The cluster {name} is {done}. Every pool stops, and running jobs fail.")
    elif step.old.kind in ("Vpc", "Subnet") and is_inside(step.old, "Network") and (step.new or step.old.kind == "Vpc"):
        text = f"The network under it is {_DONE[step.op]}, but EKS cannot move a cluster to another VPC or other zones."
        yield Consequence("cluster-replaced", text)
    elif step.old.type == "pulumi:providers:kubernetes" and step.new:
        yield Consequence("cluster-replaced", "Every Kubernetes object is made again, as on another cluster.")


def _cluster_update(step: Step) -> Iterator[Consequence]:
    if not (step.old and step.new and step.op == "update" and step.old.type == CLUSTER):
        return
    old, new = step.old.inputs, step.new.inputs
    before, after = (sorted(map(str, items(at(inputs, "vpcConfig", "subnetIds")))) for inputs in (old, new))
    if before != after:
        text = "The cluster may get other subnets. EKS refuses any that are not in its VPC and in exactly its zones."
        yield Consequence("cluster-replaced", text)
    if old.get("deletionProtection") is True and new.get("deletionProtection") is not True:
        yield Consequence("protection-removed", f"{code(old.get('name'))} can then be destroyed or replaced.")


def _endpoint(step: Step) -> Iterator[Consequence]:
    def public(inputs: Any) -> list[str]:
        config = at(inputs, "vpcConfig")
        is_open = at(config, "endpointPublicAccess")
        if not inputs or is_open is False:
            return []
        return [UNKNOWN] if is_hidden(is_open) else items(at(config, "publicAccessCidrs")) or ["0.0.0.0/0"]

    if step.new is None:
        return
    if step.new.type == CLUSTER and (opened := _beyond(public(step.new.inputs), public(step.old and step.old.inputs))):
        yield Consequence("endpoint-opened", f"The Kubernetes API becomes reachable from {opened}.")
    for rule in ingress_rules(step.new):
        earlier = [
            cidr
            for old in (ingress_rules(step.old) if step.old else ())
            if old.ports == rule.ports
            for cidr in old.cidrs
        ]
        if opened := _beyond(list(rule.cidrs), earlier):
            yield Consequence("endpoint-opened", f"{code(step.new.name)} admits {opened} on {code(rule.ports)}.")


def _beyond(new: list[str], old: list[str]) -> str:
    """The ranges that none of the old ones holds."""

    def holds(outer: str, inner: str) -> bool:
        try:
            return ipaddress.ip_network(inner, False).subnet_of(ipaddress.ip_network(outer, False))  # type: ignore[arg-type]
        except (TypeError, ValueError):
            return outer == "0.0.0.0/0" or outer == inner != UNKNOWN

    return ", ".join(code(cidr) for cidr in new if not any(holds(outer, cidr) for outer in old))


def _nodes(step: Step) -> Iterator[Consequence]:
    if not step.old:
        return
    name = code(step.old.name)
    if step.old.type == NODE_GROUP:
        if step.op in _DONE:
            text = f"The node group {name} is {_DONE[step.op]}{_because(step)}. Jobs on its nodes may be cut off."
            yield Consequence("nodes-replaced", text)
        elif rolled := _differing(step, ("version",), ("releaseVersion",), ("launchTemplate", "version")):
            yield Consequence("nodes-replaced", f"The node group {name} rolls its nodes, because of {rolled}.")
    elif step.old.kind in _DRIFTS and step.old.type.startswith("kubernetes:karpenter."):
        if step.op in _DONE and step.old.kind == "NodePool":
            yield Consequence("nodes-replaced", f"{name} is {_DONE[step.op]}, and Karpenter removes its nodes.")
        elif step.op == "update" and (drift := _differing(step, _DRIFTS[step.old.kind])):
            yield Consequence("nodes-replaced", f"Karpenter replaces the nodes that no longer match {name}: {drift}.")


def _differing(step: Step, *prefixes: tuple[str, ...]) -> str:
    """The first few changed inputs under the prefixes."""
    changed = differences(step.old.inputs, step.new.inputs) if step.old and step.new else {}
    found = [
        code(".".join(path)) + (" (unknown)" if new == UNKNOWN else "")
        for path, (_, new) in changed.items()
        if any(path[: len(prefix)] == prefix[: len(path)] for prefix in prefixes)
    ]
    return ", ".join(found[:3]) + (f" and {len(found) - 3} more" if found[3:] else "")


def _credential(step: Step) -> Iterator[Consequence]:
    resource = step.resource
    if resource.kind == "Secret" and is_inside(resource) and step.op == "update" and step.reasons != ("metadata",):
        namespace = code(at(resource.inputs, "metadata", "namespace"))
        text = f"The credential in {namespace} changes. Whatever holds the old one restarts; runners keep running."
        yield Consequence("credential-rotated", text)


def _version(step: Step) -> Iterator[Consequence]:
    key = {CLUSTER: "version", RELEASE: "version", "aws:eks/addon:Addon": "addonVersion"}.get(step.resource.type)
    if key and step.old and step.new and (old := step.old.inputs.get(key)) != (new := step.new.inputs.get(key)):
        name = chart(step.new) or step.new.inputs.get("addonName")
        text = f"{code(name) if name else 'Kubernetes'}: {code(old)} to {code(new)}."
        minors = re.fullmatch(r"1\.(\d+) 1\.(\d+)", f"{old} {new}")
        if step.new.type == CLUSTER and minors and int(minors[2]) != int(minors[1]) + 1:
            text += " A cluster is upgraded one minor version at a time, and this is not the next."
        yield Consequence("version-changed", text)


def _pools(change: Change) -> Iterator[Consequence]:
    before, after = find_runners(change.before), find_runners(change.after)
    for key, old in before.items():
        yield from _labels(old, list(after.values()))
        if new := after.get(key):
            yield from _pause(old, new)
            yield from _restart(old, new, change)


def _labels(old: DeclaredRunners, pools: list[DeclaredRunners]) -> Iterator[Consequence]:
    """A label lives on if any pool offers it to the same repositories, or to their whole organization."""
    near = [pool for pool in pools if f"{old.scope}/".lower().startswith(f"{pool.scope}/".lower())]
    offered = {label.lower() for pool in near for label in pool.labels}
    same_pool = [pool for pool in pools if pool.component == old.component]
    unsure = any(is_hidden(value) for pool in same_pool for value in (pool.scope, *pool.labels))
    if lost := ", ".join(code(label) for label in old.labels if label.lower() not in offered):
        fate = "may get no runner: the new value is unknown" if unsure else "get no runner, and wait in the queue"
        yield Consequence("label-removed", f"Jobs of {code(old.scope)} that ask for {lost} {fate}.")
    still = {label.lower() for pool in near if pool.is_self_hosted for label in pool.labels}
    if old.is_self_hosted and (paired := ", ".join(code(x) for x in old.labels if x.lower() in offered - still)):
        jobs = f"Jobs of {code(old.scope)} that ask for `self-hosted` beside {paired}"
        yield Consequence("label-removed", f"{jobs} get no runner: a scale set does not have that label.")


def _pause(old: DeclaredRunners, new: DeclaredRunners) -> Iterator[Consequence]:
    if old.maximum != 0 and new.maximum in (0, UNKNOWN):
        text = "takes no new jobs" if new.maximum == 0 else "may pause: its maximum is unknown"
        yield Consequence("pool-paused", f"{code(new.title)} {text}.")


def _restart(old: DeclaredRunners, new: DeclaredRunners, change: Change) -> Iterator[Consequence]:
    if not (old.resource and new.resource and (step := change.steps.get(new.resource.urn))):
        return
    if pod_template(new.resource) == SECRET:  # Old and new then read alike.
        text = f"The settings of {code(new.title)} change, but they are secret, so this is unknown."
        yield from (
            Consequence(kind, text) for kind in ("label-removed", "trust-widened", "pool-paused", "pool-restarted")
        )
    old_version, new_version = (str(runners.inputs.get("version")) for runners in (old.resource, new.resource))
    # Mocks cannot see the marker through which a new minor version replaces every scale set.
    if step.op != "update" or old_version.rpartition(".")[0] != new_version.rpartition(".")[0]:
        yield Consequence("pool-restarted", f"{code(new.title)} is removed and made again, and jobs wait meanwhile.")
    elif why := _differing(step, ("spec", "template"), ("values", "template")):
        yield Consequence("pool-restarted", f"{code(new.title)} gets new runners, because of {why}.")
