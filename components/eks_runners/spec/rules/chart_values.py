"""Helm values that the stack must keep for itself, and values for charts that it does not install."""

from collections.abc import Iterator, Mapping

from pydantic.alias_generators import to_camel

from eks_runners.settings.model import Pool
from eks_runners.settings.problems import KeyPath, Problem, warning
from eks_runners.spec.addons import ADDONS
from eks_runners.spec.stack import StackSpec

# Each value's path, with the cure.
_REMOVE = "remove it"
_SCALE_SET = {
    "template": "use pod",
    "containerMode": "use containers",
    "githubConfigUrl": "use scope",
    "githubConfigSecret": "use github",
    "keyVault": "use github",
    "runnerScaleSetName": "use runsOn",
    "runnerGroup": "use group",
    "scaleSetLabels": "use labels",
    "minRunners": "use min",
    "maxRunners": "use max",
    "controllerServiceAccount": _REMOVE,
    "namespaceOverride": _REMOVE,
}


def _reserved(values: object, reserved: Mapping[str, str], path: KeyPath) -> Iterator[Problem]:
    for dotted, cure in reserved.items():
        value, reached = values, path
        for key in dotted.split("."):
            if not isinstance(value, Mapping):
                yield Problem(reached, "would replace a map that the stack fills; write a map or remove it")
                break
            if key not in value:
                break
            value, reached = value[key], (*reached, key)
        else:
            yield Problem(reached, f"has to agree with the rest of the stack, which therefore decides it; {cure}")


def _placement(values: Mapping[str, object], path: KeyPath, *below: str) -> Iterator[Problem]:
    """The checks' pods copy the placement that is written here, or `below` here."""
    for key in below[:1] or ("affinity", "nodeSelector"):
        value = values.get(key) or {}
        if not isinstance(value, Mapping):
            yield Problem((*path, key), "is a map in the chart; write a map or remove it")
        elif below:
            yield from _placement(value, (*path, key), *below[1:])


def scale_set_values(name: str, pool: Pool) -> Iterator[Problem]:
    if pool.controller == "scale-set":
        yield from _reserved(pool.helm_values, _SCALE_SET, ("helmValues",))
        yield from _placement(pool.helm_values, ("helmValues",), "listenerTemplate", "spec")


def controller_values(stack: StackSpec) -> Iterator[Problem]:
    for chart, addon in ADDONS.items():
        values = getattr(stack.settings.helm_values, chart)
        yield from _reserved(values, addon.reserved_values, ("helmValues", to_camel(chart)))
    yield from _placement(stack.settings.helm_values.community, ("helmValues", "community"))


def unused_charts(stack: StackSpec) -> Iterator[Problem]:
    installed, message = stack.addons, "is for a chart that this stack does not install; remove it"
    for chart, addon in ADDONS.items():
        if chart not in installed:
            for key in stack.settings.helm_values.given(chart):
                yield warning(("helmValues", key), message)
            for key in stack.settings.versions.given(addon.version_key):
                yield warning(("versions", key), message)


POOL_ALONE = (scale_set_values,)
STACK = (controller_values, unused_charts)
