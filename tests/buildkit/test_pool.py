"""What `containers: buildkit` declares, what `validate` refuses, and what a review says of it."""

import tomllib

import pytest

from eks_runners.review import violations
from eks_runners.spec.admission.rootless import BINDING, LABEL, POLICY
from eks_runners.spec.pool import PoolSpec
from tests.graphs import BUILD, both_controllers, container, env, of_pool, stack, template, with_pool
from tests.review.support import between, edited, without
from tests.settings import support as settings

BUILDS = {"containers": "buildkit"}
NAMESPACE = "kubernetes:core/v1:Namespace"
WEAKENED = "isolation-weakened"


def company(**more):
    pools = {name: BUILD | BUILDS | {"controller": name, "spare": 1} for name in ("community", "scale-set")}
    return stack(pools=pools, cluster={"existing": {"name": "shared"}}, **more)


def cached():
    return company(registryCache={"dockerHubSecret": "ecr-pullthroughcache/hub"})


def mirrored():
    mirrors = {"docker": "http://hub.example.com:5000/a", "registry": "mirror.example.com"}
    return company(egress={"proxy": "http://proxy.example.com:3128", "mirrors": mirrors})


def daemon_settings(graph, pool):
    return tomllib.loads(env(container(template(graph, pool), "buildkit"))["EKS_RUNNERS_BUILDKIT_TOML"])["registry"]


@both_controllers
def test_the_daemon_has_the_pools_role_and_the_companys_proxy_and_mirrors(controller):
    pod = template(mirrored(), controller)
    daemon, runner = container(pod, "buildkit"), container(pod)
    for name in ("AWS_ROLE_ARN", "https_proxy", "NO_PROXY", "BUILDKIT_HOST"):
        assert env(daemon)[name] == env(runner)[name]
    everything = pod["spec"]["containers"] + pod["spec"]["initContainers"]
    assert {each["image"].partition("/")[0] for each in everything} == {"mirror.example.com"}
    assert daemon_settings(mirrored(), controller) == {
        "docker.io": {"mirrors": ["http://hub.example.com:5000/a"]},
        "hub.example.com:5000": {"http": True},
    }


@both_controllers
def test_docker_hub_comes_through_the_registry_cache_which_the_role_may_fill(controller):
    graph = cached()
    prefix = graph.one("PullThroughCacheRule", "-hub").inputs["ecrRepositoryPrefix"]
    registry = env(container(template(graph, controller)))["EKS_RUNNERS_CACHE_REGISTRY"]
    assert daemon_settings(graph, controller) == {"docker.io": {"mirrors": [f"{registry}/{prefix}"]}}
    policies = [each.inputs["policy"] for each in graph.all("RolePolicy") if f"-pool-{controller}-" in each.name]
    assert any(f"repository/{prefix}/*" in policy and "BatchImportUpstreamImage" in policy for policy in policies)


@both_controllers
def test_a_spare_holds_the_daemons_room_and_image_and_is_confined(controller):
    spare = container(of_pool(cached(), controller, "Deployment", "spares").inputs["spec"]["template"], "buildkit")
    daemon = container(template(cached(), controller), "buildkit")
    assert (spare["image"], spare["resources"]) == (daemon["image"], daemon["resources"])
    assert "seccompProfile" not in spare["securityContext"]


def test_the_namespace_is_never_without_its_policy():
    graph = with_pool(**BUILDS)
    assert graph.waits_for(of_pool(graph, "build", NAMESPACE, "namespace"), graph.one(BINDING))
    assert graph.waits_for(graph.one(BINDING), graph.one(POLICY))


def test_nodes_are_sized_for_the_daemon_and_defaults_reach_only_buildkit_pools():
    values = settings.stack(
        BUILDS | {"sizes": {"large": {"buildkit": {"cpu": 8}}}}, poolDefaults={"buildkit": {"memory": "4Gi"}}
    )
    values["pools"]["other"] = {"scope": "acme/widgets"}
    rooms = [each.room for each in PoolSpec("build", settings.read(values)[0].pools["build"]).runner_sets]
    assert [(room.cpu, room.memory / 2**30) for room in rooms] == [(1.5, 6), (9, 6)]


def in_daemon(**context):
    return {"pod": {"spec": {"containers": [{"name": "buildkit", "securityContext": context}]}}}


