"""Do a pool's runners start, and stay?"""

import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from eks_runners.doctor.checks import Chain, Finding, Json, age, dig, fail, ok, some, version, warn
from eks_runners.doctor.kube import SCALE_SET, labels, name_of, place, tag
from eks_runners.doctor.pools import ArcPool
from eks_runners.doctor.site import Site
from eks_runners.settings.names import SIZE_LABEL

_RUNNERS = f"ephemeralrunners.{SCALE_SET}"
_GRACE_PERIOD = timedelta(minutes=5)
"""Long enough for a node to launch and an image to be pulled."""
_LOOP = 3
_DEPRECATED_EXIT = 7
_STARTING = ("ContainerCreating", "PodInitializing")


def chains(site: Site) -> Iterator[Chain]:
    for pool in site.pools():
        if not pool.source:
            yield Chain(pool.subject, {"runners.pool": missing}, (site, pool))
            continue
        causes = ["identity.service-account", "identity.controller-version", "runners.controller", "runners.versions"]
        causes += ["github.credential", "github.permissions", "github.group", "github.runner-version"]
        after = pool.causes(*causes)
        after += [(cause, "*") for cause in ("webhooks.pod-admission", "runners.addresses", "runners.spot-role")]
        links = {
            "runners.outdated": outdated,
            "runners.listener": listener,
            "runners.failed": failed,
            "runners.pod-loop": pod_loop,
            "runners.pending": pending,
        }
        if pool.controller_kind == "community":
            links = {"runners.pod-loop": pod_loop, "runners.pending": pending}
        yield Chain(pool.subject, links, (site, pool), after)
        yield Chain(pool.subject, {"runners.image": image}, (site, pool))


def missing(site: Site, pool: ArcPool) -> Finding:
    what, label = ("size", f" with the label {SIZE_LABEL}={pool.size}") if pool.size else ("pool", " for it")
    message = f"the stack has this {what}, but namespace {pool.namespace} has no {pool.resource}{label}"
    if (
        pool.controller_kind == "scale-set"
        and site.settings
        and (found := site.controller("scale-set", pool.namespace))
    ):
        running, wanted = tag(found.container["image"]), site.settings.versions.scale_set
        if version(running)[:2] != version(wanted)[:2]:
            message += f"; controller {running} deletes scale sets of chart {wanted}"
    return fail(message, site.cure(""))


def _members(site: Site, pool: ArcPool) -> list[Json]:
    return (
        [each for each in site.kube.items(_RUNNERS) if pool.owns(each)] if pool.controller_kind == "scale-set" else []
    )


def _containers(pod: Json) -> list[Json]:
    return [
        each for kind in ("initContainerStatuses", "containerStatuses") for each in dig(pod, "status", kind, default=[])
    ]


def outdated(site: Site, pool: ArcPool) -> Finding:
    exits = (
        dig(c, "state", "terminated", "exitCode")
        for p in site.pods(pool)
        for c in _containers(p)
        if c["name"] == "runner"
    )
    phases = (dig(each, "status", "phase") for each in (pool.source, *_members(site, pool)))
    if "Outdated" not in phases and _DEPRECATED_EXIT not in exits:
        return ok("GitHub has not refused the runner's version")
    message = f"GitHub refuses the runner in {pool.runner.get('image')} as deprecated (exit code 7, phase Outdated)"
    if (
        site.settings and pool.expected
    ):  # Pulumi sees no difference in a scale set that the controller has switched off.
        release = f"**-pool-{pool.expected.runners.pool_name}{pool.expected.runners.suffix}-runners"
        again = shlex.join(["pulumi", "up", "--stack", site.settings.stack, "--replace", release])
    else:
        again = "# helm uninstall the scale set's release, and install it again."
    return fail(
        message, f"# Use an image with the newest runner. The controller will not try again by itself:\n{again}"
    )


def listener(site: Site, pool: ArcPool) -> Finding | None:
    if not (controller := site.controller("scale-set", pool.namespace)):
        return None
    wanted = {f"{SCALE_SET}/scale-set-name": pool.name, f"{SCALE_SET}/scale-set-namespace": pool.namespace}
    wanted["app.kubernetes.io/component"] = "runner-scale-set-listener"
    pods = [pod for pod in site.kube.items("pods", controller.namespace) if wanted.items() <= labels(pod).items()]
    if any(dig(pod, "status", "phase") == "Running" for pod in pods):
        return ok("the listener is running")
    young = age(pool.source["metadata"]["creationTimestamp"]) < _GRACE_PERIOD
    source = name_of(pods[0]) if pods else f"deployment/{name_of(controller.deployment)}"
    state = f"is {dig(pods[0], 'status', 'phase')}" if pods else "has no pod"
    logs = site.kube.command(controller.namespace, "logs", source, "--tail=50")
    return (warn if young else fail)(f"the listener {state}, so the pool gets no jobs; the log says why", logs)


