"""The real engine and the real AWS provider, on programs of a few lines."""

import pytest

from eks_runners.sandbox.deployment import Deployment, PulumiError
from eks_runners.sandbox.providers.base import Level

ROLE = """
import json, pulumi, pulumi_aws as aws
config = pulumi.Config()
trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "eks.amazonaws.com"}}
role = aws.iam.Role(
    "role",
    assume_role_policy=json.dumps({"Version": "2012-10-17", "Statement": [trust]}),
    path=config.get("path"),
    max_session_duration=config.get_int("seconds"),
)
"""
QUEUE = """
queue = aws.sqs.Queue("queue", tags={"role": role.arn}, kms_master_key_id=config.require_secret("word"))
pulumi.export("queue", queue.arn)
pulumi.export("caller", aws.get_caller_identity().arn)
"""
CLUSTER = """
import pulumi_eks as eks
cluster = eks.Cluster(
    "main", name="main", version=config.require("version"), service_role=role, vpc_id="vpc-1",
    subnet_ids=config.require_object("subnets"), authentication_mode=eks.AuthenticationMode.API,
    skip_default_node_group=True, skip_default_security_groups=True, use_default_vpc_cni=True,
    kube_proxy_addon_options={"enabled": False},
)
aws.eks.AccessEntry("admin", cluster_name=cluster.eks_cluster.name, principal_arn=config.require("admin"))
pulumi.export("issuer", cluster.oidc_provider_url)
"""


def steps(operations):
    return [(each.op, each.name) for each in operations]


def test_an_invalid_argument_fails_the_preview(empty_servers):
    """IAM allows sessions of one to twelve hours."""
    with Deployment(empty_servers, {"seconds": 60}, ROLE) as stack, pytest.raises(PulumiError) as refusal:
        stack.preview()
    assert "max_session_duration to be in the range (3600 - 43200)" in str(refusal.value)


def test_a_stack_is_created_changed_and_destroyed_in_its_own_account_and_partition(empty_servers):
    config = {
        "aws:region": "cn-north-1",
        "aws:allowedAccountIds": ["111122223333"],
        "aws:defaultTags": {"tags": {"team": "ci"}},
    }
    with Deployment(empty_servers, config, ROLE + QUEUE, role="laptop") as stack:
        stack.set_secret("word", "swordfish")
        stack.fail_once("queue")
        with pytest.raises(PulumiError) as failure:
            stack.up()
        assert [(each.name, each.finished is None) for each in failure.value.operations] == [
            ("role", False),
            ("queue", True),
        ]
        assert steps(stack.up()) == [("create", "queue")]

        iam = stack.aws("iam")
        (role,) = iam.list_roles()["Roles"]
        assert role["Arn"].startswith("arn:aws-cn:iam::111122223333:role/role-")
        assert iam.list_role_tags(RoleName=role["RoleName"])["Tags"] == [{"Key": "team", "Value": "ci"}]
        levels = {urn.name: level for urn, (level, _) in stack.ledger.entries.items()}
        assert levels == {"role": Level.APPLIED, "queue": Level.VALIDATED}

        stack.assume("ci")
        stack.configure({"path": "/moved/"})  # IAM cannot change a role's path.
        assert steps(stack.up()) == [("create-replacement", "role"), ("update", "queue"), ("delete-replaced", "role")]
        outputs = stack.outputs()
        assert outputs["caller"].startswith("arn:aws-cn:sts::111122223333:assumed-role/ci/")
        assert outputs["queue"].startswith("arn:aws-cn:sqs:cn-north-1:111122223333:queue-")
        assert "swordfish" not in stack.pulumi("stack", "export").stdout

        assert steps(stack.destroy()) == [("delete", "queue"), ("delete", "role")]
        assert iam.list_roles()["Roles"] == []


def test_a_cluster_refuses_a_second_entry_for_its_creator_and_upgrades_in_place(empty_servers):
    region, roles = "us-gov-west-1", "arn:aws-us-gov:iam::123456789012:role"
    subnets = [each["SubnetId"] for each in empty_servers.aws("ec2", region).describe_subnets()["Subnets"][:2]]
    config = {"aws:region": region, "subnets": subnets, "version": "1.35", "admin": f"{roles}/deployer"}
    with Deployment(empty_servers, config, ROLE + CLUSTER) as stack:
        with pytest.raises(PulumiError, match="ResourceInUseException"):
            stack.up()
        stack.configure({"admin": f"{roles}/someone", "version": "1.36"})
        assert steps(stack.up()) == [("update", "main-eksCluster"), ("create", "admin")]
        assert stack.aws("eks").describe_cluster(name="main")["cluster"]["version"] == "1.36"
        assert stack.outputs()["issuer"] == empty_servers.issuer


def test_a_provider_setting_that_is_no_list_is_refused_and_an_empty_one_is_absent(empty_servers):
    config = {"aws:allowedAccountIds": "111122223333,444455556666", "aws:forbiddenAccountIds": ""}
    with Deployment(empty_servers, config, ROLE) as stack:
        with pytest.raises(PulumiError, match="aws:allowedAccountIds is one value"):
            stack.preview()
        stack.configure({"aws:allowedAccountIds": None})
        assert stack.preview()["changeSummary"] == {"create": 2}
