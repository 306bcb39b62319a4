"""Rarer states, one a row: what is staged, then the check, its status, and words of its message."""

import re
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import requests

from eks_runners.doctor import checks, examine, site
from eks_runners.doctor.aws import Aws
from eks_runners.doctor.checks import Chain, Unavailable
from eks_runners.doctor.github_api import Clients, Credential, GitHub
from eks_runners.doctor.kube import Kube
from eks_runners.errors import UsageError, UserError
from tests.doctor.diagnosis import one, run
from tests.doctor.loopback import CLASSIC_TOKEN, FINE_GRAINED_TOKEN
from tests.doctor.world import CLUSTER, ROLE_ARN, arn, days, document, injected, webhook

BUILD, DEPLOY = ("RunnerDeployment", "build/build"), ("AutoscalingRunnerSet", "deploy/deploy")
AUTOSCALER, POD = ("HorizontalRunnerAutoscaler", "build/build"), ("Pod", "deploy/deploy-runner-0")
HOOKS, LISTENER = ("MutatingWebhookConfiguration", "arc"), ("Pod", "arc/deploy-listener")
PLAIN = [{"name": "runner", "image": "runner"}]
ROWS = []


def row(check_id, status, words, *steps, late=False):
    ROWS.append(pytest.param(check_id, status, words, steps, late, id=f"{check_id}: {words}"))


def call(method, /, *arguments, **options):
    return lambda world: getattr(world, method)(*arguments, **options)


def github(**attributes):
    return lambda world: vars(world.github).update(attributes)


def group(**fields):
    return lambda world: world.github.groups[2].update(fields)


def secret(**change):
    return lambda world: world.credential("deploy/github", **world.app(**change))


def scope(path):
    return lambda world: world.patch(*DEPLOY, spec={"githubConfigUrl": f"{world.github.url}/{path}"})


def variable(name):
    spec = injected("deploy")
    spec["containers"][0]["env"].append({"name": name, "value": "x"})
    return call("patch", *POD, spec=spec)


def hook_template(volume):
    env = [{"name": "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE", "value": "/hook/pod.yaml"}]
    mounts, volumes = [{"name": "hook", "mountPath": "/hook"}], [{"name": "hook", **volume}]
    return call("template", *BUILD, containerMode="kubernetes", env=env, volumeMounts=mounts, volumes=volumes)


def may_assume(target):
    def stage(world):
        grant = document([{"Effect": "Allow", "Action": "sts:AssumeRole", "Resource": target}])
        world.iam.put_role_policy(RoleName="build", PolicyName="chain", PolicyDocument=grant)
        world.undo.callback(world.iam.delete_role_policy, RoleName="build", PolicyName="chain")

    return stage


def published(name, content):
    return lambda world: world.github.documents.update({name: content})


def answers(path, status=404, data=b""):
    """What the API server answers where the address matches `path`, for states that would take long to stage."""
    send = Kube._send

    def instead(kube, method, asked, *more, **options):
        if not re.search(path, asked):
            return send(kube, method, asked, *more, **options)
        if status == 403:
            raise Unavailable("forbidden")
        return SimpleNamespace(status=status, data=data)

    return lambda world: world.undo.enter_context(mock.patch.object(Kube, "_send", instead))


unannotated = call("put", "ServiceAccount", "deploy/runner")
not_injected = call("patch", *POD, spec={"containers": PLAIN})
classic = call("credential", "deploy/github", github_token=CLASSIC_TOKEN)
waits = call("patch", *POD, status={"phase": "Pending"})
identity_hook = [webhook("pod-identity.example.com", "arc/arc-webhook", "", "pods")]
has_identity_hook = call("put", HOOKS[0], "pod-identity-webhook", webhooks=identity_hook)
in_one_vpc = {"Condition": {"StringEquals": {"aws:SourceVpc": "vpc-1"}}}
trusts_build = {"Effect": "Allow", "Principal": {"AWS": arn("build")}, "Action": "sts:AssumeRole"}
own_role = [{"name": "AWS_ROLE_ARN", "value": arn("x")}]
lacks_a_crd = answers("actions.github.com/v1alpha1$", 200, b'{"resources": [{"name": "autoscalingrunnersets"}]}')