CONTEXT = "pool.pod.spec.containers[0].securityContext"


@pytest.mark.parametrize(
    ("pool", "key", "words"),
    [
        ({"containers": "none", "buildkit": {"cpu": 2}}, "pool.buildkit", "write containers: buildkit"),
        ({"docker": {"cpu": 2}}, "pool.docker", "does nothing with containers: buildkit"),
        ({"buildkit": {"image": "moby/buildkit:v0.32.2"}}, "pool.buildkit.image", "rootless"),
        ({"buildkit": {"image": "docker.io/moby/buildkit"}}, "pool.buildkit.image", "rootless"),
        (in_daemon(privileged=True), f"{CONTEXT}.privileged", "admission policy of a buildkit pool"),
        (in_daemon(runAsNonRoot=False), f"{CONTEXT}.runAsNonRoot", "must be true"),
        (in_daemon(runAsUser=1001), f"{CONTEXT}.runAsUser", "is not 1000"),
        (in_daemon(allowPrivilegeEscalation=False), f"{CONTEXT}.allowPrivilegeEscalation", "user ids"),
        (in_daemon(capabilities={"drop": ["ALL"]}), f"{CONTEXT}.capabilities.drop[0]", "add SETUID and SETGID"),
        (in_daemon(seccompProfile={"type": "RuntimeDefault"}), f"{CONTEXT}.seccompProfile.type", "mounts"),
        ({"controller": "scale-set", "pod": {"spec": {"hostUsers": False}}}, "pool.pod.spec.hostUsers", "user ids"),
    ],
)
def test_refusals(pool, key, words):
    settings.assert_only(settings.refusals(settings.stack(BUILDS | pool)), key, words)


def test_a_hook_that_replaces_ours_gets_a_warning():
    runner = {"name": "runner", "lifecycle": {"postStart": {"exec": {"command": ["true"]}}}}
    _, (warning,) = settings.read(settings.stack(BUILDS | {"pod": {"spec": {"containers": [runner]}}}))
    assert "keeps BuildKit up" in warning.message


def test_the_report_weighs_each_change_of_mode():
    none, builds, dind = with_pool(containers="none"), with_pool(**BUILDS), with_pool()
    gained = between(none, builds)[WEAKENED]
    assert ("without a seccomp profile (in `buildkit`)" in gained, "Any pod" in gained) == (True, False)
    assert "an admission policy takes the place of the Pod Security level `baseline`" in gained
    assert "no longer applies. Any pod is admitted there" in between(builds, dind)[WEAKENED]
    assert [between(*pair).get(WEAKENED) for pair in ((dind, builds), (builds, none))] == [None, None]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (POLICY, None),
        (BINDING, None),
        (POLICY, lambda it: it["spec"]["validations"].pop(0)),
        (POLICY, lambda it: it["spec"].update(failurePolicy="Ignore")),
        (POLICY, lambda it: it["spec"].update(matchConditions=[{"name": "a", "expression": "false"}])),
        (BINDING, lambda it: it["spec"].update(validationActions=["Warn"])),
        (BINDING, lambda it: it["spec"]["matchResources"].update(objectSelector={"matchLabels": {"a": "b"}})),
        (NAMESPACE, lambda it: it["metadata"]["labels"].pop(LABEL)),
    ],
)
def test_a_transform_that_opens_the_namespace_is_a_violation_and_is_reported(kind, change):
    graph = with_pool(**BUILDS)
    resource = graph.one(kind, "-pool-build-namespace" if kind == NAMESPACE else "")
    opened = edited(graph, resource, change) if change else without(graph, resource)
    assert [finding.rule for finding in violations(opened)] == ["builds-confined"]
    assert "The admission policy of" in between(graph, opened)[WEAKENED]


def test_a_transform_may_refuse_more():
    graph = with_pool(**BUILDS)
    stricter = edited(graph, graph.one(POLICY), lambda it: it["spec"]["validations"].append({"expression": "false"}))
    assert (violations(graph), violations(stricter), between(graph, stricter).get(WEAKENED)) == ([], [], None)


def test_a_move_to_buildkit_without_its_policy_is_a_move_to_privileged():
    graph = with_pool(**BUILDS)
    texts = between(with_pool(**BUILDS | {"containers": "none"}), without(graph, graph.one(BINDING)))
    assert "from `baseline` to `privileged`" in texts[WEAKENED]
