"""Each way from a job's role to more than it was granted is named, and a narrow or denied grant raises no alarm."""

import json
from dataclasses import replace

import pulumi
import pulumi_aws as aws
import pytest

from eks_runners.cli import main
from eks_runners.graph import UNKNOWN, Graph, Resource
from eks_runners.iam import catalog, escalation
from eks_runners.review import advisories, violations
from eks_runners.review.assets import find_assets
from tests.graphs import APP, BUILD, both_phases, every_mode_stack, iam_role, stack
from tests.review.support import between, edited, in_statement
from tests.runners.test_outputs import pool_graph

IAM = "arn:aws:iam::111122223333"
POOL, DEPLOY = "eks-runners-dev-pool-build", f"{IAM}:role/deploy"
ADMIN, KEY, APART, OTHERS = "no-admin-runner", "github-key-private", "pools-apart", "other-roles"


def base(preview=False):
    settings = {"github": APP | {"secretsManager": "ci/github"}, "ci": {"deployRole": DEPLOY}}
    return stack(settings, pools={"build": BUILD, "other": BUILD}, preview=preview)


def allow(actions, resource="*", **more):
    return {"Effect": "Allow", "Action": actions.split(), "Resource": resource, **more}


def deny(actions, resource="*", **more):
    return allow(actions, resource, **more) | {"Effect": "Deny"}


def own(kind, name="mine", **inputs):
    type_ = f"aws:iam/{kind[0].lower()}{kind[1:]}:{kind}"
    return Resource(urn=f"urn:pulumi:dev::p::{type_}::{name}", type=type_, name=name, inputs=inputs)


def granting(*grants, graph=None):
    """The stack, with more statements and managed policies on the pool `build`."""
    added = [
        own("RolePolicyAttachment", f"more-{n}", role=POOL, policyArn=f"arn:aws:iam::aws:policy/{grant}")
        if isinstance(grant, str)
        else own("RolePolicy", f"more-{n}", role=POOL, policy=json.dumps({"Statement": [grant]}))
        for n, grant in enumerate(grants)
    ]
    return Graph((*(graph or base()), *added))


def rules(findings):
    return sorted({finding.rule for finding in findings})


def tag(value, operator="StringEquals", key="aws:ResourceTag/eks:cluster-name"):
    return {"Condition": {operator: {key: value}}}


