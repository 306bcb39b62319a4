"""Moves each problem of a merged pool to the key where its value was written."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from eks_runners.settings.defaults import OVERRIDES, Layers
from eks_runners.settings.model import Settings
from eks_runners.settings.problems import KeyPath, Problem, show, warning

_ABSENT = object()
_POOLS_NAMED = 3


def at_origins(settings: Settings, problems: Iterable[Problem]) -> list[Problem]:
    """The problems, with each that is about a default under `poolDefaults`, once for all the pools that have it."""
    if not settings.layers:
        return list(problems)
    pools: dict[Problem, list[str]] = {}
    for problem in problems:
        section, name = (*problem.path, "", "")[:2]
        if section != "pools" or not (layers := settings.layers.get(str(name))):
            pools.setdefault(problem, [])
            continue
        is_default, path = _origin(layers, problem.path[2:])
        if is_default:
            pools.setdefault(replace(problem, path=("poolDefaults", *path)), []).append(str(name))
        else:
            message = problem.message + _defaults_named(layers, problem.message)
            pools.setdefault(replace(problem, path=("pools", name, *path), message=message), [])
    return [replace(problem, message=problem.message + _pools_named(names)) for problem, names in pools.items()]


def _origin(layers: Layers, path: KeyPath) -> tuple[bool, KeyPath]:
    """Whether the value at a merged pool's path is a default, and its path where it was written."""
    default: Any = layers.defaults
    own: Any = layers.own
    merged: Any = layers.merged
    default_path: KeyPath = ()
    own_path: KeyPath = ()
    for depth, step in enumerate(path):
        steps = step, step
        if all(isinstance(layer, list) for layer in (default, own, merged)) and path[0] in OVERRIDES:
            steps = _index(default, _child(merged, step)), _index(own, _child(merged, step))
        elif not all(isinstance(layer, Mapping) for layer in (default, own, merged)):
            return False, (*own_path, *path[depth:])
        default, own, merged = _child(default, steps[0]), _child(own, steps[1]), _child(merged, step)
        default_path, own_path = (*default_path, steps[0]), (*own_path, steps[1])
        if (own is _ABSENT or (own is None and merged is not None)) and default is not _ABSENT:
            return True, (*default_path, *path[depth + 1 :])
    return False, own_path


def _child(parent: Any, step: str | int) -> Any:
    if isinstance(parent, Mapping):
        return parent.get(step, _ABSENT)
    return parent[step] if isinstance(step, int) and 0 <= step < len(parent) else _ABSENT


def _index(layer: list[Any], item: object) -> int:
    """Where an item of a joined list is in one of its two sources, or -1. Two items of one name became a new map."""
    found = [index for index, each in enumerate(layer) if each is item]
    if not found and isinstance(item, Mapping) and (key := "mountPath" if "mountPath" in item else "name") in item:
        found = [index for index, each in enumerate(layer) if isinstance(each, Mapping) and each.get(key) == item[key]]
    return found[-1] if found else -1


def _defaults_named(layers: Layers, message: str) -> str:
    """A pool's own value may conflict with a key that the reader would look for in the pool in vain."""
    words = set(re.findall(r"\w+", message.partition("; ")[0]))
    keys = [key for key in layers.defaults if key in words and key not in layers.own]
    return f" (poolDefaults sets {', '.join(keys)})" if keys else ""


def _pools_named(names: list[str]) -> str:
    if not (names := list(dict.fromkeys(names))):
        return ""
    more = f" and {len(names) - _POOLS_NAMED} more" if names[_POOLS_NAMED:] else ""
    return f" (in pool{'s' if names[1:] else ''} {', '.join(map(show, names[:_POOLS_NAMED]))}{more})"


def unused_defaults(settings: Settings) -> Iterator[Problem]:
    """A warning for each default that no pool can use."""
    unsuited = [layers.unsuited for layers in settings.layers.values()]
    for path in sorted(frozenset.intersection(*unsuited)) if unsuited else ():
        yield warning(("poolDefaults", *path), "applies to none of the pools, so it does nothing; remove it")
