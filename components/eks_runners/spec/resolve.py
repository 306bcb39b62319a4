"""Fills in what follows from other settings, and says which credentials and charts a stack uses."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress

from eks_runners.settings import names
from eks_runners.settings.base import UNREAD, UnreadError
from eks_runners.settings.github_values import Scope
from eks_runners.settings.model import GitHub, Pool, Settings
from eks_runners.settings.problems import KeyPath


def resolve(settings: Settings, default_tags: dict[str, str]) -> Settings:
    def tags() -> dict[str, str]:
        return dict(sorted((default_tags | settings.tags).items()))

    def pools() -> dict[str, Pool]:
        return {name: _resolve_pool(settings, name, pool) for name, pool in settings.pools.items()}

    return settings.replace(tags=_or_unread(tags), pools=_or_unread(pools))


def _resolve_pool(settings: Settings, name: str, pool: Pool) -> Pool:
    return pool.replace(
        runs_on=_or_unread(lambda: pool.runs_on or names.runs_on(settings.stack, name)),
        scope=_or_unread(lambda: _scope(pool, settings.github)),
        github=_or_unread(lambda: _credential(pool.github, settings.github)),
    )


def _scope(pool: Pool, shared: GitHub) -> Scope:
    server = (pool.github and pool.github.server) or shared.server
    host = server if server and not pool.scope.names_host else pool.scope.host
    return dataclasses.replace(pool.scope, host=host, names_host=True)


def _credential(own: GitHub | None, shared: GitHub) -> GitHub | None:
    if own is None or not own.model_fields_set:
        return None
    if own.installation_id and own.app_id in (None, shared.app_id):
        source = own if own.secret or own.secrets_manager else shared
        own = own.replace(app_id=shared.app_id, secret=source.secret, secrets_manager=source.secrets_manager)
    return own.replace(server=own.server or shared.server)


def _or_unread(work_out: Callable[[], object]) -> object:
    with suppress(UnreadError):
        return work_out()
    return UNREAD


def installed_charts(settings: Settings) -> set[str]:
    """The fields of `HelmValues` whose chart the stack installs."""
    controllers = {pool.controller for pool in settings.pools.values()}
    existing = settings.cluster.existing
    community = "community" in controllers and not (existing and existing.community_controller)
    installs = {
        "community": community,
        "cert_manager": community and not (existing and existing.cert_manager),
        "scale_set_controller": "scale-set" in controllers and not (existing and existing.scale_set_controller),
        "karpenter": not existing and settings.cluster.nodes == "karpenter",
    }
    return {chart for chart, installed in installs.items() if installed}


def credentials(settings: Settings) -> Iterator[tuple[KeyPath, GitHub]]:
    """Each credential that a pool or the stack's community controller needs, with the key that sets it."""
    if any(pool.github is None for pool in settings.pools.values()) or "community" in installed_charts(settings):
        yield ("github",), settings.github
    for name, pool in settings.pools.items():
        if pool.github:
            yield ("pools", name, "github"), pool.github


def needed_secrets(settings: Settings) -> dict[str, bool]:
    """The top-level secret keys that the stack reads, each with whether it holds an App's private key."""
    return {key: bool(github.app_id) for _, github in credentials(settings) if (key := github.secret_key)}