VIOLATIONS = [
    ([allow("iam:*", f"{IAM}:role/eks-runners-*")], ADMIN, "its own role"),
    ([allow("iam:Attach*", f"{IAM}:role/*-pool-b?ild")], ADMIN, "iam:AttachRolePolicy"),
    ([allow("iam:DeleteRolePermissionsBoundary", f"{IAM}:role/{POOL}")], ADMIN, "its own role"),
    ([allow("iam:PutRolePolicy", **tag("true", "Bool", "aws:SecureTransport"))], ADMIN, "its own role"),
    ([allow("iam:PutRolePolicy"), deny("iam:*", f"{IAM}:role/{POOL}")], ADMIN, "any role"),
    ([allow("*"), deny("*", **tag("2020-01-01T00:00:00Z", "DateLessThan", "aws:TokenIssueTime"))], ADMIN, "own role"),
    ([allow("iam:UpdateAssumeRolePolicy", f"{IAM}:role/*-karpenter*")], ADMIN, "a role of the cluster"),
    ([{"Effect": "Allow", "Action": "iam:*", "NotResource": f"{IAM}:role/admin"}], ADMIN, "its own role"),
    (["PowerUserAccess"], ADMIN, "in PowerUserAccess"),
    (["AdministratorAccess-Amplify"], ADMIN, "in AdministratorAccess-Amplify"),
    ([allow("secretsmanager:PutResourcePolicy", "arn:aws:secretsmanager:*:*:secret:ci/*")], KEY, "Secrets Manager"),
    (["SecretsManagerReadWrite"], KEY, "Secrets Manager"),
    ([allow("eks:*", "arn:aws:eks:eu-west-1:111122223333:cluster/eks-runners-dev")], KEY, "eks:CreateAccessEntry"),
    ([allow("eks:AssociateAccessPolicy")], KEY, "access to the cluster"),
    ([allow("ssm:StartSession", "arn:aws:ec2:*:*:instance/*")], KEY, "system nodes"),
    ([allow("ssm:SendCommand", **tag("eks-runners-*", "StringLike"))], KEY, "system nodes"),
    ([allow("ec2:ModifyInstanceAttribute ec2:StopInstances ec2:StartInstances")], KEY, "system nodes"),
    ([allow("ec2:CreateSnapshot ec2:ModifySnapshotAttribute")], KEY, "their disks"),
    ([allow("ec2:DetachVolume ec2:AttachVolume")], KEY, "their disks"),
    (["AmazonEC2FullAccess"], KEY, "in AmazonEC2FullAccess"),
    (["ReadOnlyAccess", allow("kms:Decrypt")], KEY, "decrypt a state"),
    ([allow("s3:GetObject", "arn:aws:s3:::eks-runners-state-1a2b3c4/*")], KEY, "the state's bucket"),
    ([allow("sts:AssumeRole", DEPLOY)], KEY, "act as role/deploy"),
    ([allow("iam:UpdateAssumeRolePolicy", DEPLOY)], KEY, "act as role/deploy"),
    ([allow("iam:UpdateAssumeRolePolicy", f"{IAM}:role/*-pool-other")], APART, "another pool's role"),
]
WARNINGS = [
    ([allow("sts:AssumeRole")], "assume any matching role"),
    ([allow("sts:Assume*", f"{IAM}:role/cdk-*")], "role/cdk-*"),
    ([allow("iam:PutRolePolicy", f"{IAM}:role/app")], "take over other roles"),
    ([allow("iam:CreateAccessKey", f"{IAM}:user/ci")], "iam:CreateAccessKey on user/ci"),
    ([allow("iam:AddUserToGroup")], "take over other roles"),
    ([allow("lambda:UpdateFunctionCode")], "the role of any matching resource"),
    ([allow("ssm:SendCommand", **tag("web", key="ssm:resourceTag/app"))], "the role of any matching resource"),
    (
        [allow("ssm:SendCommand"), deny("ssm:SendCommand", **tag("false", "Null", "ssm:resourceTag/eks:cluster-name"))],
        "the role of any matching resource",
    ),
    ([allow("secretsmanager:GetSecretValue", **tag("ci", key="aws:ResourceTag/team"))], "unless a condition"),
    (["AWSLambda_FullAccess"], "iam:PassRole"),
    (["AmazonS3FullAccess"], "change a state"),
    # The published routes, as pathfinding.cloud lists their permissions.
    *(
        ([allow("iam:PassRole"), allow(actions)], actions.split()[0])
        for actions in (
            "apprunner:CreateService",
            "bedrock-agentcore:CreateCodeInterpreter bedrock-agentcore:InvokeCodeInterpreter",
            "cloudformation:CreateStackSet cloudformation:CreateStackInstances",
            "codebuild:CreateProject codebuild:StartBuild",
            "datapipeline:CreatePipeline datapipeline:ActivatePipeline",
            "ec2:RunInstances",
            "ec2:RequestSpotInstances",
            "ecs:RegisterTaskDefinition ecs:RunTask",
            "glue:UpdateJob glue:CreateTrigger",
            "lambda:CreateFunction lambda:AddPermission",
            "sagemaker:CreateProcessingJob",
        )
    ),
]
HARMLESS = [
    ["ReadOnlyAccess", "AmazonEC2ContainerRegistryPowerUser", "AmazonSSMManagedInstanceCore"],
    ["AdministratorAccess", {"Effect": "Deny", "NotAction": "sqs:*", "Resource": "*"}],
    [allow("iam:*"), deny("iam:*")],
    [allow("sts:AssumeRole", "arn:aws:iam::777788889999:role/deploy")],
    [allow("iam:PassRole")],
    [allow("iam:PassRole", f"{IAM}:role/app"), allow("lambda:*", "arn:aws:lambda:*:*:function:app")],
    [allow("iam:PassRole", **tag("rds.amazonaws.com", key="iam:PassedToService")), allow("lambda:CreateFunction")],
    [allow("cloudformation:*", "arn:aws:cloudformation:*:*:stack/app/*")],
    [allow("secretsmanager:GetSecretValue"), deny("secretsmanager:*", "arn:aws:secretsmanager:*:*:secret:ci/github-*")],
    [allow("secretsmanager:GetSecretValue", "arn:aws:secretsmanager:*:*:secret:ci/github-bot-??????")],
    [allow("eks:*", "arn:aws:eks:*:*:cluster/shop"), allow("eks:Describe* eks:List*")],
    [allow("ssm:SendCommand", "arn:aws:ec2:*:*:instance/i-0123456789abcdef0")],
    [allow("ec2:CreateSnapshot ec2:CreateVolume"), deny("ec2:*", **tag("eks-runners-dev"))],
    ["ReadOnlyAccess", allow("kms:Decrypt", **tag("s3.eu-west-1.amazonaws.com", key="kms:ViaService"))],
]


