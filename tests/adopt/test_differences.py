"""What a new pool cannot have as the old one had it. Each is listed, and pauses the pool if jobs could fail."""

import pytest

from tests.adopt.installation import (
    COMMUNITY,
    TOKEN,
    adopt,
    controller,
    deployment,
    mounts,
    scale_set,
    secret,
    thing,
    variables,
)
from tests.company import company_ca

SITE = {"repository": "acme/site"}
HOOKS = variables(ACTIONS_RUNNER_CONTAINER_HOOKS="/home/runner/k8s/index.js")
REQUIRE = "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER"
SOCKET = [{"name": "sock", "emptyDir": {}}]
TLS = {"certificateFrom": {"configMapKeyRef": {"name": "ca", "key": "ca.crt"}}}


def dind(daemon=None, runner=None, sidecars=(), **pod):
    daemon = {"name": "dind", "image": "docker:dind", "restartPolicy": "Always", **(daemon or {})}
    return scale_set(runner=runner, pod={"initContainers": [daemon, *sidecars], **pod})


def with_claim(name, storage_class):
    claim = {"storageClassName": storage_class, "resources": {"requests": {"storage": "1Gi"}}}
    work = {"name": "work", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
    return scale_set(name, {"env": HOOKS, "volumeMounts": mounts(work="/home/runner/_work")}, {"volumes": [work]})


def autoscaler(**spec):
    return thing("HorizontalRunnerAutoscaler", "ci/old", spec={"scaleTargetRef": {"name": "old"}, **spec})


def only_pool(found):
    (pool,) = found.pools.values()
    return pool


@pytest.mark.parametrize(
    ("old", "said"),
    [
        (deployment(**SITE, dockerdWithinRunnerContainer=True, image="acme/dind"), "Docker runs beside the runner"),
        (scale_set(pod={"containers": [{"name": "runner", "image": "acme/r", "args": ["go"]}]}), "entry point"),
        (scale_set(runner={"env": HOOKS + variables(**{REQUIRE: "false"})}), "every job now needs a `container:`"),
        (scale_set(proxy={"http": {"url": "http://proxy:3128", "credentialSecretRef": "p"}}), "proxy's credentials"),
        (scale_set(githubServerTLS=TLS), "ConfigMap ca cannot be read; set egress.caBundle"),
        (
            dind(
                runner={"volumeMounts": mounts(sock="/var/run")},
                sidecars=[{"name": "agent", "image": "agent", "volumeMounts": mounts(sock="/var/run")}],
                volumes=SOCKET,
            ),
            "Docker's socket in agent: only the runner gets it",
        ),
    ],
)
def test_what_jobs_may_depend_on_pauses_the_pool(old, said):
    comments, found = adopt(old)
    assert (only_pool(found).paused, said in comments) == (True, True), comments


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        ([scale_set(runner={"env": variables(**{REQUIRE: "true"})})], "only kubernetes mode refuses a job"),
        ([scale_set(resourceMeta={"labels": {"a": "b"}})], "resourceMeta: there is no such setting"),
        ([scale_set(githubConfigUrl="https://git.acme.com/acme/site")], "AllowRunnerScaleSetCustomLabels"),
        ([scale_set(), thing("Runner", "ci/single")], "the single Runners single: add a pool"),
        ([scale_set(), scale_set("ci/x", githubConfigUrl="https://github.com")], "it names no repository"),
        ([deployment(**SITE, ephemeral=False)], "every runner now takes one job"),
        ([deployment(**SITE, terminationGracePeriodSeconds=90)], "has `maxJobMinutes` to end its job"),
        (
            [deployment(**SITE), autoscaler(metrics=[{"type": "PercentageRunnersBusy"}])],
            "the thresholds of PercentageRunnersBusy",
        ),
        ([dind({"image": "docker:dind-rootless"})], "the stack's daemon runs as root"),
        ([dind({"command": ["sh", "-c", "sleep 1; dockerd"]})], "the stack starts the daemon"),
        (
            [dind({"volumeMounts": mounts(d="/var/lib/docker")}, volumes=[{"name": "d", "hostPath": {"path": "/d"}}])],
            "the volume at /var/lib/docker: the stack mounts an empty folder there",
        ),
    ],
)
def test_what_jobs_do_not_depend_on_is_only_listed(objects, said):
    comments, found = adopt(*objects)
    pool = only_pool(found)
    assert (pool.paused, pool.pod, said in comments) == (False, {}, True), comments


def test_a_scale_set_without_a_limit_gets_one_that_holds_its_minimum():
    comments, found = adopt(scale_set("ci/a", maxRunners=None), scale_set("ci/b", minRunners=150, maxRunners=None))
    assert [(pool.min, pool.max) for pool in found.pools.values()] == [(0, 100), (150, 150)]
    assert "there was no limit" in comments


@pytest.mark.parametrize(("replicas", "expected"), [(None, (1, False)), (0, (0, True)), (3, (3, False))])
def test_a_fixed_pool_keeps_its_number(replicas, expected):
    """The controller takes a missing or null `replicas` as 1."""
    old = deployment(**SITE)
    old["spec"]["replicas"] = replicas
    pool = only_pool(adopt(old)[1])
    assert (pool.min, pool.paused) == expected


