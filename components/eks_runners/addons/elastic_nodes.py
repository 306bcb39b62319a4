"""Nodes of a pool's own that come and go with its runners."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pulumi
import pulumi_kubernetes as k8s

from eks_runners.addons.karpenter import Karpenter
from eks_runners.aws.context import AwsContext
from eks_runners.aws.node_group import ROOT_DEVICE
from eks_runners.aws.placement import Placement
from eks_runners.iam.documents import Json
from eks_runners.settings import Pool, names
from eks_runners.spec import capacity


@dataclass(frozen=True, kw_only=True)
class ElasticNodesArgs:
    node_pool_name: str
    """Names the NodePool, and is the value of the nodes' label and taint."""
    pool: Pool
    """Its sizes, `arch`, `capacity` and `max` decide the nodes."""
    karpenter: Karpenter | str
    """The stack's Karpenter, or the name of an EC2NodeClass of one that the cluster has already."""
    after: Sequence[pulumi.Resource] = ()
    """What must outlast the nodes, such as the volume driver: Karpenter keeps a node until its volumes detach."""
    context: AwsContext = field(default_factory=AwsContext)
    """Tags, and the path and boundary of roles."""


class ElasticNodes(pulumi.ComponentResource):
    """A NodePool that no other pool's pods land on, sized and limited by the pool's settings."""

    def __init__(self, name: str, args: ElasticNodesArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("eks-runners:index:ElasticNodes", name, None, opts)
        timeouts = pulumi.CustomTimeouts(delete=f"{_drain_minutes(args.pool) + 10}m")
        metadata = {"name": args.node_pool_name}
        self.node_class: k8s.apiextensions.CustomResource | None = None
        if isinstance(args.karpenter, Karpenter):
            self.node_class = k8s.apiextensions.CustomResource(
                f"{name}-class",
                api_version="karpenter.k8s.aws/v1",
                kind="EC2NodeClass",
                # Ready means that Karpenter has found the subnets and passed a dry run of a launch.
                metadata=metadata | {"annotations": {"pulumi.com/waitFor": "condition=Ready"}},
                spec=_node_class(args, args.karpenter),
                # Only the controller terminates its instances and clears the finalizers.
                opts=pulumi.ResourceOptions(parent=self, depends_on=[args.karpenter.release], custom_timeouts=timeouts),
            )
        own = {names.POOL_LABEL: args.node_pool_name}
        # The class's finalizer waits for nodes that go only with the NodePool.
        needs = [*([self.node_class] if self.node_class else ()), *args.after]
        self.node_pool = k8s.apiextensions.CustomResource(
            f"{name}-pool",
            api_version="karpenter.sh/v1",
            kind="NodePool",
            metadata=metadata,
            spec=_node_pool(args.pool, own, args.karpenter if isinstance(args.karpenter, str) else args.node_pool_name),
            opts=pulumi.ResourceOptions(parent=self, depends_on=needs, custom_timeouts=timeouts),
        )
        self.placement = Placement(node_selector=own, taints=own, ready=[self.node_pool])
        self.register_outputs({})


def _drain_minutes(pool: Pool) -> int:
    return pool.max_job_minutes + 60


def _node_class(args: ElasticNodesArgs, karpenter: Karpenter) -> Json:
    size = capacity.volume_gib(args.pool, capacity.workspaces_per_node(args.pool))
    disk = {"volumeSize": f"{size}Gi", "volumeType": "gp3", "encrypted": True, "deleteOnTermination": True}
    return {
        "instanceProfile": karpenter.instance_profile.name,
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": [{"id": subnet_id} for subnet_id in karpenter.node_home.subnet_ids],
        "securityGroupSelectorTerms": [{"id": karpenter.node_home.security_group_id}],
        "metadataOptions": {"httpEndpoint": "enabled", "httpTokens": "required", "httpPutResponseHopLimit": 1},
        "blockDeviceMappings": [{"deviceName": ROOT_DEVICE, "ebs": disk}],
        "tags": args.context.named(args.node_pool_name),
    }


def _node_pool(pool: Pool, own: dict[str, str], node_class: str) -> Json:
    def one_of(key: str, *values: str) -> Json:
        return {"key": key, "operator": "In", "values": list(values)}

    modern = [
        one_of("karpenter.k8s.aws/instance-category", "c", "m", "r"),
        {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["4"]},
    ]
    requirements = [
        one_of("kubernetes.io/os", "linux"),
        one_of("kubernetes.io/arch", pool.arch),
        # Karpenter prefers spot where both are allowed, and falls back when there is none.
        one_of("karpenter.sh/capacity-type", *sorted({pool.capacity, "on-demand"})),
        *([one_of("node.kubernetes.io/instance-type", *pool.instance_types)] if pool.instance_types else modern),
    ]
    cores = capacity.cpu_limit(pool)
    return {
        "template": {
            "metadata": {"labels": own},
            "spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": node_class},
                "requirements": requirements,
                "taints": [{"key": key, "value": value, "effect": "NoSchedule"} for key, value in own.items()],
                "expireAfter": "336h",
                # Runner pods block a drain. This bounds how long an idle one can, and outlasts any job under way.
                "terminationGracePeriod": f"{_drain_minutes(pool)}m",
            },
        },
        # The default budget would let only a tenth of the empty nodes go at a time.
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m", "budgets": [{"nodes": "100%"}]},
        "limits": {"cpu": str(cores)} if cores else {"nodes": str(capacity.node_limit(pool))},
    }
