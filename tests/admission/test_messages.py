"""A fault of the merged pod is reported at the key that the user wrote, and an override without effect is named."""

import subprocess
import sys

import pytest

from tests.company import company_ca
from tests.settings.support import assert_only, read, refusals, stack
from tests.settings.test_rules import KUBE, PLAIN, RUNNER, SET, existing, runner, spec

SPEC, LISTENER = "pool.pod.spec", "pool.helmValues.listenerTemplate"
HOST_PROBE = {"livenessProbe": {"tcpSocket": {"port": 80, "host": "acme.com"}}}
CA_MOUNT = [{"name": "a", "image": "a", "volumeMounts": [{"name": "eks-runners-ca", "mountPath": "/ca"}]}]


def chart(name, pool=None, **values):
    return stack(pool, helmValues={name: values})


def listener(**fields):
    return SET | {"helmValues": {"listenerTemplate": {"spec": fields}}}


def value(name, key, given, words, at="", pool=None):
    return chart(name, pool, **{key: given}), f"helmValues.{name}.{key}{at}", words


REFUSED = [
    (stack(SET | {"helmValues": {"listenerTemplate": {"spec": None}}}), LISTENER, "removes the listener's container"),
    (stack(listener(ephemeralContainers=[{"name": "a", "image": "a"}])), f"{LISTENER}.spec.ephemeralContainers",
     "running pod"),
    (stack({"pod": {"spec": [{"hostname": "a"}]}}), SPEC, "map"),
    (stack({"pod": {"metadata": {"labels": {"a": "b c"}}}}), "pool.pod.metadata.labels.a", "63 letters"),
    (runner(resource={}), f"{RUNNER}.resource", "did you mean resources?"),
    (runner(imagePullPolicy="always"), f"{RUNNER}.imagePullPolicy", "did you mean Always?"),
    (runner(volumeMounts=[{"name": "wrok", "mountPath": "/a"}]), f"{RUNNER}.volumeMounts[0].name", "mean work?"),
    (runner(volumeMounts=[{"name": "work", "mountPath": "/runner"}]), f"{RUNNER}.volumeMounts[0].mountPath", "already"),
    (spec(containers=[{"name": "a", "image": "a"}, {"name": "runner", "ports": [{"containerPort": 0}]}]),
     f"{SPEC}.containers[1].ports[0].containerPort", "1 to 65535"),
    (spec(SET, terminationGracePeriodSeconds="60"), f"{SPEC}.terminationGracePeriodSeconds", "without quotes"),
    (spec(volumes=[{"name": "a", "secret": {}}]), f"{SPEC}.volumes[0].secret", "no secretName"),
    (spec(containers=CA_MOUNT), f"{RUNNER}.volumeMounts[0].name", "not among"),
    (spec(KUBE, volumes=[{"name": "work", "emptyDir": {}}]), f"{SPEC}.volumes[0].name", "already"),
    (runner(PLAIN, **HOST_PROBE), f"{RUNNER}.livenessProbe.tcpSocket.host", "baseline"),
    (runner({"sizes": {"big": {"disk": "90Gi"}}}, resources={"limits": {"ephemeral-storage": "50Gi"}}),
     "pool.sizes.big", "request of 90Gi"),
    (stack(poolDefaults={"pod": {"spec": {"dnsPolicy": "x"}}}), "poolDefaults.pod.spec.dnsPolicy", "ClusterFirst"),
    # What the community controller would drop.
    (runner(lifecycle={"preStop": {"sleep": {"seconds": 1}}}), f"{RUNNER}.lifecycle.preStop.sleep", "dropped"),
    (spec(volumes=[{"name": "a", "image": {"reference": "a"}}]), f"{SPEC}.volumes[0].image", "dropped"),
    (spec(containers=[{"name": "docker", "lifecycle": {"postStart": {"exec": {"command": ["a"]}}}}]),
     f"{RUNNER}.lifecycle", "replaced"),
    (spec(KUBE, containers=[{"name": "docker", "image": "a"}]), f"{RUNNER}.name", "removed"),
    (runner(KUBE, volumeMounts=[{"name": "work", "mountPath": "/a"}]), f"{RUNNER}.volumeMounts[0].name", "second"),
    # Listeners.
    (stack(listener(containers=[{"name": "listner"}])), f"{LISTENER}.spec.containers[0]", "no image"),
    (stack(listener(containers=[{"name": "listener", "resources": {"limits": {"memory": "32Mi"}}}])),
     f"{LISTENER}.spec.containers[0].resources.limits.memory", "request of 64Mi"),
    (stack(listener(hostNetwork=True)), f"{LISTENER}.spec.hostNetwork", "baseline"),
    (stack(listener(serviceAccountName="a")), f"{LISTENER}.spec.serviceAccountName", "not copied"),
    (stack(listener(tolerations={"key": "a"})), f"{LISTENER}.spec.tolerations", "a list"),
    # The charts' own pods.
    value("community", "hostNetwork", True, "baseline"),
    value("community", "tolerations", {"key": "a"}, "write a list"),
    value("community", "env", {"A=": "b"}, "without =", '["A="]'),
    value("community", "additionalVolumeMounts", [{"name": "tmp", "mountPath": "/tmp"}], "already", "[0].mountPath"),
    value("scaleSetController", "podLabels", {"a": 1}, "quotes", ".a", SET),
    value("karpenter", "controller", {"resources": {"limits": {"memory": "9Mi"}}}, "512Mi", ".resources.limits.memory"),
    value("certManager", "webhook", {"resources": {"limit": {}}}, "mean limits?", ".resources.limit"),
    # Values without effect.
    value("community", "syncPeriod", 60, "such as 2m"),
    value("community", "githubWebhookServer", {"enabled": True}, "scale-set", ".enabled"),
    value("community", "image", {"dindSidecarRepositoryAndTag": "a"}, "docker.image", ".dindSidecarRepositoryAndTag"),
    value("certManager", "extraArgs", {"v": 2}, "write a list"),
    (stack(SET | {"helmValues": {"proxy": {"noProxy": "a,b"}}}), "pool.helmValues.proxy.noProxy", "write a list"),
]  # fmt: skip
WARNED = [
    value("community", "replicas", 2, "did you mean replicaCount?"),
    value("karpenter", "settings", {"featureGates": {"spotToSpot": True}}, "mean", ".featureGates.spotToSpot"),
    value("karpenter", "resources", {"limits": {"cpu": 1}}, "not a value"),
    (stack(SET | {"helmValues": {"minRunner": 1}}), "pool.helmValues.minRunner", "not a value"),
    (stack({"env": {"RUNNER_LABELS": "a"}}), "pool.env.RUNNER_LABELS", "use labels"),
    (runner(env=[{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]), f"{RUNNER}.env[0]", "again"),
    (spec(priorityClassName="ci"), f"{SPEC}.priorityClassName", "does not create"),
    (spec(SET, volumes=[{"name": "a", "emptyDir": {"mode": 511}}]), f"{SPEC}.volumes[0].emptyDir.mode", "newer"),
    (existing(PLAIN | {"pod": {"spec": {"containers": [{"name": "runner", **HOST_PROBE}]}}}),
     f"{RUNNER}.livenessProbe.tcpSocket.host", "from 1.34 on"),
    (chart("karpenter", new=1) | {"versions": {"karpenter": "1.14.0"}}, "helmValues.karpenter.new", "not a value"),
    (stack(SET | {"helmValues": {"listenerMetrics": {"gauges": {}}}}), "pool.helmValues.listenerMetrics", "metrics"),
]  # fmt: skip
ACCEPTED = [
    spec(containers=CA_MOUNT) | {"egress": {"caBundle": company_ca()}},
    spec(volumes=[{"name": "work", "emptyDir": {"medium": "Memory"}}], dnsConfig=None),
    stack(listener(containers=[{"name": "listener", "securityContext": {"runAsUser": 1000}}])),
    chart("community", env={"A": 1}, podLabels={}, affinity=[], syncPeriod="1m30s", nodeSelector={"a": None}),
    chart("karpenter", hostNetwork=True, dnsPolicy="Default"),
]


@pytest.mark.parametrize(("values", "key", "words"), REFUSED, ids=[key for _, key, _ in REFUSED])
def test_refused(values, key, words):
    assert_only(refusals(values), key, words)


@pytest.mark.parametrize(("values", "key", "words"), WARNED, ids=[key for _, key, _ in WARNED])
def test_accepted_with_a_warning(values, key, words):
    assert_only({warning.key: warning.message for warning in read(values)[1]}, key, words)


@pytest.mark.parametrize("values", ACCEPTED)
def test_accepted_without_a_warning(values):
    assert read(values)[1] == []


def test_a_check_that_came_with_a_version_spares_older_clusters():
    _, warnings = read(runner(PLAIN, **HOST_PROBE) | {"cluster": {"version": "1.33"}})
    assert [warning.key for warning in warnings] == ["cluster.version"]


def test_no_schema_is_read_without_overrides_and_no_validator_is_imported_with_them():
    program = """
import sys
from eks_runners.spec.admission.schema import _definitions
from eks_runners.spec.reader import config_from, read_settings
for pod in ({}, {"spec": {"dnsPolicy": "Default"}}):
    values = {"aws:region": "eu-west-1", "pools": {"a": {"scope": "a/b", "pod": pod}}}
    read_settings("dev", *config_from(values), sealed=True)
    print(bool(_definitions.cache_info().currsize), bool({"jsonschema", "kubernetes", "pulumi"} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["False False", "True False"]
