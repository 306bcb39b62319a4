"""Work volumes for kubernetes-mode pools. A new EKS cluster has neither a driver nor a default StorageClass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi
import pulumi_kubernetes as k8s

from eks_runners.aws.cluster import Cluster
from eks_runners.aws.context import AwsContext


@dataclass(frozen=True)
class StorageClassRef:
    name: str
    ready: Sequence[pulumi.Resource] = ()
    """What must exist for a volume to be made, and later deleted."""
    is_ours: bool = False
    """Whether `WorkStorage` made it, so that a pool can have a copy with its own tags."""

    def tagged(self, name: str, parent: pulumi.Resource, namespace: str, tags: Mapping[str, str]) -> "StorageClassRef":
        if not (self.is_ours and tags):
            return self
        class_name = f"{self.name}-{namespace}"
        return StorageClassRef(class_name, [*self.ready, _storage_class(name, parent, class_name, tags)])


def _storage_class(
    name: str, parent: pulumi.Resource, class_name: str, tags: Mapping[str, str]
) -> k8s.storage.v1.StorageClass:
    tagged = {f"tagSpecification_{n}": f"{key}={tags[key]}" for n, key in enumerate(sorted(tags), 1)}
    return k8s.storage.v1.StorageClass(
        f"{name}-class",
        metadata={"name": class_name},
        provisioner="ebs.csi.aws.com",
        parameters={"type": "gp3", "encrypted": "true", **tagged},
        volume_binding_mode="WaitForFirstConsumer",  # The volume must be in its node's zone.
        reclaim_policy="Delete",
        opts=pulumi.ResourceOptions(parent=parent),
    )


@dataclass(frozen=True, kw_only=True)
class WorkStorageArgs:
    cluster: Cluster
    """The cluster to install it on."""
    context: AwsContext = field(default_factory=AwsContext)
    """Tags, and the path and boundary of roles."""


class WorkStorage(pulumi.ComponentResource):
    """The EBS driver on a role of its own, and a class of encrypted gp3 volumes."""

    def __init__(self, name: str, args: WorkStorageArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("eks-runners:index:WorkStorage", name, None, args.cluster.system.on_its_cluster(opts))
        cluster, class_name = args.cluster, "eks-runners-work"
        self.driver = cluster.addon(
            "aws-ebs-csi-driver",
            role=cluster.addon_role("ebs", "ebs-csi-controller-sa", "service-role/AmazonEBSCSIDriverPolicy"),
            values={"controller": {"extraVolumeTags": dict(args.context.tags)}} if args.context.tags else None,
            after=[cluster.dns],  # Its controller needs a node and must resolve STS.
        )
        self.storage_class = _storage_class(name, self, class_name, {})
        self.ref = StorageClassRef(class_name, [self.driver, self.storage_class], is_ours=True)
        self.register_outputs({"storageClass": class_name})
