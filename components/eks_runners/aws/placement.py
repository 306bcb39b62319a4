"""Where pods run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi

from eks_runners.iam.documents import Json


@dataclass(frozen=True, kw_only=True)
class Placement:
    """A set of nodes, as a pod asks for it. The default is any untainted node."""

    node_selector: Mapping[str, str] = field(default_factory=dict)
    taints: Mapping[str, str] = field(default_factory=dict)
    """The nodes' `NoSchedule` taints."""
    ready: Sequence[pulumi.Resource] = ()
    """What must exist while pods run there: the nodes, their rules and routes, and DNS."""
    provider: pulumi.ProviderResource | None = None
    """The Kubernetes provider of the nodes' cluster."""
    sizes: Mapping[str, "Placement"] = field(default_factory=dict)
    """For a pool's nodes: those of each of its sizes."""

    def on_its_cluster(self, opts: pulumi.ResourceOptions | None) -> pulumi.ResourceOptions | None:
        """A component's options with this provider, unless they or its parent name a Kubernetes provider."""
        own = opts and opts.provider and opts.provider.package == "kubernetes"
        inherited = opts and opts.parent and opts.parent.get_provider("kubernetes:core/v1:Namespace")
        if self.provider is None or own or inherited:
            return opts
        return pulumi.ResourceOptions.merge(pulumi.ResourceOptions(providers=[self.provider]), opts)

    @property
    def pod_fields(self) -> Json:
        """`nodeSelector` and `tolerations`, as pods and charts spell them."""
        tolerations = [
            {"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"}
            for key, value in self.taints.items()
        ]
        selector = {"kubernetes.io/os": "linux", **self.node_selector}
        return {"nodeSelector": selector} | ({"tolerations": tolerations} if tolerations else {})