row("identity.job-pods", "skipped", "does not come from a ConfigMap", hook_template({"emptyDir": {}}))
row(
    "identity.job-pods",
    "skipped",
    "is not YAML",
    hook_template({"configMap": {"name": "hook"}}),
    call("put", "ConfigMap", "build/hook", data={"pod.yaml": "{"}),
)
row(
    "identity.controller-version",
    "skipped",
    "does not tell",
    call("container", "arc/community", image="actions-runner-controller"),
)
row("identity.injection", "warn", "AWS_ACCESS_KEY_ID", variable("AWS_ACCESS_KEY_ID"))
row(
    "identity.injection",
    "fail",
    "wins over",
    call("patch", *POD, spec={"containers": [PLAIN[0] | {"env": [{"name": "AWS_CONTAINER_CREDENTIALS_FULL_URI"}]}]}),
)
row(
    "identity.injection",
    "fail",
    "has the label",
    not_injected,
    call("patch", *POD, metadata={"labels": {"eks.amazonaws.com/skip-pod-identity-webhook": ""}}),
)
row("identity.injection", "fail", "older than the annotation", not_injected, has_identity_hook)
row("identity.fs-group", "warn", "sudo", call("template", *BUILD, securityContext={"fsGroup": 65534}))
row(
    "identity.node-role",
    "ok",
    "1 node classes",
    call("node_pool", "a", metadataOptions={"httpEndpoint": "disabled", "httpPutResponseHopLimit": 2}),
)
row(
    "identity.annotation",
    "fail",
    "not a role's ARN",
    call("put", "ServiceAccount", "build/runner", metadata={"annotations": {ROLE_ARN: "build"}}),
)
row("identity.annotation", "fail", "overrides", call("template", *BUILD, env=own_role))
row("identity.annotation", "warn", "no role", unannotated, call("remove", *BUILD))
row("identity.chained", "skipped", "another account", may_assume("arn:aws:iam::444455556666:role/far"))
row(
    "identity.chained",
    "skipped",
    "aws:SourceVpc",
    may_assume(arn("near")),
    call("role", "near", trusts_build | in_one_vpc),
)
row("identity.keys", "fail", "cannot read the signing keys", published("keys", None))
row("identity.discovery", "fail", "not a JSON object", published(".well-known/openid-configuration", "<html>"))
row("identity.discovery", "skipped", "503", published(".well-known/openid-configuration", ("", 503)))

row("github.credential", "fail", "both a token and an App", secret(github_token=CLASSIC_TOKEN))
row("github.credential", "fail", "neither", secret(github_app_private_key=""))
row("github.credential", "fail", "not an App's id", secret(github_app_id="1 2"))
row("github.credential", "fail", "suspended", github(suspended_at="2026-01-01T00:00:00Z"))
row("github.credential", "skipped", "vault", call("patch", *DEPLOY, spec={"vaultConfig": {"type": "azure_key_vault"}}))
row("github.credential", "skipped", "found no controller", call("remove", "Deployment", "arc/community"))
row("github.permissions", "fail", "belongs to others", github(owner="others"))
row(
    "github.permissions",
    "fail",
    "may not manage",
    call("credential", "deploy/github", github_token=FINE_GRAINED_TOKEN),
    github(permissions={}),
)
row("github.permissions", "ok", "acme/gears", scope("acme/gears"))
row("github.group", "fail", "no repository may use", github(selected=[]))
row(
    "github.exposure",
    "fail",
    "any in the enterprise",
    scope("enterprises/acme"),
    classic,
    github(token_scopes="admin:enterprise"),
    group(allows_public_repositories=True),
)
row(
    "github.exposure",
    "warn",
    "first repository",
    github(repositories={"acme/widgets": True}),
    group(allows_public_repositories=True, visibility="all"),
)
row(
    "github.exposure",
    "warn",
    "run code in the cluster",
    unannotated,
    group(allows_public_repositories=True, visibility="all"),
)
row("github.rate-limit", "ok", "no rate limit", github(limit=None))
row(
    "github.waiting-jobs",
    "ok",
    "no job has waited",
    call("remove", "Pod", "build/build-abcde-0"),
    github(jobs=[["build"]]),
)

