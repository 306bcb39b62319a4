"""Stacks in one folder that would take each other's names, and each stack's own logs."""

import re
from fnmatch import fnmatch

import pytest
import yaml

from eks_runners.spec.siblings import sibling_warnings
from eks_runners.spec.stack_file import open_stack
from eks_runners.testing import run_settings

SHARED = {"issuer": "oidc.example.test/ci", "context": "ci", "createOidcProvider": False}
WITH_CONTROLLER = SHARED | {"certManager": True, "communityController": True}


def config(pool="build", existing=None, account=None, region="eu-west-1", **keys):
    keys |= {"pools": {pool: {"scope": f"acme/{pool}"}}} | ({"cluster": {"existing": existing}} if existing else {})
    aws = {"aws:region": region} | ({"aws:allowedAccountIds": [account]} if account else {})
    return aws | {f"eks-runners:{key}": value for key, value in keys.items()}


ONE, OTHER = "111122223333", "444455556666"
CASES = [
    (config(name="ci"), config(name="CI", region="us-east-1"), ["roles of the same names"]),
    (config(name="ci", account=ONE), config(name="ci", account=ONE), ["roles of the same names"]),
    (config(name="ci", account=ONE), config(name="ci", account=OTHER), []),
    (config("x-pool-y", name="ci"), config("y", name="ci-pool-x"), ["the role ci-pool-x-pool-y"]),
    (config("eu-build", WITH_CONTROLLER), config("build", WITH_CONTROLLER), ["namespace runners-prod-eu-build"]),
    (config("eu-build"), config("build"), []),
    (config("a", SHARED), config("b", SHARED), ["set certManager", "set communityController"]),
    (config("a", SHARED), config("b", SHARED | {"issuer": "oidc.example.test/other"}), []),
    (config("a", SHARED), config("b", WITH_CONTROLLER), []),
    (
        config("a", {"name": "eks-runners-prod-eu", "certManager": True, "createOidcProvider": True}),
        config("b"),
        ["set communityController", "OIDC provider"],
    ),
]


@pytest.mark.parametrize(("prod", "prod_eu", "expected"), CASES)
def test_a_collision_with_a_sibling_is_named(prod, prod_eu, expected, tmp_path):
    for stack, values in (("prod", prod), ("prod-eu", prod_eu)):
        (tmp_path / f"Pulumi.{stack}.yaml").write_text(yaml.safe_dump({"config": values}))
    found = [problem.message for problem in sibling_warnings(open_stack(str(tmp_path / "Pulumi.prod.yaml")))]
    assert len(found) == len(expected)
    assert all(
        words in message and "Pulumi.prod-eu.yaml" in message for words, message in zip(expected, found, strict=True)
    )


def test_a_stack_ships_only_its_own_logs():
    pools = {"pools": {name: {"scope": "acme/widgets"} for name in ("build", "test")}}
    graph = run_settings({"logs": True, "cluster": {"existing": WITH_CONTROLLER}, **pools}, stack="prod")
    (agent,) = graph.one("DaemonSet").inputs["spec"]["template"]["spec"]["containers"]
    patterns = re.search(r"\bpath=(\S+)", " ".join(agent["command"]))[1].split(",")
    namespaces = ["runners-prod-build", "runners-prod-test", "runners-prod-eu-build", "runners-prod-build-eu"]
    shipped = [
        namespace
        for namespace in namespaces
        if any(fnmatch(f"/var/log/containers/runner-abc_{namespace}_runner-0f3a.log", each) for each in patterns)
    ]
    assert shipped == namespaces[:2]


def test_two_stacks_whose_names_give_one_namespace_cannot_both_ship_logs(tmp_path):
    for stack, pool in (("prod-eu", "a"), ("prod_eu", "b")):
        values = config(pool, WITH_CONTROLLER, logs=True, name=f"ci-{pool}")
        (tmp_path / f"Pulumi.{stack}.yaml").write_text(yaml.safe_dump({"config": values}))
    assert [each.key for each in sibling_warnings(open_stack(str(tmp_path / "Pulumi.prod-eu.yaml")))] == ["logs"]


def test_a_file_that_pulumi_would_not_read_has_no_siblings(tmp_path):
    for name in ("Pulumi.prod.yaml", "draft.yaml"):
        (tmp_path / name).write_text(yaml.safe_dump({"config": config(name="ci")}))
    assert sibling_warnings(open_stack(str(tmp_path / "draft.yaml"))) == []


def test_the_stack_that_makes_the_cluster_is_not_asked_to_use_its_guests_controllers(tmp_path):
    for stack, values in (("prod", config("a")), ("guest", config("b", {"name": "eks-runners-prod"}))):
        (tmp_path / f"Pulumi.{stack}.yaml").write_text(yaml.safe_dump({"config": values}))
    owner, guest = (sibling_warnings(open_stack(str(tmp_path / f"Pulumi.{n}.yaml"))) for n in ("prod", "guest"))
    assert (owner, {each.key for each in guest}) == ([], {"cluster.existing"})
