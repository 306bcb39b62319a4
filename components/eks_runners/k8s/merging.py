"""How a user's pod fields and Helm values are laid over ours."""

from collections.abc import Mapping
from typing import Any

from eks_runners.iam.documents import Json

_ITEM_KEYS = {"volumeMounts": "mountPath"} | dict.fromkeys(("containers", "env", "initContainers", "volumes"), "name")
_REPLACED_WHOLE = ("env", "volumes")
"""Their items are unions, such as `value` or `valueFrom`: merging two would give both."""


def merge(base: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """Maps merge by key, lists of named items by name, other lists are appended, and anything else is replaced."""
    return {**base, **{key: _merge_value(key, base.get(key), value) for key, value in extra.items()}}


def _merge_value(key: str, ours: Any, given: Any) -> Any:
    if isinstance(ours, Mapping) and isinstance(given, Mapping) and key != "preStop":  # It has room for one action.
        return merge(ours, given)
    if not (isinstance(ours, list) and isinstance(given, list)):
        return given
    identity = _ITEM_KEYS.get(key)
    if not identity or not all(isinstance(item, Mapping) and identity in item for item in ours + given):
        return ours + given
    items = {item[identity]: item for item in ours}
    for item in given:
        items[item[identity]] = item if key in _REPLACED_WHOLE else merge(items.get(item[identity], {}), item)
    return list(items.values())
