"""One stack that meets each mistake in turn. Every test starts from the state that the one before it left."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.live.workflows import WHO_AM_I, ended, passed, pools, queue, session

POOLS = pools("none")
STRANGE_KEY = rsa.generate_private_key(65537, 2048)
WEBHOOK = "actions-runner-system/actions-runner-controller-webhook"
CHECK = "spec/template/spec/containers/check"


@pytest.fixture(scope="module")
def stack(on_existing_cluster):
    return on_existing_cluster(pools=POOLS)


def impatient(check):
    name = f"{check}-check-else-run-doctor"
    return (name, f"{CHECK}/env/PATIENCE_SECONDS/value", "5"), (name, "spec/backoffLimit", 0)


def assert_both_controllers_say(report, text):
    for namespace in ("actions-runner-system", "runners-test-scale-set-none"):
        assert [line for line in report.splitlines() if f"[Pod {namespace}/" in line and text in line], report


def test_a_first_deploy_with_a_wrong_key_fails_and_says_so(stack, github):
    stack.use_key(STRANGE_KEY)
    report = stack.failed_up()
    assert_both_controllers_say(report, "GitHub refuses the private key for App 123456")
    assert github.scale_sets == {}


def test_an_app_that_may_not_register_runners_fails_and_is_told_what_it_lacks(stack, github, monkeypatch):
    stack.use_key(github.key)
    monkeypatch.setitem(github.permissions, "administration", "read")
    assert_both_controllers_say(stack.failed_up(), "Give the App the permission Administration: write")


def test_without_the_gate_a_runner_is_applied_before_the_webhook_answers(stack, cluster):
    # The webhook cannot be called until cert-manager has copied its CA into the configuration. Here that takes long.
    injector = ("--namespace=cert-manager", "deployment/cert-manager-cainjector")
    cluster.kubectl("scale", *injector, "--replicas=0")
    stack.transform(("webhook-check-else-run-doctor", f"{CHECK}/command", ["true"]))
    try:
        assert 'failed calling webhook "mutate.runnerdeployment.actions.summerwind.dev"' in stack.failed_up()
        assert "cainjector" in stack.failures()["webhooks.cert-manager", WEBHOOK]
    finally:
        cluster.kubectl("scale", *injector, "--replicas=1")


def test_opening_the_services_port_in_place_of_9443_stops_the_deploy_at_the_gate(stack, cluster):
    ports = (("-rule", port, 443) for port in ("from_port", "to_port"))
    stack.transform(*ports, *impatient("webhook"))
    report = stack.failed_up()
    assert "The control plane gets no answer from the runner controller's webhook" in report
    assert "failed calling webhook" in report
    assert cluster.items("runnerdeployments") == []
    assert "TCP 9443" in stack.failures()["webhooks.security-group", WEBHOOK]


def test_with_every_cause_mended_up_succeeds(stack, github):
    stack.transform()
    stack.up()
    jobs = {pool: queue(github, pool, WHO_AM_I) for pool in POOLS}
    assert all(session(pool) in passed(job) for pool, job in jobs.items())
    assert stack.failures() == {}


def test_a_wrong_trust_subject_fails_the_deploy_and_the_jobs(stack, cluster, github):
    issuer = cluster.issuer.removeprefix("https://")
    statement = {
        "Effect": "Allow",
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Principal": {"Federated": f"arn:aws:iam::123456789012:oidc-provider/{issuer}"},
        "Condition": {"StringEquals": {f"{issuer}:sub": "system:serviceaccount:default:runner"}},
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    stack.transform(("-iam-role", "assume_role_policy", policy), *impatient("identity"))
    report = stack.failed_up()
    jobs = {pool: queue(github, pool, WHO_AM_I) for pool in POOLS}
    failures = stack.failures()
    for pool, job in jobs.items():
        assert f"system:serviceaccount:runners-test-{pool}:runner does not get its IAM role" in report
        assert "Not authorized to perform sts:AssumeRoleWithWebIdentity" in ended(job).log
        assert "system:serviceaccount:default:runner" in failures["identity.trust", pool]


def test_a_rotation_to_a_wrong_key_fails_and_restarts_nothing(stack, cluster):
    def readers():
        pods = cluster.items("pods", "actions-runner-system") + cluster.items("pods", "arc-systems")
        return {pod["metadata"]["uid"] for pod in pods if pod["status"]["phase"] == "Running"}

    before = readers()
    stack.transform()
    stack.use_key(STRANGE_KEY)
    assert_both_controllers_say(stack.failed_up(), "GitHub refuses the private key for App 123456")
    assert readers() == before
    assert {subject for check, subject in stack.failures() if check == "github.credential"} == set(POOLS)


def test_the_right_key_then_mends_it(stack, github):
    stack.use_key(github.add_key())
    github.revoke_key(github.key)
    stack.up()
    jobs = {pool: queue(github, pool, WHO_AM_I) for pool in POOLS}
    assert all(session(pool) in passed(job) for pool, job in jobs.items())