row("webhooks.installed", "warn", "no webhook configuration", call("remove", *HOOKS))
row("webhooks.installed", "ok", "no pool uses", call("remove", *HOOKS), call("remove", *BUILD))
row("webhooks.port", "fail", "no port 443", call("patch", "Service", "arc/arc-webhook", spec={"ports": [{"port": 80}]}))
row("webhooks.port", "skipped", "mounts a certificate", call("container", "arc/community", volumeMounts=[]))
row(
    "webhooks.cert-manager",
    "fail",
    "its Deployments are not",
    call("remove", "Deployment", "cert-manager/cert-manager"),
    call("remove", "Deployment", "cert-manager/cainjector"),
)
row("webhooks.cert-manager", "fail", "does not exist", call("remove", "Certificate", "arc/arc-serving-cert"))
row(
    "webhooks.certificate",
    "fail",
    "holds no certificate",
    call("patch", *HOOKS, metadata=None),
    call("put", "Secret", "arc/arc-serving-cert"),
)
row(
    "webhooks.pod-admission",
    "ok",
    "has a ready endpoint",
    call("service", "arc/policy", "policy", 443),
    call("put", HOOKS[0], "policy", webhooks=[webhook("a.example.com", "arc/policy", "", "pods")]),
)
row("webhooks.security-group", "skipped", "not an EC2 instance", call("put", "Node", "node"))

row("runners.versions", "skipped", "does not tell", call("container", "arc/scale-set", image="controller"))
row(
    "runners.finalizers",
    "warn",
    "a running job may hold it",
    call("terminate", "ServiceAccount", "build/runner", "actions.summerwind.dev/x"),
    late=True,
)
row(
    "runners.spot-role",
    "fail",
    "build/build",
    call("template", *BUILD, nodeSelector={"eks.amazonaws.com/capacityType": "SPOT"}),
)
row(
    "runners.scaling",
    "ok",
    "from 0 to 20",
    call(
        "patch",
        *AUTOSCALER,
        spec={
            "metrics": None,
            "scheduledOverrides": [
                {"startTime": "2026-01-01T00:00:00Z", "endTime": "2026-01-02T00:00:00Z", "minReplicas": 1}
            ],
        },
    ),
)
row(
    "runners.listener",
    "fail",
    "low on memory",
    call("patch", *LISTENER, status={"phase": "Failed", "message": "low on memory"}),
)
row(
    "runners.pending",
    "fail",
    "no NodePool suits",
    call("node_pool", "a"),
    waits,
    call("patch", *POD, spec={"nodeSelector": {"pool": "b"}}),
    late=True,
)
row(
    "runners.pending",
    "fail",
    "failed to assign an IP",
    waits,
    call("patch", *POD, spec={"nodeName": "node"}),
    call("event", POD[1], "FailedCreatePodSandBox", "failed to assign an IP"),
    late=True,
)
row(
    "runners.capacity",
    "ok",
    "NodePool a",
    call("node_pool", "a"),
    call("template", *DEPLOY, nodeSelector={"pool": "a", "kubernetes.io/arch": "arm64"}),
    call("remove", *BUILD),
)
row(
    "runners.missing-pods",
    "ok",
    "has 2 runners",
    call("runner", "deploy", "backs-off", status={"failures": {"a": f"{days(1):%FT%TZ}"}}),
    late=True,
)
row(
    "github.credential",
    "fail",
    "neither",
    call("credential", "build/own", github_app_id="1"),
    call("template", *BUILD, githubAPICredentialsFrom={"secretRef": {"name": "own"}}),
)
row("webhooks.cert-manager", "fail", "whose v1 API the cluster lacks", answers("cert-manager.io/v1$"))
row("identity.fs-group", "fail", "before 1.19", answers("/version", 200, b'{"gitVersion": "v1.18.20"}'))
row("identity.fs-group", "skipped", "does not answer as a Kubernetes", answers("/version", 200, b"<html>"))
row("runners.versions", "fail", "needs the CRD of", lacks_a_crd)
row("runners.pending", "fail", "Karpenter's objects could not be read", waits, answers("karpenter.sh", 403), late=True)
row(
    "runners.addresses",
    "skipped",
    "no subnet",
    lambda world: world.undo.enter_context(mock.patch.object(Aws, "ec2", return_value=[])),
)


