"""What becomes of each setting. The objects have the shapes that ARC's charts render."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eks_runners.adopt.secrets import is_secret
from eks_runners.errors import UsageError, UserError
from tests.adopt.installation import (
    BASE,
    FROM_SECRET,
    ISSUER,
    KEY,
    ROLE,
    SETS,
    adopt,
    adopted,
    controller,
    deployment,
    mounts,
    scale_set,
    secret,
    thing,
    variables,
)


def test_a_dind_scale_set_keeps_its_role_label_size_and_nodes():
    shared = mounts(work="/home/runner/_work", sock="/var/run")
    daemon = {"name": "dind", "image": "docker:27-dind", "restartPolicy": "Always", "volumeMounts": shared}
    daemon["args"] = ["dockerd", "--host=unix:///var/run/docker.sock", "--group=$(GID)", "--mtu", "1400", "--ipv6"]
    externals = {"name": "init", "image": "x", "command": ["cp"], "args": ["-r", "/home/runner/externals/.", "/tmp"]}
    resources = {"requests": {"cpu": "2"}, "limits": {"memory": "4294967296"}}
    runner = {"env": variables(DOCKER_HOST="unix:///x", ON="on"), "volumeMounts": shared, "resources": resources}
    pod = {"serviceAccountName": "deployer", "initContainers": [externals, daemon], "securityContext": {"fsGroup": 123}}
    pod |= {"nodeSelector": {"pool": "ci", "kubernetes.io/arch": "arm64"}, "tolerations": [{"operator": "Exists"}]}
    pod["volumes"] = [{"name": name, "emptyDir": {}} for name in ("work", "sock")]
    comments, found = adopt(scale_set(runner=runner, pod=pod, minRunners=1))
    pool, existing = found.pools["linux"], found.cluster.existing
    assert (pool.runs_on, pool.labels, pool.min, pool.max, pool.paused) == ("prod-linux", ("linux",), 1, 7, False)
    assert (pool.containers, pool.docker.image, pool.docker.mtu) == ("dind", "docker:27-dind", 1400)
    assert (pool.cpu, pool.memory, pool.arch, pool.node_selector) == ("2", "4096Mi", "arm64", {"pool": "ci"})
    assert (pool.env, pool.fs_group, pool.image, pool.aws.role_arn) == ({"ON": "on"}, 123, None, ROLE)
    assert pool.pod["spec"] == {
        "containers": [{"name": "runner", "resources": {"limits": resources["limits"]}}],
        "initContainers": [{"name": "docker", "args": ["--ipv6"]}],
        "tolerations": [{"operator": "Exists"}],
    }
    assert (found.github.app_id, found.github.installation_id, found.region) == ("12", "34", "eu-west-1")
    assert (existing.scale_set_controller.version, existing.community_controller) == ("0.14.1", True)
    assert existing.oidc_provider_arn == f"arn:aws:iam::111122223333:oidc-provider/{ISSUER.removeprefix('https://')}"
    statement = json.loads(re.search(r'\{"Effect.*?\}\}\}', comments)[0])
    assert "system:serviceaccount:runners-prod-linux:runner" in statement["Condition"]["StringEquals"].values()
    assert (
        comments.index('"Effect') < comments.index("pulumi up") < comments.index("helm uninstall linux --namespace ci")
    )


def test_community_pools_keep_their_labels_scaling_and_mode():
    claim = {"storageClassName": "fast", "resources": {"requests": {"storage": "5Gi"}}}
    metrics = [{"type": "TotalNumberOfQueuedAndInProgressWorkflowRuns", "repositoryNames": ["site"]}]
    scaler = {"scaleTargetRef": {"name": "org"}, "minReplicas": 0, "maxReplicas": 9, "metrics": metrics}
    comments, found = adopt(
        deployment("ci/a", repository="acme/site", labels=["linux", "big"], dockerMTU=1300, workDir="/w"),
        deployment(
            "ci/b", repository="acme/site", labels=["big"], containerMode="kubernetes", workVolumeClaimTemplate=claim
        ),
        deployment("ci/org", organization="acme", dockerEnabled=False, serviceAccountName="deployer"),
        thing("HorizontalRunnerAutoscaler", "ci/org", spec=scaler | {"scheduledOverrides": [{}]}),
    )
    a, b, org = found.pools.values()
    assert (a.runs_on, a.labels, a.min, a.max, a.docker.mtu) == ("big", ("linux",), 2, 2, 1300)
    assert (b.labels, b.containers, b.disk, found.cluster.existing.storage_class) == (
        ("big",),
        "kubernetes",
        "5Gi",
        "fast",
    )
    assert (org.min, org.max, org.watch_repositories, org.aws.allow_all_repositories) == (0, 9, ("site",), True)
    assert all(words in comments for words in ("workDir: there is no", "scheduledOverrides", "eks-runners:githubToken"))
    assert comments.index("wait pods --selector=runner-deployment-name=a") < comments.index("summerwind.dev a kubectl")


def test_what_validation_refuses_is_listed_and_pauses_the_pool():
    volumes = [
        {"name": "socket", "hostPath": {"path": "/s"}},
        {"name": "cache", "persistentVolumeClaim": {"claimName": "c"}},
    ]
    runner = {"volumeMounts": mounts(socket="/s", cache="/c"), "securityContext": {"privileged": True, "runAsUser": 7}}
    binding = thing(
        "ClusterRoleBinding", "admins", subjects=[{"kind": "ServiceAccount", "namespace": "ci", "name": "default"}]
    )
    comments, found = adopt(scale_set(runner=runner, pod={"hostNetwork": True, "volumes": volumes}), binding)
    pool = found.pools["linux"]
    assert pool.pod == {"spec": {"containers": [{"name": "runner", "securityContext": {"runAsUser": 7}}]}}
    for words in (
        "spec.hostNetwork:",
        "volumes[socket]:",
        "volumes[cache]:",
        ".privileged:",
        "ClusterRoleBinding admins",
    ):
        assert words in comments
    assert pool.paused
    assert "remove `paused` from linux" in comments


def test_the_community_controllers_defaults_become_the_pools_own():
    flags = "--runner-image=acme/runner:1", "--docker-image=acme/docker:2", "--runner-image-pull-secret=pull"
    own = [controller("arc/old", "arc:v0.27.6", *flags, env=FROM_SECRET)]
    comments, found = adopt(deployment(repository="acme/site"), controllers=own)
    assert (found.pools["old"].image, found.pools["old"].docker.image) == ("acme/runner:1", "acme/docker:2")
    assert "-n ci get secret pull -o json" in comments


def test_a_buildkit_sidecar_of_the_installations_own_stays_a_sidecar():
    sidecar = {"name": "buildkit", "image": "moby/buildkit:rootless", "restartPolicy": "Always"}
    pool = adopt(scale_set(pod={"initContainers": [sidecar]}))[1].pools["linux"]
    assert (pool.containers, pool.pod["spec"]["initContainers"]) == ("none", [sidecar])


def test_no_secret_is_shown_and_references_to_secrets_are_kept():
    plain = variables(NPM_TOKEN="hunter2a", DB="postgres://ci:hunter2b@db/x", X="hunter2c0123456789abcdef", LANG="C")
    reference = {"name": "NPM_AUTH", "valueFrom": {"secretKeyRef": {"name": "npm-token", "key": "password"}}}
    sidecar = {"name": "agent", "image": "agent", "args": ["--api-key", "hunter2d"], "env": variables(PASS="hunter2e")}
    hook = {"postStart": {"exec": {"command": ["sh", "-c", "docker login -u ci -p hunter2f"]}}}
    listener = {"spec": {"containers": [{"name": "listener", "env": variables(OTEL_AUTH="hunter2g")}]}}
    old = scale_set(
        runner={"env": [*plain, reference], "lifecycle": hook},
        pod={"initContainers": [sidecar]},
        proxy={"https": {"url": "http://ci:hunter2h@proxy:3128"}, "noProxy": [".acme.com"]},
        listenerTemplate=listener,
        githubConfigUrl="https://ci:hunter2i@github.com/acme/widgets",
    )
    old["spec"]["template"]["metadata"] = {"annotations": {"vault/token": "hunter2j"}}
    swapped = secret("b/app", github_app_id="hunter2k", github_app_private_key="1")
    text, found = adopted(SETS, *BASE, old, scale_set("b/other"), swapped)
    assert "hunter2" not in text
    pool = found.pools["linux"]
    assert (pool.env, pool.pod["spec"]["containers"][0]["env"]) == ({"LANG": "C"}, [reference])
    assert all(words in text for words in ("env.NPM_TOKEN: may hold", "egress.proxy:", "get secret npm-token -o json"))


@pytest.mark.parametrize("pair", ["GOPATH=/home/runner/go", "TZ=Europe/Berlin", "USE_AUTH=true", "GIT_AUTHOR_NAME=ci"])
def test_ordinary_variables_are_not_withheld(pair):
    assert not is_secret(*pair.split("="))


def test_pools_share_a_secret_only_where_they_share_the_credential():
    other = secret("b/app", github_app_id="12", github_app_installation_id="56", github_app_private_key=KEY)
    comments, found = adopt(
        scale_set("b/linux", githubConfigUrl="https://github.com/other"),
        scale_set("ci/linux"),
        deployment(repository="acme/site"),
        other,
    )
    assert [(name, pool.github and pool.github.secret_key) for name, pool in found.pools.items()] == [
        ("linux", None),
        ("linux-ci", "githubPrivateKey"),
        ("old", "githubToken2"),
    ]
    assert (found.github.installation_id, found.pools["linux-ci"].github.installation_id) == ("56", "34")
    assert comments.count("pulumi config set") == 2


def test_what_must_change_first_comes_first():
    flags = "--auto-scaling-runner-set-only", "--watch-single-namespace=ci"
    old = [controller("arc/sets", "controller:0.9.3", *flags)]
    issuer = "https://kubernetes.default.svc.cluster.local"
    comments, _ = adopt(scale_set(version="0.9.3"), controllers=old, issuer=issuer, region="eu-west-1")
    first = comments.partition("Steps")[2].partition("Save this file")[0]
    assert all(words in first for words in ("issuer is not public", "watches only ci", "is version 0.9.3"))
    with pytest.raises(UsageError, match="--region"):
        adopt(scale_set(), issuer=issuer)


def test_before_0_14_workflows_move_to_the_new_label():
    old = [controller("arc/sets", "controller:0.13.1", "--auto-scaling-runner-set-only")]
    comments, found = adopt(scale_set(version="0.13.1"), controllers=old)
    assert found.pools["linux"].labels == ()
    assert comments.index("Change `runs-on` from linux to prod-linux") < comments.index("helm uninstall")


def test_a_stacks_own_pools_and_windows_are_left_alone():
    windows = scale_set("b/win", pod={"nodeSelector": {"kubernetes.io/os": "windows"}})
    with pytest.raises(UserError, match=r"(?s)no RunnerDeployment.*Windows.*already manages"):
        adopt(scale_set(), thing("Namespace", "ci", {"eks-runners/pool": "linux"}), windows)


def joined(*pieces, least=0):
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=3).map(lambda parts: "".join(parts)[:45])


@settings(max_examples=10, derandomize=True, deadline=None)
@given(joined("a", "7", "a.b", "b-c", "long-name-of-a-team", least=1), joined(*"\n\x85\u2028 #:'\"0eé", "no", "1_0"))
def test_any_name_and_any_text_give_a_valid_file_that_takes_no_set_over(name, text):
    runner = {"env": variables(**{"TEXT": text, f"A\n{text}: b": "c"})}
    _, found = adopt(scale_set(f"a/{name}", runner), scale_set(f"b/{name}"), scale_set(f"c/prod-{name}"[:47]))
    new = {pool.runs_on for pool in found.pools.values()}
    assert (len(new), new & {name, f"prod-{name}"}) == (3, set())
    assert next(iter(found.pools.values())).env.get("TEXT", text) == text
