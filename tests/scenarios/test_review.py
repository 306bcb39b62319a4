"""The report on previews that the real engine made, and the policy pack under that engine. One stack serves all."""

import json
import re
from pathlib import Path

import pytest

from eks_runners.review.preview import PreviewFailed, read_preview
from eks_runners.review.report import write_report
from eks_runners.sandbox.deployment import Deployment, PulumiError
from eks_runners.testing.secrets import stand_in
from tests.graphs import APP, BUILD
from tests.review.agreement import disagreements
from tests.review.support import planned, said

PACK = Path(__file__).parents[2] / "infra" / "policy"
PROGRAM = """
import json, os
import pulumi
import eks_runners

def alter(args):
    if os.environ.get("ALTER") == "cluster" and args.name == "runners-cluster-control-plane-role":
        return pulumi.ResourceTransformResult({**args.props, "name": "another"}, args.opts)
    if os.environ.get("ALTER") == "scope" and args.name == "runners-pool-deploy.large-runners":
        args.props["values"]["githubConfigUrl"] = "https://github.com/acme"
        return pulumi.ResourceTransformResult(args.props, args.opts)
    if os.environ.get("ALTER") == "trust" and args.name == "runners-pool-build-iam-role":
        trust = json.loads(args.props["assumeRolePolicy"])
        conditions = trust["Statement"][0]["Condition"]
        key = next(key for key in conditions["StringEquals"] if key.endswith(":sub"))
        del conditions["StringEquals"][key]
        conditions["StringLike"] = {key: "system:serviceaccount:*"}
        return pulumi.ResourceTransformResult({**args.props, "assumeRolePolicy": json.dumps(trust)}, args.opts)

eks_runners.deploy(pulumi.ResourceOptions(transforms=[alter]))
"""
DEPLOY = {"scope": "acme/widgets", "controller": "scale-set", "containers": "none"}
CLUSTER = {"version": "1.35", "nodes": "managed", "publicAccessCidrs": ["203.0.113.0/24"]}
START = {
    "aws:region": "eu-west-1",
    "eks-runners:github": APP,
    "eks-runners:network": {"nat": "none"},
    "eks-runners:cluster": CLUSTER,
    "eks-runners:pools": {"build": BUILD, "deploy": DEPLOY},
    "eks-runners:verify": False,
    "eks-runners:helmValues": {},
}


@pytest.fixture(scope="module")
def deployed(servers, tmp_path_factory):
    pack = tmp_path_factory.mktemp("policy")  # The shipped pack, on the Python that runs the tests.
    (pack / "__main__.py").write_text((PACK / "__main__.py").read_text())
    (pack / "PulumiPolicy.yaml").write_text("runtime: python\n")
    servers.reset()
    with Deployment(servers, START, PROGRAM) as stack:
        stack.up("--policy-pack", pack)  # A good stack passes.
        yield stack, pack


def preview(stack, changes, alter=""):
    stack.configure(START | changes)
    stack.env["ALTER"] = alter
    return stack.pulumi("preview", "--json", "--show-sames", check=False).stdout


@pytest.fixture(scope="module")
def many_changes(deployed):
    pools = {
        "build": BUILD | {"runsOn": "ci", "aws": {"s3Write": ["releases"]}, "capacity": "spot"},
        "deploy": DEPLOY | {"paused": True, "scope": "acme/gadgets"},
    }
    changes = {
        "eks-runners:pools": pools,
        "eks-runners:cluster": {"version": "1.36", "nodes": "managed"},
        "eks-runners:github": APP | {"installationId": 87654321},
    }
    return preview(deployed[0], changes, alter="trust")


EXPECTED = {
    "policy-violated": ["exact-trust: runners-pool-build-iam-role"],
    "label-removed": ["`test-build`", "`test-deploy`"],
    "trust-widened": ["StringLike system:serviceaccount:*", "Jobs of `acme/gadgets` can act as"],
    "isolation-weakened": ["The Kubernetes API becomes reachable"],
    "endpoint-opened": ["`0.0.0.0/0`"],
    "rights-gained": ["`s3:PutObject` on `arn:aws:s3:::releases/*`"],
    "rights-lost": ["`ecr:PutImage`", ":repository/widgets`"],
    "pool-paused": ["`deploy`"],
    "nodes-replaced": [
        "nodes of `build` is replaced, because of a change to its",
        "capacity type",
        "rolls the system nodes",
    ],
    "pool-restarted": ["labels from `test-build` to `ci`", "`deploy` is removed and made again"],
    "credential-rotated": ["`actions-runner-system`", "`runners-test-deploy`"],
    "version-changed": ["Kubernetes: `1.35` to `1.36`"],
}


def assert_tells_all(change):
    texts = said(change)
    assert list(texts) == list(EXPECTED)
    assert [words for kind, wanted in EXPECTED.items() for words in wanted if words not in texts[kind]] == []
    assert "deploy" not in texts["rights-gained"] + texts["rights-lost"]  # Its role is left alone.


def test_each_consequence_of_a_real_preview_is_named(many_changes):
    change = read_preview(many_changes)
    assert_tells_all(change)
    text, _ = write_report(change, "test")
    summary = json.loads(many_changes)["changeSummary"]
    assert f"{summary['replace']} to replace, {summary['update']} to update" in text
    assert "--show-sames" not in text


