"""Makes sure that settings have been resolved and checked, however they were built."""

from collections.abc import Callable
from weakref import WeakValueDictionary

from eks_runners.settings import Problem, Settings, SettingsError
from eks_runners.settings.origins import at_origins, unused_defaults
from eks_runners.spec.resolve import resolve
from eks_runners.spec.rules import check_settings
from eks_runners.spec.stack import StackSpec

_CHECKED: WeakValueDictionary[int, Settings] = WeakValueDictionary()
"""By identity, so that a changed copy is checked again."""


def mark_checked(settings: Settings) -> Settings:
    """For settings that the reader has accepted, and whose warnings have been shown."""
    _CHECKED[id(settings)] = settings
    return settings


def checked_settings(settings: Settings, warn: Callable[[str], None]) -> Settings:
    """The settings, resolved. Raises SettingsError with every problem."""
    if _CHECKED.get(id(settings)) is settings:
        return settings
    stack = StackSpec(resolve(settings, {}))
    problems = [*at_origins(stack.settings, check_settings(stack.settings)), *unused_defaults(stack.settings)]
    problems += [
        Problem(("secrets", key), "is missing; give the GitHub key or token under this name")
        for key in stack.needed_secrets
        if key not in settings.secrets
    ]
    if refusals := [problem for problem in problems if not problem.is_warning]:
        raise SettingsError(refusals)
    for problem in problems:
        warn(str(problem))
    return stack.settings
