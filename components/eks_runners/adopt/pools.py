"""One pool of the stack for each RunnerDeployment, RunnerSet and scale set."""

from contextlib import suppress
from urllib.parse import urlsplit

from eks_runners.adopt.draft import Draft, DraftPool
from eks_runners.adopt.roles import read_role
from eks_runners.adopt.template import COMMUNITY_KEYS, read_template
from eks_runners.doctor.checks import Json, Unavailable, dig, some, version
from eks_runners.doctor.kube import labels, name_of, variables
from eks_runners.doctor.pools import BUSY_METRIC, RUNNER_DEPLOYMENTS, RUNNERS, ArcPool
from eks_runners.doctor.site import Site
from eks_runners.settings import names
from eks_runners.settings.github_values import Scope, is_hosted
from eks_runners.settings.windows import names_windows

_UNLIMITED = 100
_READ = {
    "scale-set": (
        *("githubConfigUrl", "githubConfigSecret", "runnerGroup", "runnerScaleSetName", "runnerScaleSetLabels"),
        *("minRunners", "maxRunners", "listenerTemplate", "listenerMetrics", "proxy", "githubServerTLS", "template"),
        "vaultConfig",
    ),
    "community": (*COMMUNITY_KEYS, "replicas", "selector", "serviceName", "effectiveTime", "template"),
}
"""The keys of an object's spec that are carried over, or that mean nothing to a new pool."""


def read_pools(draft: Draft) -> None:
    site = draft.site
    managed = {name_of(each) for each in site.kube.items("namespaces", labelSelector=names.POOL_LABEL)}
    for old in sorted(site.all_pools(), key=lambda each: each.subject):
        notes = draft.notes.setdefault(f"{old.source['kind']} {old.subject}", [])
        if old.namespace in managed:
            notes.append("all of it: an eks-runners stack already manages it")
        elif not old.scope:
            notes.append("all of it: it names no repository, organization or enterprise")
        elif names_windows(dig(old.pod, "nodeSelector", "kubernetes.io/os", default="")):
            notes.append("all of it: Windows runners are not supported")
        else:
            name = _free_name(draft, old)
            draft.pools[name] = _read_pool(draft, DraftPool(old, {}, notes), old.scope)
    if alone := [each for each in site.kube.items(RUNNERS["community"]) if "ownerReferences" not in each["metadata"]]:
        draft.note(f"the single Runners {some(map(name_of, alone))}: add a pool for them")


def _free_name(draft: Draft, old: ArcPool) -> str:
    """Short enough for kubernetes mode and, with the stack's name, for a scale set that no old one is named as."""
    limit = min(35, 44 - len(draft.stack))
    held = {each.labels[0].lower() for each in draft.site.all_pools() if each.controller_kind == "scale-set"}
    base = names.slug(old.name if old.name[0].isalpha() else f"pool-{old.name}")
    choices = (names.fit(name, limit) for name in (base, f"{base}-{old.namespace}"))
    unique = names.fit(f"{base}-{names.digest(old.resource + old.subject)}", limit)
    return next((n for n in choices if n not in draft.pools and names.runs_on(draft.stack, n) not in held), unique)


def _read_pool(draft: Draft, pool: DraftPool, scope: Scope) -> DraftPool:
    site, old, settings = draft.site, pool.old, pool.settings
    controller = site.controller(old.controller_kind, old.namespace)
    host = github_host(site, old)
    settings["scope"] = Scope(scope.kind, scope.slug, host).url.removeprefix("https://github.com/")
    settings["controller"] = old.controller_kind
    if old.group.lower() not in ("", "default"):
        settings["group"] = old.group
    if old.controller_kind == "scale-set":
        _scale_set(draft, pool, host)
    else:
        _community(draft, pool, scope)
    for key in sorted(old.source["spec"].keys() - {*_READ[old.controller_kind]}):
        if old.source["spec"][key]:
            pool.notes.append(f"{key}: there is no such setting")
    read_template(pool, controller.container if controller else {})
    with suppress(Unavailable):  # The stack pins the architecture, where the old pool took whatever its nodes had.
        nodes = (each for each in site.kube.items("nodes") if name_of(each) in site.nodes(old))
        if {labels(each).get("kubernetes.io/arch") for each in nodes} == {"arm64"}:
            settings.setdefault("arch", "arm64")
    read_role(site, pool)
    return pool