@both_phases
@pytest.mark.parametrize(("grants", "rule", "words"), VIOLATIONS)
def test_a_route_that_the_graph_proves_is_a_violation(grants, rule, words, preview):
    (finding,) = violations(granting(*grants, graph=base(preview)))
    assert (finding.rule, POOL in finding.message, words in finding.message) == (rule, True, True)


@pytest.mark.parametrize(("grants", "words"), WARNINGS)
def test_a_route_that_depends_on_the_account_is_a_warning(grants, words):
    graph = granting(*grants)
    assert violations(graph) == []
    assert any(words in finding.message for finding in advisories(graph))


@pytest.mark.parametrize("grants", HARMLESS)
def test_a_narrow_or_denied_grant_raises_no_alarm(grants):
    graph = granting(*grants)
    assert violations(graph) + advisories(graph) == []


@both_phases
def test_the_stacks_own_grants_raise_no_alarm(preview):
    assert advisories(every_mode_stack(preview)) + advisories(base(preview)) + violations(base(preview)) == []


def test_every_action_of_a_route_exists():
    tables = (escalation._RUN_WITH_A_PASSED_ROLE, escalation._RUN_IN_WHAT_HAS_A_ROLE)
    named = [text for table in tables for text in table.values()]
    named += [action for actions in escalation._CHANGE_IDENTITY.values() for action in actions]
    named += [actions for asset in find_assets(base()) for way in asset.ways for actions, _ in way]
    assert [action for text in named for action in text.split() if not catalog.actions(action)] == []


def test_a_boundary_that_can_be_read_holds():
    def bounded(policy):
        arn = f"arn:aws:iam::aws:policy/{policy}"
        graph = edited(
            base(), iam_role(base(), "pool-build-iam"), lambda inputs: inputs.update(permissionsBoundary=arn)
        )
        return rules(violations(granting(allow("iam:*"), graph=graph)))

    assert (bounded("ReadOnlyAccess"), bounded("IAMFullAccess")) == ([], [ADMIN])


def test_rewriting_a_policy_counts_if_the_role_has_it():
    rewrite = granting(allow("iam:CreatePolicyVersion", f"{IAM}:policy/ci/*"))
    attached = own("RolePolicyAttachment", role=POOL, policyArn=f"{IAM}:policy/ci/build")
    assert (rules(violations(rewrite)), rules(violations(Graph((*rewrite, attached))))) == ([], [ADMIN])


AS_DEPLOY = {"pools": {"build": {"scope": "acme/widgets", "aws": {"roleArn": DEPLOY}}}}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cluster": {"admins": [f"{IAM}:role/{POOL}"]}}, "cluster.admins"),
        (AS_DEPLOY | {"ci": {"previewRole": DEPLOY}}, "ci.previewRole"),
        (AS_DEPLOY | {"aws:assumeRoles": [{"roleArn": DEPLOY}], "cluster": {"existing": {"name": "a"}}}, "assumeRoles"),
    ],
)
def test_a_pool_whose_role_can_enter_the_cluster_is_a_violation(settings, words):
    (finding,) = violations(stack(settings))
    assert (finding.rule, words in finding.message) == (KEY, True)