def test_a_preview_without_unchanged_resources_tells_the_same(many_changes):
    digest = json.loads(many_changes)
    digest["steps"] = [step for step in digest["steps"] if step["op"] != "same" or ":Stack::" in step["urn"]]
    change = read_preview(json.dumps(digest))
    assert_tells_all(change)
    assert "Add `--show-sames`" in write_report(change, "test")[0]


def test_a_replaced_cluster_leaves_trust_unknown(deployed):
    texts = said(read_preview(preview(deployed[0], {}, alter="cluster")))
    assert "The cluster `eks-runners-test` is replaced" in texts["cluster-replaced"]
    assert "Who may assume `eks-runners-test-pool-build` is unknown" in texts["trust-widened"]


def test_a_new_size_that_a_transform_widens_shows_without_unchanged_resources(deployed):
    stack, sizes = deployed[0], {"large": {"cpu": 4}, "small": {"cpu": "500m"}}
    stack.configure(START | {"eks-runners:pools": {"build": BUILD, "deploy": DEPLOY | {"sizes": sizes}}})
    stack.env["ALTER"] = "scope"
    texts = said(read_preview(stack.pulumi("preview", "--json").stdout))
    (line,) = texts["trust-widened"].strip().splitlines()
    assert line.startswith("Jobs of `acme` can act as")
    assert line.endswith("in the pool `deploy`, which so far served `acme/widgets`.")
    assert "isolation-weakened" not in texts


KEY = "eks-runners:githubPrivateKey"
DAY_TO_DAY = {
    "eks-runners:pools": {"renamed": BUILD | {"runsOn": "test-build"}, "deploy": DEPLOY | {"containers": "dind"}},
    "eks-runners:cluster": CLUSTER | {"logRetentionDays": 7, "systemInstanceType": "m7g.xlarge"},
    "eks-runners:versions": {"scaleSet": "0.13.1"},
    "eks-runners:tags": {"team": "ci"},
    KEY: {"secure": "v1:another"},
}


@pytest.mark.parametrize(
    ("changes", "classes"),
    [
        (DAY_TO_DAY, {"data-lost", "isolation-weakened", "cost-increased", "credential-rotated", "pool-restarted"}),
        ({"eks-runners:name": "acme-ci"}, {"cluster-replaced", "data-lost"}),
        ({"eks-runners:network": {"nat": "none", "cidr": "10.65.0.0/16"}}, None),
    ],
    ids=["day to day", "renamed cluster", "refused"],
)
def test_plan_agrees_with_the_engine_and_with_the_report(deployed, changes, classes):
    stack, plan = deployed[0], planned(START, START | changes)
    before = stack.config
    if KEY in changes:
        stack.set_secret(KEY, stand_in(True, "another"))
    try:
        text = preview(stack, {key: value for key, value in changes.items() if key != KEY})
    finally:
        stack.configure(dict.fromkeys(changes) | before)
    assert disagreements(plan, text) == []
    assert classes <= set(said(read_preview(text))) if classes else plan.is_refused


def test_a_failed_preview_gives_its_reason(deployed):
    with pytest.raises(PreviewFailed, match=r"pools\.build\.min"):
        read_preview(preview(deployed[0], {"eks-runners:pools": {"build": BUILD | {"min": 5, "max": 2}}}))


def test_the_pack_stops_an_override_that_only_the_whole_stack_shows_to_be_wrong(deployed):
    stack, pack = deployed
    stack.configure(START | {"eks-runners:helmValues": {"certManager": {"webhook": {"securePort": 10260}}}})
    stack.env["ALTER"] = ""
    stopped = stack.pulumi("preview", "--json", "--show-sames", "--policy-pack", pack, check=False)
    assert stopped.returncode
    with pytest.raises(PreviewFailed, match="cert-manager-release serves its webhook on port 10260"):
        read_preview(stopped.stdout)


def test_the_pack_stops_a_transform_that_widens_trust_before_it_is_applied(deployed):
    stack, pack = deployed
    stack.configure(START)
    stack.env["ALTER"] = "trust"
    with pytest.raises(PulumiError, match="runners-pool-build-iam-role has a wildcard or no condition on `sub`"):
        stack.up("--policy-pack", pack)
    trust = stack.aws("iam").get_role(RoleName="eks-runners-test-pool-build")["Role"]["AssumeRolePolicyDocument"]
    assert list(trust["Statement"][0]["Condition"]) == ["StringEquals"]


def test_the_pack_names_routes_and_stops_only_those_that_it_can_prove(deployed):
    stack, pack = deployed
    wide = {"statements": [{"Action": ["eks:CreateAccessEntry", "sts:AssumeRole"], "Resource": "*"}]}
    stack.configure(START | {"eks-runners:pools": {"build": BUILD | {"aws": wide}, "deploy": DEPLOY}})
    stack.env["ALTER"] = ""
    stopped = stack.pulumi("preview", "--policy-pack", pack, check=False)
    assert stopped.returncode
    assert re.search(r"\[mandatory\].*\n.*\n *github-key-private: .*eks:CreateAccessEntry", stopped.stdout)
    assert re.search(r"\[advisory\].*\n.*\n *other-roles: .*sts:AssumeRole", stopped.stdout)