@pytest.mark.parametrize(("check_id", "status", "words", "steps", "late"), ROWS)
def test_a_state(world, request, check_id, status, words, steps, late):
    for step in steps:
        step(world)
    if late:
        request.getfixturevalue("an_hour_later")
    found = [(c.status, c.message) for c in run(only=[check_id.partition(".")[0]]) if c.id == check_id]
    assert any(status == actual and words in message for actual, message in found), found


def test_a_log_that_cannot_be_read_is_said_to_be_so(world, logs, an_hour_later):
    world.controller_pod("arc/community")
    world.runner("build", "has-no-pod")
    check = one(run(only=["runners"]), "runners.missing-pods", "build/build")
    assert (check.status, "log could not be read" in check.message) == ("fail", True)
    world.remove("Runner", "build/has-no-pod")
    assert {check.status for check in run(only=["runners"])} == {"ok"}


def test_an_answer_of_an_unknown_shape_is_skipped_and_not_quoted():
    (check,) = checks.run([Chain("cluster", {"runners.any": lambda: {}["hunter2"]}, ())])
    assert (check.status, "hunter2" in check.message) == ("skipped", False)


def test_an_unknown_group_and_a_missing_extra(monkeypatch):
    with pytest.raises(UsageError, match="The groups are"):
        examine(only=["nodes"])
    monkeypatch.setitem(sys.modules, "eks_runners.doctor.site", None)
    with pytest.raises(UserError, match=r"eks-runners\[doctor\]"):
        examine(cluster=CLUSTER)


def test_aws_without_credentials_a_region_or_a_route(monkeypatch, nowhere):
    monkeypatch.setenv("AWS_ENDPOINT_URL", nowhere)
    with pytest.raises(Unavailable, match="no AWS credentials"):
        Aws("eu-west-1").cluster("a")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_MAX_ATTEMPTS"):
        monkeypatch.setenv(name, "1")
    with pytest.raises(Unavailable, match="--region"):
        Aws(None).cluster("a")
    with pytest.raises(Unavailable, match="cannot ask AWS"):
        Aws("no region").cluster("a")
    aws = Aws("eu-west-1")
    with pytest.raises(Unavailable, match="cannot ask AWS"):
        aws.call("eks", "describe_cluster")
    for name in "ab":
        with pytest.raises(Unavailable, match=r"no route to AWS.*clusters/a"):  # The second is not tried.
            aws.cluster(name)


def test_github_without_a_route_or_with_a_next_page_elsewhere(world, nowhere):
    with pytest.raises(Unavailable, match="no route"):
        GitHub(Credential(nowhere, CLASSIC_TOKEN, "", "", "")).read("rate_limit")
    world.github.next_page = nowhere
    with pytest.raises(Unavailable, match="another host"):
        GitHub(Credential(f"{world.github.url}/api/v3", CLASSIC_TOKEN, "", "", "")).items("orgs/acme/repos")


def test_an_issuer_that_is_private_or_has_no_route(world, monkeypatch):
    with mock.patch("requests.get", side_effect=requests.ConnectionError):
        assert "no route" in one(run(only=["identity"]), "identity.discovery").message
    monkeypatch.setattr(site.Site, "issuer", lambda _: "https://kubernetes.default.svc")
    assert one(run(only=["identity"]), "identity.discovery").status == "fail"


