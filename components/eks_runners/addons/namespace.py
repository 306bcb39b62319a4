"""A namespace of the stack's, and the objects that several components put in one."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pulumi
import pulumi_kubernetes as k8s

from eks_runners.features.egress import CA_CONFIG_MAP, CA_KEY
from eks_runners.iam.trust import ServiceAccountRef
from eks_runners.settings import Egress


class Namespace:
    """A namespace, and the way to put objects in it.

    Objects take its name as plain text, so that a preview can show them, and wait for it through `child`.
    """

    def __init__(
        self,
        name: str,
        parent: pulumi.Resource,
        namespace: str,
        *,
        pod_security: Literal["baseline", "privileged"] = "baseline",
        labels: Mapping[str, str] | None = None,
        after: Sequence[pulumi.Resource] = (),
    ) -> None:
        self.name, self._parent = namespace, parent
        all_labels = {"pod-security.kubernetes.io/enforce": pod_security, **(labels or {})}
        self.resource = k8s.core.v1.Namespace(
            f"{name}-namespace",
            metadata={"name": namespace, "labels": all_labels},
            # Deleting it waits for its pods and volume claims, which needs their nodes and drivers.
            opts=pulumi.ResourceOptions(parent=parent, depends_on=after),
        )

    def metadata(self, name: str, **more: Any) -> Any:
        return {"name": name, "namespace": self.name, **more}

    def child(self, *after: pulumi.Resource, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self._parent, depends_on=[self.resource, *after], **options)

    def allow(self, name: str, account: ServiceAccountRef, rules: Sequence[Any]) -> pulumi.Resource:
        """Gives a ServiceAccount `rules` in this namespace, and returns the binding."""
        metadata = self.metadata(account.name)
        role = k8s.rbac.v1.Role(f"{name}-rights", metadata=metadata, rules=rules, opts=self.child())
        return k8s.rbac.v1.RoleBinding(
            f"{name}-rights",
            metadata=metadata,
            role_ref={"api_group": "rbac.authorization.k8s.io", "kind": "Role", "name": account.name},
            subjects=[{"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}],
            opts=self.child(role),  # A binding to a missing Role grants nothing.
        )


def publish_ca(name: str, egress: Egress, namespace: str, opts: pulumi.ResourceOptions) -> list[pulumi.Resource]:
    """The ConfigMap that `outbound` mounts, if there is a CA. Pods cannot start before it exists."""
    if not egress.ca_bundle:
        return []
    return [
        k8s.core.v1.ConfigMap(
            f"{name}-ca",
            metadata={"name": CA_CONFIG_MAP, "namespace": namespace},
            data={CA_KEY: egress.ca_bundle},
            opts=opts,
        )
    ]
