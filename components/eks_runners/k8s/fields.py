"""Small pieces of pods and containers."""

from collections.abc import Mapping
from typing import Any

from eks_runners.iam.documents import Json


def literal(text: str) -> str:
    """`text` as a container's command or variable must spell it: the kubelet expands `$(NAME)` and `$$`."""
    return text.replace("$", "$$")


def env_list(values: Mapping[str, Any]) -> list[Json]:
    """A value may be an Output, which is passed on as it is."""
    return [{"name": name, "value": literal(v) if isinstance(v, str) else v} for name, v in sorted(values.items())]


def field_env(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def requests(cpu: str, memory: str) -> Json:
    return {"requests": {"cpu": str(cpu), "memory": str(memory)}}


def mounts(paths: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


def node_choice(spec: Mapping[str, Any]) -> Json:
    """The fields that pick nodes, from a pod's spec or from a chart's values."""
    choice = {key: spec[key] for key in ("nodeSelector", "tolerations") if spec.get(key)}
    affinity = (spec.get("affinity") or {}).get("nodeAffinity")
    return choice | ({"affinity": {"nodeAffinity": affinity}} if affinity else {})