def test_a_cluster_made_elsewhere_is_guarded_if_it_is_eks():
    grants = allow("eks:CreateAccessEntry", "arn:aws:eks:*:*:cluster/shared")
    on_eks = stack({"cluster": {"existing": {"name": "shared", "nodeSecurityGroupIds": ["sg-0123456789abcdef0"]}}})
    not_eks = stack({"cluster": {"existing": {"issuer": "https://issuer.example.com", "context": "home"}}})
    assert [rules(violations(granting(grants, graph=each))) for each in (on_eks, not_eks)] == [[KEY], []]


def test_a_role_that_trusts_another_pools_is_a_violation():
    admits = {"Action": "sts:AssumeRole", "Principal": {"AWS": iam_role(base(), "pool-build-iam").outputs["arn"]}}
    change = in_statement("assumeRolePolicy", lambda statement: statement.update(admits, Condition={}))
    (finding,) = violations(edited(base(), iam_role(base(), "pool-other-iam"), change))
    assert (finding.rule, "assume eks-runners-dev-pool-other" in finding.message) == (APART, True)


def test_an_administrator_that_trusts_the_pool_is_named():
    trust = {
        "Effect": "Allow",
        "Action": "sts:AssumeRole",
        "Principal": {"AWS": iam_role(base(), "pool-build-iam").outputs["arn"]},
    }
    admin = ["arn:aws:iam::aws:policy/AdministratorAccess"]
    role = own("Role", assumeRolePolicy=json.dumps({"Statement": trust}), managedPolicyArns=admin)
    (finding,) = advisories(Graph((*base(), role)))
    assert "assume mine, which can change its own role" in finding.message


@pytest.mark.parametrize("hide", ["secret", "unknown"])
def test_a_hidden_grant_does_not_hide_the_typed_ones(hide):
    def settings():
        bucket = pulumi.Output.secret("private") if hide == "secret" else aws.s3.Bucket("artifacts").arn
        return {"aws": {"s3Read": [bucket], "statements": [allow("iam:PutRolePolicy")]}}

    graph = pool_graph(settings, preview=hide == "unknown")
    assert "PutRolePolicy" not in graph.one("RolePolicy").inputs["policy"]
    assert rules(violations(graph)) == [ADMIN]


def test_a_report_names_a_new_route_and_not_an_old_one():
    wide = granting(allow("sts:AssumeRole", f"{IAM}:role/app-*"))
    assert "gains a route: `can assume any matching role" in between(base(), wide)["rights-gained"]
    wider = granting(allow("sts:AssumeRole", f"{IAM}:role/app-*"), allow("sqs:SendMessage"))
    assert "route" not in between(wide, wider)["rights-gained"]


def test_plan_shows_a_route_in_the_table_and_warns(tmp_path, capsys):
    pools = {"build": {"scope": "acme/widgets", "aws": {"statements": [allow("sts:AssumeRole")]}}}
    path = tmp_path / "Pulumi.dev.yaml"
    path.write_text(json.dumps({"config": {"aws:region": "eu-west-1", "eks-runners:pools": pools}}))
    assert main(["plan", str(path)]) == 0
    out, err = capsys.readouterr()
    assert "! can assume any matching role" in out
    assert f"warning: {OTHERS}: " in err


def trusting(principal, name="theirs", *grants):
    """A role of the user's program that this principal may assume."""
    trust = {"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": principal}}]}
    role = own("Role", name, assumeRolePolicy=json.dumps(trust) if principal else UNKNOWN)
    policy = own("RolePolicy", name, role=name, policy=json.dumps({"Statement": grants}))
    return Graph((*base(), replace(role, inputs=role.inputs | {"name": name}), policy))


@pytest.mark.parametrize("principal", ["*", None], ids=["anyone", "unknown"])
@pytest.mark.parametrize(("rights", "is_named"), [("*", True), ("s3:GetObject", False)])
def test_a_role_that_a_pool_may_assume_counts_if_it_administers(principal, rights, is_named):
    graph = granting(
        allow("sts:AssumeRole", "arn:aws:iam::*:role/theirs"), graph=trusting(principal, "theirs", allow(rights))
    )
    assert any("assume theirs, which can" in str(each) for each in advisories(graph)) == is_named


def test_a_managed_policy_that_is_newer_than_the_data_is_not_guessed():
    assert catalog.managed_document("arn:aws:iam::aws:policy/NewerThanTheData") is None
