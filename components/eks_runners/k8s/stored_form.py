"""An object as the community controller's webhook stores it.

The webhook decodes a RunnerDeployment into Go's types and encodes it again. Pulumi compares its inputs with the
result, so an input in any other form would show as a change in every preview.
"""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

_FREE_TEXT = ("annotations", "labels", "matchLabels", "nodeSelector", "volumeAttributes")
_QUANTITIES = ("limits", "requests")
_KEPT_WHEN_EMPTY = ("storageClassName",)
_DROPPED_WHEN_ZERO = ("hostPort", "initialDelaySeconds", "readOnly", "stdin", "stdinOnce", "tty")
_DECIMAL = {suffix: Fraction(1000) ** (n - 3) for n, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"])}
_BINARY = {suffix: Fraction(1024) ** n for n, suffix in enumerate(["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])}


def stored_form(value: Any, key: str = "") -> Any:
    """`value` without the fields that Go leaves out when they are empty, and with canonical quantities."""
    if isinstance(value, list):
        return [stored_form(item) for item in value]
    if not isinstance(value, Mapping):
        return canonical_quantity(value) if key == "sizeLimit" else value
    if key in _QUANTITIES:
        return {name: canonical_quantity(amount) for name, amount in value.items()}
    if key in _FREE_TEXT:
        return value
    return {name: stored_form(item, name) for name, item in value.items() if not _is_left_out(name, item)}


def _is_left_out(key: str, value: Any) -> bool:
    if isinstance(value, Mapping):  # An empty structure, such as `emptyDir: {}`, stays.
        return not value and key in _FREE_TEXT + _QUANTITIES
    if isinstance(value, str | list):
        return not value and key not in _KEPT_WHEN_EMPTY
    return key in _DROPPED_WHEN_ZERO and value == 0


def canonical_quantity(value: Any) -> Any:
    """A whole number with the largest suffix of its own kind that allows one: `0.5` is `500m`, `2048Mi` is `2Gi`."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)([numkMGTPE]|[KMGTPE]i|)", str(value), re.ASCII)
    if not match:
        return value
    exact = Fraction(match[1]) * (_DECIMAL | _BINARY)[match[2]]
    amount = math.ceil(exact / _DECIMAL["n"]) * _DECIMAL["n"]
    units = _BINARY if match[2].endswith("i") and amount >= 1024 and amount.denominator == 1 else _DECIMAL
    suffix = next(name for name in reversed(units) if amount % units[name] == 0) if amount else ""
    return f"{amount / units[suffix]}{suffix}"