def test_credentials_that_the_cluster_does_not_accept(world):
    kube = Kube.from_eks(Aws("eu-west-1").cluster(CLUSTER), "wrong")
    with pytest.raises(Unavailable, match="access entry"):
        kube.items("pods")


def test_a_context_is_matched_to_its_eks_cluster_and_region_by_its_address(world, monkeypatch):
    kube, aws = Kube.from_context("sandbox"), Aws("eu-west-1")
    kube.server, described = "https://ABC.gr7.eu-north-1.eks.amazonaws.com", aws.cluster(CLUSTER)
    monkeypatch.setattr(Kube, "read", lambda *_: {})
    monkeypatch.setattr(Kube, "from_context", lambda _: kube)
    assert site.connect(None, None, "any", None)[1]._region == "eu-north-1"
    with pytest.raises(Unavailable, match="has no EKS cluster at"):
        site.Site(kube, aws, None, None, False, False).eks()
    described["endpoint"] = kube.server.lower()
    assert site.Site(kube, aws, None, None, False, False).issuer() == world.servers.issuer


@pytest.mark.parametrize(
    ("variables", "secret", "address"),
    [
        ({}, {}, "https://api.github.com"),
        ({"GITHUB_URL": "https://a.example/api/"}, {}, "https://a.example/api"),
        ({"GITHUB_URL": "https://a.example/api"}, {"github_token": "t"}, "https://api.github.com"),
        ({"GITHUB_ENTERPRISE_URL": "https://a.example"}, {"github_token": "t"}, "https://a.example/api/v3"),
        (
            {"GITHUB_ENTERPRISE_URL": "https://a.example"},
            {"github_enterprise_url": "https://b.example"},
            "https://b.example/api/v3",
        ),
    ],
)
def test_a_credential_goes_only_where_the_community_controller_sends_it(variables, secret, address):
    """A pool's own Secret inherits only the Enterprise Server's address: see ARC's multi_githubclient.go."""
    controller = SimpleNamespace(
        container={"env": [{"name": name, "value": value} for name, value in variables.items()]}
    )
    own = {"githubAPICredentialsFrom": {"secretRef": {"name": "own"}}} if secret else {}
    pool = SimpleNamespace(controller_kind="community", namespace="build", config=own)
    clients = SimpleNamespace(site=SimpleNamespace(controller=lambda *_: controller))
    assert Clients._api(clients, pool, secret) == address


def test_a_group_whose_objects_may_not_be_listed_is_skipped_whole(world):
    answers("webhookconfigurations", 403)(world)
    assert {check.status for check in run(only=["webhooks"])} == {"skipped"}


def test_what_went_during_the_run_or_was_never_told_is_unavailable(world):
    kube = Kube.from_context("sandbox")
    answers("/log|/token|openid")(world)
    with pytest.raises(Unavailable, match="has no log"):
        kube.log("build", "gone", "runner", 60, False)
    with pytest.raises(Unavailable, match="was deleted"):
        kube.mint("build", "gone", "sts.amazonaws.com")
    with pytest.raises(Unavailable, match="does not tell its issuer"):
        site.Site(kube, Aws("eu-west-1"), None, None, False, False).issuer()


def test_a_cluster_that_is_still_being_made(monkeypatch):
    monkeypatch.setattr(Aws, "cluster", lambda *_: {"status": "CREATING"})
    found = {(check.status, "is CREATING" in check.message) for check in examine(cluster="a", region="eu-west-1")}
    assert found == {("skipped", True)}


def test_a_pool_that_the_cluster_autoscaler_may_serve_needs_no_node_pool(world):
    world.node_pool("a")
    world.template(*DEPLOY, nodeSelector={"pool": "b"})
    assert one(run(only=["runners"]), "runners.capacity", DEPLOY[1]).status == "warn"
    world.deployment("arc/cluster-autoscaler", {"image": "cluster-autoscaler"})
    assert ("runners.capacity", DEPLOY[1]) not in {(check.id, check.subject) for check in run(only=["runners"])}
