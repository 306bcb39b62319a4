"""What is said of a change, and what is not."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest

from eks_runners.graph import SECRET, UNKNOWN, Graph
from eks_runners.review import critical_path
from eks_runners.review.change import Change, Step
from eks_runners.review.waits import slow_wait
from tests.graphs import BUILD, iam_role, runners, stack, with_pool
from tests.review.support import between, edited, in_statement, said


def test_no_change_has_no_consequence():
    assert between(stack(), stack()) == {}


def test_a_new_stack_only_gains():
    assert set(between(Graph(()), stack())) == {"trust-widened", "endpoint-opened", "rights-gained", "cost-increased"}


def test_a_removed_pool_loses_its_label_and_rights():
    texts = between(stack(pools={"build": BUILD, "lint": BUILD}), stack())
    assert set(texts) == {"label-removed", "rights-lost", "nodes-replaced"}
    assert "`dev-lint`" in texts["label-removed"]
    assert "build" not in "".join(texts.values())


def test_a_label_survives_a_move_to_the_other_controller():
    texts = between(stack(), with_pool(controller="scale-set"))
    assert "`build` is removed and made again" in texts["pool-restarted"]
    (lost,) = texts["label-removed"].strip().splitlines()  # GitHub gives that one to community runners only.
    assert "`self-hosted` beside `dev-build`" in lost
    assert "label-removed" not in between(stack(), with_pool(controller="scale-set", labels=["self-hosted"]))
    assert "label-removed" not in between(with_pool(controller="scale-set"), stack())


def test_other_subnets_may_be_a_move_that_eks_refuses():
    def vpc(*subnets):
        return stack(network={"existing": {"vpcId": "vpc-01234567", "subnetIds": [f"subnet-{n * 8}" for n in subnets]}})

    assert "other subnets" in between(stack(network={"zones": 2}), stack(network={"zones": 3}))["cluster-replaced"]
    assert "other subnets" in between(vpc("1", "2"), vpc("1", "3"))["cluster-replaced"]
    assert "cluster-replaced" not in between(vpc("1", "2"), vpc("2", "1"))


def test_lost_protection_is_named():
    protected = stack(cluster={"protect": True})
    assert set(between(protected, stack())) == {"protection-removed"}
    assert between(stack(), protected) == {}


@pytest.mark.parametrize(
    ("old", "new", "is_next"), [("1.35", "1.36", True), ("1.34", "1.36", False), ("1.36", "1.35", False)]
)
def test_a_kubernetes_version_that_is_not_the_next_is_pointed_out(old, new, is_next):
    texts = between(stack(cluster={"version": old}), stack(cluster={"version": new}))
    assert ("one minor version at a time" in texts["version-changed"]) != is_next


def pod(graph, **fields):
    def change(inputs):
        spec = inputs["spec"]["template"]["spec"]
        del spec["repository"]
        spec.update(fields)

    return edited(graph, runners(graph), change)


@pytest.mark.parametrize(
    ("old", "new", "widens"),
    [
        ({"repository": "acme/widgets"}, {"organization": "acme"}, True),
        ({"organization": "acme"}, {"repository": "acme/widgets"}, False),
        ({"organization": "acme"}, {"repository": "acme-evil/widgets"}, True),
        ({"organization": "acme", "group": "deployers"}, {"organization": "acme"}, True),
        ({"organization": "acme"}, {"organization": "acme", "group": "deployers"}, False),
        ({"repository": "acme/widgets"}, {"repository": UNKNOWN}, True),
    ],
)
def test_more_repositories_on_a_pool_is_wider_trust(old, new, widens):
    assert ("trust-widened" in between(pod(stack(), **old), pod(stack(), **new))) == widens


def with_policy(*statements):
    policy = json.dumps({"Statement": [{"Effect": "Allow"} | each for each in statements]})
    return edited(stack(), stack().one("RolePolicy", "build-iam-policy"), lambda inputs: inputs.update(policy=policy))


READ = {"Action": "s3:GetObject", "Resource": "arn:aws:s3:::cache/*"}


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ([READ], [READ | {"Action": "S3:Get*"}]),
        ([READ | {"Resource": "arn:aws:s3:::cache/a/*"}], [READ]),
        ([READ | {"Resource": "arn:aws:s3:::cache/?"}], [READ]),
        ([READ | {"Condition": {"Bool": {"aws:SecureTransport": True}}}], [READ]),
        ([READ, READ | {"Effect": "Deny"}], [READ]),
    ],
)
def test_rights_are_compared_by_what_they_allow(narrow, wide):
    assert set(between(with_policy(*narrow), with_policy(*wide))) == {"rights-gained"}
    assert set(between(with_policy(*wide), with_policy(*narrow))) == {"rights-lost"}


def test_a_boundary_that_goes_is_a_gain():
    role, boundary = iam_role(stack(), "pool-build-iam"), "arn:aws:iam::123456789012:policy/ci"
    bounded = edited(stack(), role, lambda inputs: inputs.update(permissionsBoundary=boundary))
    assert "no longer bounded" in between(bounded, stack())["rights-gained"]


def test_trust_that_narrows_is_not_called_wider():
    role = iam_role(stack(), "pool-build-iam")
    loose = edited(stack(), role, in_statement("assumeRolePolicy", lambda statement: statement.pop("Condition")))
    assert between(loose, stack()) == {}
    assert "with no condition" in between(stack(), loose)["trust-widened"]


def test_a_second_service_account_is_named_alone():
    wider = between(stack(), with_pool(containers="kubernetes"))["trust-widened"]
    assert "`system:serviceaccount:runners-dev-build:job`" in wider
    assert "runners-dev-build:runner`" not in wider


def test_a_new_cluster_administrator_is_wider_trust():
    texts = between(stack(), stack(cluster={"admins": ["arn:aws:iam::123456789012:role/ops"]}))
    assert "role/ops` gets `AmazonEKSClusterAdminPolicy`" in texts["trust-widened"]


def with_endpoint(**config):
    return edited(stack(), stack().one("aws:eks/cluster:Cluster"), lambda inputs: inputs["vpcConfig"].update(config))


@pytest.mark.parametrize(
    ("old", "new", "opens"),
    [
        ({"endpointPublicAccess": False}, {"publicAccessCidrs": ["203.0.113.0/24"]}, True),
        ({"publicAccessCidrs": ["203.0.113.0/25"]}, {"publicAccessCidrs": ["203.0.113.0/24"]}, True),
        ({"publicAccessCidrs": ["203.0.113.0/24"]}, {"publicAccessCidrs": UNKNOWN}, True),
        ({"publicAccessCidrs": ["203.0.113.0/24"]}, {"publicAccessCidrs": ["203.0.113.0/25"]}, False),
        ({}, {"endpointPublicAccess": False}, False),
    ],
)
def test_the_endpoint_opens_only_to_addresses_that_it_refused(old, new, opens):
    assert ("endpoint-opened" in between(with_endpoint(**old), with_endpoint(**new))) == opens


@pytest.mark.parametrize(
    ("kind", "name", "key", "classes"),
    [
        ("RolePolicy", "build-iam-policy", "policy", {"rights-gained", "rights-lost"}),
        ("aws:iam/role:Role", "build-iam-role", "assumeRolePolicy", {"trust-widened"}),
        ("HorizontalRunnerAutoscaler", "", "spec", {"pool-paused", "cost-increased"}),
        ("RunnerDeployment", "", "spec", {"label-removed", "trust-widened", "isolation-weakened", "pool-restarted"}),
        ("aws:eks/nodeGroup:NodeGroup", "", "version", {"nodes-replaced"}),
    ],
)
def test_an_unknown_value_is_never_taken_for_no_change(kind, name, key, classes):
    texts = between(stack(), edited(stack(), stack().one(kind, name), lambda inputs: inputs.update({key: UNKNOWN})))
    assert set(texts) == classes
    assert all("unknown" in text and UNKNOWN not in text for text in texts.values())


def test_secret_values_that_change_are_not_taken_for_no_change():
    graph = with_pool(controller="scale-set")
    graph = edited(graph, runners(graph), lambda inputs: inputs.update(values=SECRET))
    release = runners(graph)
    change = Change(before=graph, after=graph, steps={release.urn: Step("update", release, release)}, unchanged=0)
    assert "secret, so this is unknown" in said(change)["trust-widened"]


def test_the_critical_path_is_a_chain_from_the_control_plane_to_a_check():
    path = critical_path(stack())
    assert [slow_wait(resource) for resource in path[:4]] == ["control plane", "add-on", "node group", "add-on"]
    assert slow_wait(path[-1]) == "Job"
    assert all(stack().waits_for(later, earlier) for earlier, later in pairwise(path[1:]))


def test_a_replaced_vpc_is_a_new_cluster():
    moved = edited(stack(), stack().one("Vpc"), lambda inputs: inputs.update(cidrBlock="10.99.0.0/16"))
    assert "EKS cannot move a cluster to another VPC" in between(stack(), moved)["cluster-replaced"]


def test_a_wait_that_is_skipped_is_not_slow():
    job = stack().one("Job", "github-check-else-run-doctor")
    skipped = replace(job, inputs={"metadata": {"annotations": {"pulumi.com/skipAwait": "true"}}})
    assert (bool(slow_wait(job)), slow_wait(skipped)) == (True, None)