def test_an_organizations_pool_that_webhooks_scaled_from_zero_keeps_one_runner():
    scaler = autoscaler(minReplicas=0, maxReplicas=5, scaleUpTriggers=[{"githubEvent": {"workflowJob": {}}}])
    comments, found = adopt(deployment(organization="acme", group="ci"), scaler)
    assert (only_pool(found).min, only_pool(found).max, only_pool(found).group) == (1, 5, "ci")
    assert "can only grow from one runner" in comments


def test_a_runner_set_becomes_a_runner_deployment_and_is_removed_as_a_runner_set():
    runner = {"name": "runner", "env": variables(LANG="C")}
    spec = {**SITE, "labels": ["big"], "replicas": 2, "template": {"spec": {"containers": [runner]}}}
    comments, found = adopt(thing("RunnerSet", "ci/old", spec=spec))
    assert (only_pool(found).runs_on, only_pool(found).env, only_pool(found).max) == ("big", {"LANG": "C"}, 2)
    assert "the pool is a RunnerDeployment" in comments
    assert "wait pods --selector=runnerset-name=old" in comments


def test_a_runner_deployments_flat_fields_reach_their_containers():
    old = deployment(
        **SITE,
        env=variables(LANG="C"),
        containers=[{"name": "runner", "env": variables(TZ="UTC")}],
        resources={"requests": {"cpu": "3", "memory": "1Gi"}},
        dockerRegistryMirror="https://mirror.acme.com",
        nodeSelector={"kubernetes.io/os": "linux"},
    )
    pool = only_pool(adopt(old)[1])
    assert (pool.env, pool.cpu, pool.memory, pool.node_selector) == ({"LANG": "C", "TZ": "UTC"}, "3", "1Gi", {})
    assert pool.pod["spec"]["containers"] == [{"name": "docker", "args": ["--registry-mirror=https://mirror.acme.com"]}]


def test_a_pool_whose_nodes_are_all_arm_stays_on_arm():
    def arch(*kinds):
        nodes = (thing("Node", f"n{n}", {"kubernetes.io/arch": kind}, spec={}) for n, kind in enumerate(kinds))
        return only_pool(adopt(scale_set(), *nodes)[1]).arch

    assert (arch("arm64", "arm64"), arch("arm64", "amd64")) == ("arm64", "amd64")


def test_a_community_pools_own_secret_tells_its_server():
    own = secret("ci/own", github_token=TOKEN, github_enterprise_url="https://git.acme.com/api/v3\n")
    old = deployment(**SITE, githubAPICredentialsFrom={"secretRef": {"name": "own"}})
    assert only_pool(adopt(old, own)[1]).scope.url == "https://git.acme.com/acme/site"


def test_the_servers_ca_becomes_the_stacks_and_the_charts_own_mount_goes():
    runner = {"volumeMounts": [{"name": "github-server-tls-cert", "mountPath": "/usr/local/share/ca-certificates/"}]}
    runner["env"] = variables(NODE_EXTRA_CA_CERTS="/usr/local/share/ca-certificates/ca.crt", RUNNER_UPDATE_CA_CERTS="1")
    pod = {"volumes": [{"name": "github-server-tls-cert", "configMap": {"name": "ca"}}]}
    found = adopt(
        scale_set(runner=runner, pod=pod, githubServerTLS=TLS),
        thing("ConfigMap", "ci/ca", data={"ca.crt": company_ca()}),
    )[1]
    pool = only_pool(found)
    assert (found.egress.ca_bundle.strip(), pool.env, pool.pod, pool.paused) == (company_ca().strip(), {}, {}, False)


def test_of_two_proxies_or_storage_classes_the_first_is_the_stacks():
    a, b = with_claim("ci/a", "fast"), with_claim("ci/b", "slow")
    a["spec"]["proxy"], b["spec"]["proxy"] = ({"https": {"url": f"http://{host}:3128"}} for host in "ab")
    comments, found = adopt(a, b)
    assert (found.egress.proxy, found.cluster.existing.storage_class) == ("http://a:3128", "fast")
    assert "its own proxy: a stack has one egress.proxy" in comments
    assert "storageClassName slow: a stack has one class for work volumes, here fast" in comments


def test_kubernetes_mode_without_a_claim_gets_the_default_class_or_a_step():
    old = scale_set(runner={"env": HOOKS})
    default = thing("StorageClass", "gp3", annotations={"storageclass.kubernetes.io/is-default-class": "true"})
    assert adopt(old, thing("StorageClass", "efs"), default)[1].cluster.existing.storage_class == "gp3"
    assert "Create the StorageClass work" in adopt(old)[0].partition("Save this file")[0]


def test_a_controller_that_is_missing_is_installed_by_the_stack():
    comments, found = adopt(scale_set(), controllers=[COMMUNITY])
    assert found.cluster.existing.scale_set_controller is None
    assert "the scale-set controller: none was found, so the stack installs one" in comments


def test_a_release_that_also_holds_the_controller_is_not_uninstalled():
    both = controller("arc/sets", "controller:0.14.1", "--auto-scaling-runner-set-only")
    both["metadata"]["annotations"]["meta.helm.sh/release-name"] = "linux"
    comments, _ = adopt(scale_set(), controllers=[both])
    assert ("helm uninstall" in comments, "delete autoscalingrunnersets.actions.github.com linux" in comments) == (
        False,
        True,
    )


def test_a_pool_that_cannot_be_made_valid_is_left_out_and_the_others_are_adopted():
    comments, found = adopt(scale_set(), deployment(repository="-/site"))
    assert (list(found.pools), "ci/old: - all of it: a setting" in comments) == (["linux"], True), comments