def github_host(site: Site, old: ArcPool) -> str:
    url = old.config.get("githubConfigUrl", "")
    if old.controller_kind == "community":
        controller = site.controller("community", old.namespace)
        given = {name.lower(): value for name, value in variables(controller.container if controller else {}).items()}
        if secret := dig(old.config, "githubAPICredentialsFrom", "secretRef", "name"):
            with suppress(Unavailable):
                own = (site.kube.secret(old.namespace, secret) or {}).items()
                given |= {key: value.decode(errors="replace") for key, value in own if key.endswith("_url") and value}
        url = given.get("github_enterprise_url") or given.get("github_url", "")
    host = urlsplit(url.strip()).netloc.rpartition("@")[2].lower() or "github.com"
    bare = host.removeprefix("api.").removeprefix("www.")
    return bare if is_hosted(bare) else host


def _scale_set(draft: Draft, pool: DraftPool, host: str) -> None:
    """Under its old name it would take the old set over. So it gets a new name, and the old one as a second label."""
    old, settings = pool.old, pool.settings
    found = version(labels(old.source).get("app.kubernetes.io/version", ""))
    if (0, 13) <= found < (0, 14):  # An older controller has to be upgraded anyway.
        pool.notes.append(f"the label {old.labels[0]}: before 0.14, a scale set has no label but its name")
    else:
        settings["labels"] = list(dict.fromkeys(old.labels))
        if not is_hosted(host):
            pool.notes.append(
                "`labels` may have no effect: Enterprise Server needs 3.18 and the feature flag "
                "DistributedTask.AllowRunnerScaleSetCustomLabels, and otherwise drops them"
            )
    least = old.config.get("minRunners", 0)
    if (most := old.config.get("maxRunners")) is None:
        most = max(least, _UNLIMITED)
        pool.notes.append(f"maxRunners: there was no limit, and a pool needs one; it is now {most}")
    _bounds(settings, least, most)
    settings["helmValues"] = {key: old.config.get(key) for key in ("listenerTemplate", "listenerMetrics")}


def _community(draft: Draft, pool: DraftPool, scope: Scope) -> None:
    """Old and new runners can share their labels, and then take jobs side by side."""
    old, settings = pool.old, pool.settings
    taken = {str(each.settings.get("runsOn")).lower() for each in draft.pools.values()}
    own = [label for label in old.labels if label.lower() not in ("self-hosted", "linux", "x64", "arm64", *taken)]
    settings["runsOn"] = next(iter(own), None)
    settings["labels"] = [label for label in dict.fromkeys(old.labels) if label != settings["runsOn"]]
    if old.config.get("ephemeral") is False:
        pool.notes.append("ephemeral: every runner now takes one job, and keeps nothing for the next")
    scaler = draft.site.autoscaler(old)
    fixed = dig(old.source, "spec", "replicas", default=1)
    least, most = (scaler.get("minReplicas", 1), scaler.get("maxReplicas", _UNLIMITED)) if scaler else (fixed, fixed)
    if scope.kind == "organization":
        settings["watchRepositories"] = [name.partition("/")[2] for name in draft.site.polled(old)]
    if not least and scope.kind != "repository" and not settings.get("watchRepositories"):
        least = 1
        pool.notes.append("minReplicas 0: without repositories to poll, the pool can only grow from one runner")
    _bounds(settings, least, most)
    reasons = {
        "scaleUpTriggers": "the pool polls GitHub; `controller: scale-set` is told of each job at once",
        "scheduledOverrides": "write them as `workingHours`",
        "scaleDownDelaySecondsAfterScaleOut": "the controller's default applies",
    }
    pool.notes += [f"the autoscaler's {key}: {reason}" for key, reason in reasons.items() if scaler.get(key)]
    if any(each.get("type") == BUSY_METRIC for each in scaler.get("metrics", [])):
        pool.notes.append(f"the thresholds of {BUSY_METRIC}: the stack chooses the metric and its values")
    if old.resource != RUNNER_DEPLOYMENTS:
        pool.notes.append("the RunnerSet's stable pods: the pool is a RunnerDeployment")


def _bounds(settings: Json, least: int, most: int) -> None:
    settings |= {"min": min(least, most) or None, "max": most} if most else {"min": least or None, "paused": True}
