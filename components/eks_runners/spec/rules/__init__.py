"""The checks that need more than one setting.

Each rule is a generator of problems. One that reads a value that was itself refused stops there, so a single mistake
is reported once.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from eks_runners.settings.base import UnreadError
from eks_runners.settings.model import Pool, Settings
from eks_runners.settings.problems import Problem
from eks_runners.spec.rules import (
    chart_values,
    cluster,
    credentials,
    grants,
    network,
    nodes,
    pod,
    pod_fit,
    pools,
    versions,
)

_POOL_ALONE = (
    *pools.POOL_ALONE,
    *grants.POOL_ALONE,
    *nodes.POOL_ALONE,
    *pod.POOL_ALONE,
    *pod_fit.POOL_ALONE,
    *chart_values.POOL_ALONE,
)
_POOL_IN_STACK = (
    *pools.POOL_IN_STACK,
    *credentials.POOL_IN_STACK,
    *grants.POOL_IN_STACK,
    *nodes.POOL_IN_STACK,
    *pod.POOL_IN_STACK,
    *pod_fit.POOL_IN_STACK,
    *versions.POOL_IN_STACK,
)
_STACK = (
    *pools.STACK,
    *credentials.STACK,
    *grants.STACK,
    *cluster.STACK,
    *network.STACK,
    *nodes.STACK,
    *versions.STACK,
    *chart_values.STACK,
)


def check_pool(name: str, pool: Pool) -> list[Problem]:
    """The refusals that need only the pool. It gives no warnings."""
    return _under(name, _run(_POOL_ALONE, name, pool))


def check_settings(settings: Settings) -> list[Problem]:
    """Every refusal and warning, for settings whose derived values are filled in."""
    problems: list[Problem] = []
    with suppress(UnreadError):
        for name, pool in settings.pools.items():
            problems += check_pool(name, pool) + _under(name, _run(_POOL_IN_STACK, settings, name, pool))
    return problems + _run(_STACK, settings)


def _run(rules: Iterable[Callable[..., Iterator[Problem]]], *subject: object) -> list[Problem]:
    problems: list[Problem] = []
    for rule in rules:
        with suppress(UnreadError):
            for problem in rule(*subject):
                problems.append(problem)
    return problems


def _under(name: str, problems: list[Problem]) -> list[Problem]:
    """A pool's rules give paths from the pool down."""
    return [Problem(("pools", name, *problem.path), problem.message, problem.is_warning) for problem in problems]
