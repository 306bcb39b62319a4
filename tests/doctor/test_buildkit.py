"""A `buildkit` pool's policy and daemon."""

import pytest

from eks_runners.features import contributions
from eks_runners.features.pod import RunnerPod
from eks_runners.settings import Pool
from eks_runners.spec.admission import rootless
from tests.doctor.diagnosis import among_runners, one, run, trouble
from tests.doctor.world import container_status

DEPLOY = ("AutoscalingRunnerSet", "deploy/deploy")
NAME = rootless.policy_name("deploy")
API = "/apis/admissionregistration.k8s.io/v1"
BINDING = f"{API}/validatingadmissionpolicybindings/{NAME}"


@pytest.fixture
def daemon(world):
    """Turns the scale set into a buildkit pool."""
    pod = contributions(RunnerPod(pool=Pool(scope="acme/widgets", controller="scale-set", containers="buildkit"))).pod
    (sidecar,) = (
        {key: each[key] for key in ("name", "image", "securityContext")} for each in pod["spec"]["initContainers"]
    )
    world.template(*DEPLOY, initContainers=[sidecar])
    for kind, spec in (("policies", rootless.policy()), ("policybindings", rootless.binding("deploy"))):
        world.call("POST", f"{API}/validatingadmission{kind}", {"metadata": {"name": NAME}, "spec": spec})
        world.undo.callback(world.call, "DELETE", f"{API}/validatingadmission{kind}/{NAME}", allow=[404])
    world.call("PATCH", "/api/v1/namespaces/deploy", {"metadata": {"labels": rootless.LABELS}})
    world.undo.callback(
        world.call, "PATCH", "/api/v1/namespaces/deploy", {"metadata": {"labels": {rootless.LABEL: None}}}
    )
    return sidecar


def test_a_policy_that_only_warns_or_is_gone(world, daemon):
    checks = run(only=["runners"])
    assert (trouble(checks), one(checks, "runners.build-policy").status) == ([], "ok")
    world.call("PATCH", BINDING, {"spec": {"validationActions": ["Warn"]}})
    among_runners("fail", "runners.build-policy", "may admit privileged pods", "validationActions")
    world.call("DELETE", BINDING)
    among_runners("fail", "runners.build-policy", f"{NAME} is missing")


def test_a_pod_that_the_policy_refuses(world, daemon):
    world.template(*DEPLOY, initContainers=[daemon | {"securityContext": {"privileged": True}}])
    among_runners("fail", "runners.admission", "admission policy", "buildkit.securityContext.privileged")


def test_a_daemon_on_a_node_without_user_namespaces(world, daemon):
    said = 'level=warning msg="/proc/sys/user/max_user_namespaces needs to be set to non-zero."'  # As docs/rootless.md.
    ended = {"terminated": {"exitCode": 1, "reason": "Error", "message": said}}
    status = container_status(
        "buildkit", ready=False, state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=ended
    )
    world.pod("deploy", "deploy-new", "actions.github.com/scale-set-name", status={"initContainerStatuses": status})
    among_runners("fail", "runners.buildkit", "exit code 1", "Set user.max_user_namespaces")


def test_a_pod_security_level_that_refuses_the_daemon(world, daemon):
    level = "pod-security.kubernetes.io/enforce"
    world.call("PATCH", "/api/v1/namespaces/deploy", {"metadata": {"labels": {level: "baseline"}}})
    world.undo.callback(world.call, "PATCH", "/api/v1/namespaces/deploy", {"metadata": {"labels": {level: None}}})
    among_runners("fail", "runners.admission", "BuildKit must run unconfined")
