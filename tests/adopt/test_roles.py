"""Which role a new pool gets, and what `adopt` says when its pods would have other rights than before."""

import pytest
import yaml

from eks_runners.doctor.aws import Aws
from tests.adopt.installation import ISSUER, ROLE, adopt, mounts, scale_set, thing, variables

OTHER = "arn:aws:iam::111122223333:role/jobs"
ENDPOINT = "https://5A4D.gr7.eu-west-1.eks.amazonaws.com"
HOOKS = {"ACTIONS_RUNNER_CONTAINER_HOOKS": "/home/runner/k8s/index.js"}
WIDER = {
    "job pods": "job pods without a role: they now have the runner's",
    "runner": "a runner without a role: it now has that of the job pods",
    "both": "the runner's own role: runner and job pods now both have that of the job pods",
}


def account(name, role=None, **fields):
    annotations = {"eks.amazonaws.com/role-arn": role} if role else {}
    return thing("ServiceAccount", f"ci/{name}", annotations=annotations, **fields)


def in_kubernetes_mode(runner_account, job_account):
    """A scale set, and the hook template that gives its job pods a ServiceAccount."""
    template = yaml.safe_dump({"spec": {"serviceAccountName": job_account}})
    runner = {"env": variables(**HOOKS, ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE="/hook/job.yaml")}
    runner["volumeMounts"] = mounts(hook="/hook")
    pod = {"serviceAccountName": runner_account, "volumes": [{"name": "hook", "configMap": {"name": "hook"}}]}
    return scale_set(runner=runner, pod=pod), thing("ConfigMap", "ci/hook", data={"job.yaml": template})


@pytest.mark.parametrize(
    ("runner", "job", "role", "gains"),
    [
        ("deployer", "default", ROLE, ["job pods"]),
        ("deployer", "plain", ROLE, ["job pods"]),
        ("deployer", "deployer", ROLE, []),
        ("deployer", "twin", ROLE, []),
        ("deployer", "jobs", OTHER, ["both"]),
        ("plain", "jobs", OTHER, ["runner"]),
    ],
)
def test_in_kubernetes_mode_each_pod_that_gains_a_role_is_named(runner, job, role, gains):
    accounts = account("plain"), account("twin", ROLE), account("jobs", OTHER)
    comments, found = adopt(*in_kubernetes_mode(runner, job), *accounts)
    assert found.pools["linux"].aws.role_arn == role
    assert [who for who, note in WIDER.items() if note in comments] == gains


def test_a_role_that_the_default_account_gives_job_pods_is_kept():
    old = scale_set(runner={"env": variables(**HOOKS)}, pod={"serviceAccountName": "plain"})
    comments, found = adopt(old, account("plain"), account("default", OTHER))
    assert (found.pools["linux"].aws.role_arn, WIDER["runner"] in comments) == (OTHER, True)


@pytest.mark.parametrize(
    ("pod", "own", "forbidden", "said"),
    [
        ({}, account("own", ROLE), ["serviceaccounts"], "403 Forbidden; set aws.roleArn"),
        ({}, account("own", "${ROLE_ARN}"), [], "ServiceAccount own: its ARN is not known; set aws.roleArn"),
        ({}, account("own", ROLE, imagePullSecrets=[{"name": "hub"}]), [], "under pod.spec.imagePullSecrets"),
        ({"automountServiceAccountToken": True}, account("own", ROLE), [], "no token for the Kubernetes API"),
    ],
)
def test_a_pool_that_would_lack_a_right_starts_paused(pod, own, forbidden, said):
    comments, found = adopt(scale_set(pod=pod | {"serviceAccountName": "own"}), own, forbidden=forbidden)
    assert (found.pools["linux"].paused, said in comments) == (True, True), comments


def test_role_bindings_that_cannot_be_read_are_mentioned():
    comments, found = adopt(scale_set(pod={"serviceAccountName": "deployer"}), forbidden=["clusterrolebindings"])
    assert "any rights in the cluster: Kubernetes answered" in comments
    assert (found.pools["linux"].aws.role_arn, found.pools["linux"].paused) == (ROLE, False)


def test_the_roles_audience_becomes_the_clusters():
    own = account("own", ROLE)
    own["metadata"]["annotations"]["eks.amazonaws.com/audience"] = "amazonaws.com"
    comments, found = adopt(scale_set(pod={"serviceAccountName": "own"}), own)
    assert found.cluster.existing.audience == "amazonaws.com"
    assert ':aud": "amazonaws.com"' in comments


class WithPodIdentity(Aws):
    """moto has no Pod Identity. The answers have the fields of EKS's API reference."""

    def call(self, service, operation, **parameters):
        cluster = {"name": "ci", "arn": "arn:aws:eks:eu-west-1:111122223333:cluster/ci", "endpoint": ENDPOINT}
        summary = {"associationId": "a-1", "namespace": "ci", "serviceAccount": "plain"}
        return {
            "list_clusters": {"clusters": ["ci"]},
            "describe_cluster": {"cluster": cluster | {"identity": {"oidc": {"issuer": ISSUER}}}},
            "list_pod_identity_associations": {"associations": [summary]},
            "describe_pod_identity_association": {"association": summary | {"roleArn": ROLE}},
            "get_caller_identity": {"Account": "111122223333", "Arn": "arn:aws:iam::111122223333:user/kim"},
            "get_open_id_connect_provider": {},
            "get_role": {"Role": {"Arn": ROLE, "AssumeRolePolicyDocument": {"Statement": []}}},
        }[operation]


def test_a_role_from_pod_identity_is_used_through_irsa():
    old = scale_set(pod={"serviceAccountName": "plain"})
    comments, found = adopt(old, account("plain"), server=ENDPOINT, aws=WithPodIdentity("eu-west-1"))
    assert (found.pools["linux"].aws.role_arn, found.cluster.existing.creates_oidc_provider) == (ROLE, True)
    assert "EKS Pod Identity: the pool uses the same role through IRSA" in comments
    assert "system:serviceaccount:runners-prod-linux:runner" in comments


def test_an_eks_cluster_that_aws_does_not_describe_is_reached_through_the_context():
    comments, found = adopt(scale_set(), server=ENDPOINT)
    assert (found.cluster.existing.context, found.cluster.existing.issuer) == ("ci", ISSUER)
    assert "its name in EKS: no AWS credentials were found" in comments
