"""A whole stack, as validation, the components and `doctor` all see it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from eks_runners.settings import GitHub, Settings, names
from eks_runners.settings.problems import KeyPath
from eks_runners.spec.addons import ADDONS
from eks_runners.spec.pool import PoolSpec, RunnerSet


@dataclass(frozen=True, eq=False)
class StackSpec:
    """Each fact is worked out when it is first asked for, so settings with a mistake still give the others."""

    settings: Settings
    """Resolved."""

    @cached_property
    def pools(self) -> dict[str, PoolSpec]:
        return {name: PoolSpec(name, pool) for name, pool in self.settings.pools.items()}

    @cached_property
    def runner_sets(self) -> list[RunnerSet]:
        return [runners for pool in self.pools.values() for runners in pool.runner_sets]

    @cached_property
    def addons(self) -> set[str]:
        """The keys in `ADDONS` of those that the stack installs."""
        return {key for key, addon in ADDONS.items() if addon.is_needed(self.settings)}

    @property
    def node_source(self) -> Literal["karpenter", "managed", "existing"]:
        """`existing` means an existing cluster's own nodes, which the stack neither sizes nor taints."""
        if existing := self.settings.cluster.existing:
            return "karpenter" if existing.karpenter else "existing"
        return self.settings.cluster.nodes

    def namespace(self, pool_name: str) -> str:
        return names.namespace(self.settings.stack, pool_name)

    def role_name(self, pool_name: str) -> str:
        return names.pool_role(self.settings.name, pool_name)

    def own_credential(self, pool_name: str) -> GitHub | None:
        """The credential in the pool's own Secret. None if the pool uses the one in the community controller's."""
        pool = self.settings.pools[pool_name]
        shares = pool.controller == "community" and "community" in self.addons
        return pool.github or (None if shares else self.settings.github)

    def credentials(self) -> Iterator[tuple[KeyPath, GitHub]]:
        """Each credential that a pool or the stack's community controller needs, with the key that sets it."""
        pools = self.settings.pools
        if any(pool.github is None for pool in pools.values()) or "community" in self.addons:
            yield ("github",), self.settings.github
        yield from ((("pools", name, "github"), pool.github) for name, pool in pools.items() if pool.github)

    @property
    def needed_secrets(self) -> dict[str, bool]:
        """The top-level secret keys that the stack reads, each with whether it holds an App's private key."""
        return {key: bool(github.app_id) for _, github in self.credentials() if (key := github.secret_key)}

    @property
    def github_host(self) -> str:
        """Where the stack's own credential is used."""
        hosts = (pool.scope.host for pool in self.settings.pools.values() if pool.github is None)
        return next(hosts, self.settings.github.server or "github.com")