def failed(site: Site, pool: ArcPool) -> Finding:
    dead = [each for each in _members(site, pool) if dig(each, "status", "phase") == "Failed"]
    if not dead:
        return ok("no failed runner holds capacity")
    reasons = some((f"{each['status'].get('reason')}: {each['status'].get('message')}" for each in dead), 2)
    places = f"{len(dead)} of {pool.config['maxRunners']}" if "maxRunners" in pool.config else len(dead)
    clear = site.kube.command(pool.namespace, "delete", _RUNNERS, *sorted(map(name_of, dead)))
    return fail(f"failed runners hold {places} places ({reasons})", clear)


def _events(site: Site, pool: ArcPool) -> list[Json]:
    return site.kube.items("events", pool.namespace)


def pod_loop(site: Site, pool: ArcPool) -> Finding:
    """A runner normally gets one pod. Many short-lived runners are just many jobs."""
    tries = Counter({name_of(each): len(dig(each, "status", "failures", default={})) for each in _members(site, pool)})
    for event in _events(site, pool) if pool.controller_kind == "community" else ():
        runner = event["involvedObject"].get("name", "")
        if event.get("reason") == "PodCreated" and runner.rsplit("-", 2)[0] == pool.name:
            tries[runner] += event.get("count") or 1
    last = ""
    for pod in site.pods(pool):
        for container in _containers(pod):
            if dig(container, "state", "waiting", "reason") == "CrashLoopBackOff":
                tries[name_of(pod)] += container["restartCount"]
                last = f"; {container['name']} exits with {dig(container, 'lastState', 'terminated', 'exitCode')}"
    if not (looping := [name for name, count in tries.most_common() if count >= _LOOP]):
        return ok("no runner is started over and over")
    last = last or next((f"; {m}" for each in _members(site, pool) if (m := dig(each, "status", "message"))), "")
    if not last and pool.controller_kind == "scale-set":
        last = "; a runner that GitHub refuses as too old does this, so check the age of the image"
    events = site.kube.command(pool.namespace, "get", "events", f"--field-selector=involvedObject.name={looping[0]}")
    return fail(
        f"{len(looping)} runners are in a loop: {looping[0]} was started {tries[looping[0]]} times{last}", events
    )


def pending(site: Site, pool: ArcPool) -> Finding:
    runners = {name_of(pod) for pod in site.pods(pool)}
    pods = [p for p in site.kube.items("pods", pool.namespace) if {name_of(p), labels(p).get("runner-pod")} & runners]
    waiting = [
        pod for pod in pods if dig(pod, "status", "phase") == "Pending" and "deletionTimestamp" not in pod["metadata"]
    ]
    stuck = [pod for pod in waiting if _refused(pod) or age(pod["metadata"]["creationTimestamp"]) > _GRACE_PERIOD]
    if not stuck:
        return ok(f"{len(pods) - len(waiting)} pods have started and {len(waiting)} are starting")
    pod = stuck[0]
    conditions = dig(pod, "status", "conditions", default=[])
    unscheduled = (
        each.get("message") for each in conditions if (each["type"], each["status"]) == ("PodScheduled", "False")
    )
    warnings = [
        event.get("message")
        for event in _events(site, pool)
        if event.get("type") == "Warning"
        and event["involvedObject"].get("name") in (name_of(pod), f"{name_of(pod)}-work")
    ]
    why = (
        _refused(pod)
        or "; ".join(dict.fromkeys(filter(None, [*unscheduled, *warnings[-2:]])))
        or "no reason is recorded"
    )
    describe = site.kube.command(place(pod)[0], "describe", "pod", name_of(pod))
    return fail(f"{len(stuck)} pods do not start; {name_of(pod)}: {why}", describe)


def _refused(pod: Json) -> str:
    """Why the kubelet will not start a container, where waiting is unlikely to help."""
    states = (dig(container, "state", "waiting", default={}) for container in _containers(pod))
    reasons = (f"{s['reason']}: {s.get('message', '')}" for s in states if s.get("reason") not in (None, *_STARTING))
    return next(reasons, "")


def image(site: Site, pool: ArcPool) -> Finding | None:
    """In kubernetes mode the steps run in the job's own image."""
    if "/actions/actions-runner:" not in pool.runner.get("image", "") + ":" or pool.containers == "kubernetes":
        return None
    setting = "pools.<name>.image" if site.settings else "the runner container's image in template.spec.containers"
    message = "GitHub's minimal image lacks most tools of the hosted runners, the AWS CLI among them"
    return warn(message, f"# Install them in the job, or build an image from it and set {setting}.")
