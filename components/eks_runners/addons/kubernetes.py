"""Small pieces of Kubernetes objects that several components use."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pulumi
import pulumi_kubernetes as k8s

from eks_runners.iam.documents import Json
from eks_runners.iam.trust import ServiceAccountRef


def literal(text: str) -> str:
    """`text` as a container's command or variable must spell it: the kubelet expands `$(NAME)` and `$$`."""
    return text.replace("$", "$$")


def env_list(values: Mapping[str, pulumi.Input[str]]) -> list[Json]:
    return [{"name": name, "value": literal(v) if isinstance(v, str) else v} for name, v in sorted(values.items())]


def field_env(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def requests(cpu: str, memory: str) -> Json:
    return {"requests": {"cpu": str(cpu), "memory": str(memory)}}


def node_choice(spec: Mapping[str, Any]) -> Json:
    """The fields that pick nodes, from a pod's spec or from a chart's values."""
    choice = {key: spec[key] for key in ("nodeSelector", "tolerations") if spec.get(key)}
    affinity = (spec.get("affinity") or {}).get("nodeAffinity")
    return choice | ({"affinity": {"nodeAffinity": affinity}} if affinity else {})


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
