"""Work volumes for kubernetes-mode pools. A new EKS cluster has neither a driver nor a default StorageClass."""

from collections.abc import Collection, Mapping, Sequence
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
    tags: Mapping[str, str] | None = None
    """The class's tags, if `WorkStorage` made it. A pool can then have a copy with its own laid over them."""
    driver_tags: Mapping[str, str] = field(default_factory=dict)
    """The tags that the driver puts on every volume, which no class can change."""

    def tagged(self, name: str, parent: pulumi.Resource, namespace: str, tags: Mapping[str, str]) -> "StorageClassRef":
        if self.tags is None or not tags:
            return self
        class_name = f"{self.name}-{namespace}"
        own = _storage_class(name, parent, class_name, {**self.tags, **tags})
        return StorageClassRef(class_name, [*self.ready, own])

    def overrules(self, tags: Mapping[str, str]) -> list[str]:
        return [key for key, value in tags.items() if self.driver_tags.get(key, value) != value]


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
    pool_tag_keys: Collection[str] = ()
    """The keys among the context's tags to which a pool gives another value."""


class WorkStorage(pulumi.ComponentResource):
    """The EBS driver on a role of its own, and a class of encrypted gp3 volumes."""

    def __init__(self, name: str, args: WorkStorageArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("eks-runners:index:WorkStorage", name, None, args.cluster.system.on_its_cluster(opts))
        cluster, class_name = args.cluster, "eks-runners-work"
        # The driver's tags win over a class's, so those that a pool changes go on the classes.
        on_class = {key: value for key, value in args.context.tags.items() if key in args.pool_tag_keys}
        on_driver = {key: value for key, value in args.context.tags.items() if key not in on_class}
        self.driver = cluster.addon(
            "aws-ebs-csi-driver",
            role=cluster.addon_role("ebs", "ebs-csi-controller-sa", "service-role/AmazonEBSCSIDriverPolicy"),
            values={"controller": {"extraVolumeTags": on_driver}} if on_driver else None,
            after=[cluster.dns],  # Its controller needs a node and must resolve STS.
        )
        self.storage_class = _storage_class(name, self, class_name, on_class)
        self.ref = StorageClassRef(class_name, [self.driver, self.storage_class], on_class, on_driver)
        self.register_outputs({"storageClass": class_name})
