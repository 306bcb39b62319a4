"""examples/bootstrap: who gets each role, and whether the roles' rights fit what the components create."""

import json
import re
import runpy
import shlex
from fnmatch import fnmatchcase
from functools import cache
from importlib import resources
from pathlib import Path

import pytest

from eks_runners import UserError
from eks_runners.bootstrap import rights
from eks_runners.bootstrap.rights import OPTIONAL_RIGHTS, RIGHTS
from eks_runners.iam.evaluate import Request, evaluate
from eks_runners.sandbox.deployment import Deployment
from eks_runners.spec.stack_file import find_project
from eks_runners.testing import run_program
from tests.graphs import MODES, stack
from tests.workflows.steps import WORKFLOWS

FOLDER = Path(__file__).parents[2] / "examples/bootstrap"
ISSUER = "token.actions.githubusercontent.com"
PROVIDER = f"arn:aws:iam::123456789012:oidc-provider/{ISSUER}"
SECRET = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:github-AbCdEf"
CONFIG = {"repository": "acme/runners", "environments": ["dev", "prod"], "secretArns": {"dev": [SECRET]}}


def bootstrap(**config):
    return run_program(lambda: runpy.run_path(str(FOLDER / "__main__.py")), CONFIG | config)


@pytest.fixture(scope="module")
def graph():
    return bootstrap()


@cache
def authorization_reference():
    """AWS's Service Authorization Reference, as cfn-lint ships it."""
    return json.loads(resources.files("cfnlint").joinpath("data/AdditionalSpecs/Policies.json").read_text())


def policy(graph, role):
    attached = graph.one("RolePolicyAttachment", role).inputs["policyArn"]
    documents = [graph.one("RolePolicy", role), *(p for p in graph.all("Policy") if p.outputs["arn"] == attached)]
    return [statement for each in documents for statement in json.loads(each.inputs["policy"])["Statement"]]


def actions_on(graph, role, arn):
    matching = [s for s in policy(graph, role) if any(fnmatchcase(arn, pattern) for pattern in s["Resource"])]
    return {action for statement in matching for action in statement["Action"]}


def admitted(graph, subject, ref="refs/heads/main", audience="sts.amazonaws.com", repository=None):
    claims = {f"{ISSUER}:sub": subject, f"{ISSUER}:aud": audience, f"{ISSUER}:ref": ref}
    claims[f"{ISSUER}:repository"] = repository or re.sub(r"@\d+", "", subject.split(":")[1])
    request = Request("sts:AssumeRoleWithWebIdentity", "Federated", PROVIDER, claims)
    return [r.name for r in graph.all("Role") if evaluate(r.inputs["assumeRolePolicy"], request).decision != "deny"]


@pytest.mark.parametrize("repo", ["repo:acme/runners", "repo:acme@123456/runners@456789"], ids=["old", "new"])
def test_each_role_admits_one_environment_and_only_main_deploys(graph, repo):
    assert admitted(graph, f"{repo}:environment:preview-dev", "refs/pull/7/merge") == ["dev-preview"]
    assert admitted(graph, f"{repo}:environment:prod") == ["prod-deploy"]
    assert admitted(graph, f"{repo}:environment:prod", "refs/pull/7/merge") == []
    assert admitted(graph, f"{repo}:environment:prod", audience="https://github.com/acme") == []
    for subject in (f"{repo}:pull_request", f"{repo}:ref:refs/heads/main", "repo:acme/other:environment:prod"):
        assert admitted(graph, subject) == []


@pytest.mark.parametrize(
    ("prefix", "repository"),
    [
        ("repo:acme@1/runners-fork@2", "acme/runners-fork"),
        ("repo:acme-corp@1/runners@2", "acme-corp/runners"),
        ("repo:acme@1/other@2:workflow:x/runners@3", "acme/other"),  # A repository can choose its subject's claims.
    ],
)
def test_the_default_subject_admits_no_other_new_repository(graph, prefix, repository):
    assert admitted(graph, f"{prefix}:environment:prod", repository=repository) == []


def test_immutable_subjects_an_existing_provider_and_another_cluster_name():
    prefix = "repo:acme@12/runners@34"
    graph = bootstrap(subjectPrefix=prefix, oidcProviderArn=PROVIDER, clusterNames={"dev": "ci"})
    assert graph.all("OpenIdConnectProvider") == []
    assert admitted(graph, f"{prefix}:environment:dev") == ["dev-deploy"]
    assert admitted(graph, "repo:acme/runners:environment:dev") == []
    assert admitted(graph, "repo:acme@12/runners@56:environment:dev") == []
    assert "iam:CreateRole" in actions_on(graph, "dev-deploy", "arn:aws:iam::123456789012:role/ci-node")


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"repository": None}, "repository"),
        ({"subjectPrefix": "repo:acme/*"}, "subjectPrefix"),
        ({"environments": ["dev", "preview-dev"]}, "environments.1"),
        ({"environments": ["dev", "dev"]}, "a name twice"),
        ({"environments": "dev"}, "--path"),
        ({"clusterNames": {"qa": "ci"}}, "'qa'"),
    ],
)
def test_bad_settings_are_refused_by_name(config, named):
    with pytest.raises(UserError, match=named):
        bootstrap(**config)


def test_the_resources_of_a_released_bootstrap_keep_their_names(graph):
    shared = ["Bucket eks-runners-state", "OpenIdConnectProvider github", "Key dev", "Key prod"]
    shared += [f"Bucket{kind} state" for kind in ("Versioning", "PublicAccessBlock", "Policy")]
    kinds = ("Role", "RolePolicy", "Policy", "RolePolicyAttachment")
    roles = [f"{kind} {stack}-{use}" for kind in kinds for stack in ("dev", "prod") for use in ("preview", "deploy")]
    assert {f"{r.type.rpartition(':')[2]} {r.name}" for r in graph if r.type.startswith("aws:")} == {*shared, *roles}
    assert graph.one("Key", "dev").inputs["description"] == "Pulumi secrets of dev"


def test_a_given_bucket_is_secured_and_a_stack_without_workflows_gets_only_a_key():
    bucket = "eks-runners-state-0123"
    graph = bootstrap(repository=None, ciEnvironments=[], bucket=bucket)
    assert graph.all("Bucket") == graph.all("Role") == graph.all("OpenIdConnectProvider") == []
    assert graph.one("BucketVersioning").inputs["bucket"] == graph.one("BucketPolicy").inputs["bucket"] == bucket
    dev = graph.outputs["stackSettings"]["stacks"]["dev"]
    assert (dev.keys(), dev["backend"]) == ({"backend", "secretsProvider"}, f"s3://{bucket}/dev?region=eu-west-1")
    graph = bootstrap(ciEnvironments=["dev"], bucket=bucket)
    assert [role.name for role in graph.all("Role")] == ["dev-deploy", "dev-preview"]
    assert "s3:PutObject" in actions_on(graph, "dev-deploy", f"arn:aws:s3:::{bucket}/dev/.pulumi/meta.yaml")
    assert "s3:GetObject" not in actions_on(graph, "dev-deploy", f"arn:aws:s3:::{bucket}/_bootstrap/.pulumi/meta.yaml")


def test_a_preview_can_write_nothing(graph):
    actions = {action for statement in policy(graph, "dev-preview") for action in statement["Action"]}
    assert {action for action in actions if not re.match(r"\w+:(BatchGet|Describe|Get|List)[A-Z]", action)} == {
        "kms:Decrypt"
    }


def test_a_role_reaches_only_its_own_environments_state_key_and_secrets(graph):
    bucket = graph.one("Bucket").outputs["arn"]
    own = {"s3:GetObject": f"{bucket}/dev/.pulumi/meta.yaml", "kms:Decrypt": graph.one("Key", "dev").outputs["arn"]}
    for action, arn in (own | {"secretsmanager:GetSecretValue": SECRET}).items():
        roles = [role.name for role in graph.all("Role") if action in actions_on(graph, role.name, arn)]
        assert roles == ["dev-deploy", "dev-preview"]


def test_the_deploy_role_cannot_edit_the_roles_made_here(graph):
    for role in graph.all("Role"):
        assert "iam:PutRolePolicy" not in actions_on(graph, "dev-deploy", role.outputs["arn"])


def test_every_action_exists_and_is_granted_on_a_resource_that_it_takes(graph):
    for statement in policy(graph, "dev-deploy"):
        for action in statement["Action"]:
            prefix, name = action.lower().split(":")
            service = authorization_reference()[prefix]
            kinds = service["Actions"][name].get("Resources", ())
            if statement["Resource"] != ["*"] and prefix not in ("s3", "kms"):  # The mocks make up those ARNs.
                formats = [
                    re.sub(r"\$\{\w+\}", "[^:]*", f)
                    for k in kinds
                    for f in service["Resources"][k.lower()]["ARNFormats"]
                ]
                assert any(re.match(f, arn) for f in formats for arn in statement["Resource"]), action


def test_the_deploy_role_covers_everything_that_a_stack_creates(graph):
    widest = stack(
        pools=MODES,
        poolDefaults={"tools": True, "cache": True},
        registryCache=True,
        logs=True,
        monitoring=True,
        iam={"path": "/ci/"},
        network={"endpoints": ["sts"]},
        ci={"previewRole": "arn:aws:iam::123456789012:role/preview"},
    )
    rights = RIGHTS | OPTIONAL_RIGHTS
    assert {r.type.removeprefix("aws:") for r in widest if r.type.startswith("aws:")} == rights.keys() - {"look-ups"}
    named = {
        "aws:iam/role:Role": ("iam:CreateRole", "iam::123456789012:role/ci/"),
        "InstanceProfile": ("iam:CreateInstanceProfile", "iam::123456789012:instance-profile/ci/"),
        "aws:eks/cluster:Cluster": ("eks:DeleteCluster", "eks:eu-west-1:123456789012:cluster/"),
        "LogGroup": ("logs:CreateLogGroup", "logs:eu-west-1:123456789012:log-group:"),
        "EventRule": ("events:PutRule", "events:eu-west-1:123456789012:rule/"),
        "MetricAlarm": ("cloudwatch:PutMetricAlarm", "cloudwatch:eu-west-1:123456789012:alarm:"),
        "Queue": ("sqs:CreateQueue", "sqs:eu-west-1:123456789012:"),
        "Project": ("codebuild:CreateProject", "codebuild:eu-west-1:123456789012:project/"),
        "Repository": ("ecr:CreateRepository", "ecr:eu-west-1:123456789012:repository/"),
        "RepositoryCreationTemplate": ("ecr:CreateRepository", "ecr:eu-west-1:123456789012:repository/"),
        "Bucket": ("s3:CreateBucket", "s3:::"),
    }
    for kind, (action, start) in named.items():
        for inputs in (resource.inputs for resource in widest.all(kind)):
            arn = f"arn:aws:{start}{inputs.get('name') or inputs.get('bucket') or inputs['prefix']}"
            assert action in actions_on(graph, "dev-deploy", arn)
            assert action not in actions_on(graph, "prod-deploy", arn)


def test_the_longest_policy_fits_in_a_role():
    name = "e" * 30
    graph = bootstrap(environments=[name], clusterNames={name: "c" * 54}, secretArns={name: [SECRET] * 5})
    assert len(re.sub(r"\s", "", graph.one("RolePolicy", "deploy").inputs["policy"])) <= 10_240
    assert len(re.sub(r"\s", "", graph.one("Policy", "deploy").inputs["policy"])) <= 6_144
    assert max(len(role.inputs["name"]) for role in graph.all("Role")) <= 64


def test_the_real_provider_creates_it_and_its_output_sets_what_the_workflows_read(empty_servers):
    config = {"eks-runners-bootstrap:repository": "acme/runners", "eks-runners-bootstrap:environments": ["dev"]}
    config["aws:defaultTags"] = {"tags": {"team": "ci"}}
    with Deployment(empty_servers, {"aws:region": "eu-west-1", **config}, find_project(FOLDER)) as deployment:
        deployment.up()
        commands = [shlex.split(line) for line in deployment.outputs()["dev"].splitlines()]
        s3, iam = deployment.aws("s3"), deployment.aws("iam")
    variables = {(words[-3], words[3]): words[-1] for words in commands if words[:2] == ["gh", "variable"]}
    read = set(re.findall(r"vars\.((?!EKS_)\w+)", (WORKFLOWS / "pulumi.yml").read_text()))
    assert variables.keys() == {(environment, name) for environment in ("dev", "preview-dev") for name in read}

    role = iam.get_role(RoleName=variables["preview-dev", "AWS_ROLE_ARN"].rpartition("/")[2])["Role"]
    statement, _ = role["AssumeRolePolicyDocument"]["Statement"]
    assert statement["Condition"]["StringEquals"][f"{ISSUER}:sub"] == "repo:acme/runners:environment:preview-dev"
    bucket = variables["dev", "PULUMI_BACKEND_URL"].split("/")[2]
    assert s3.get_bucket_versioning(Bucket=bucket)["Status"] == "Enabled"
    assert s3.get_bucket_tagging(Bucket=bucket)["TagSet"] == [{"Key": "team", "Value": "ci"}]
    assert all(s3.get_public_access_block(Bucket=bucket)["PublicAccessBlockConfiguration"].values())


def test_the_manuals_command_prints_a_policy_for_the_cluster(monkeypatch, capsys):
    def printed(*words):
        monkeypatch.setattr("sys.argv", ["rights", *words])
        runpy.run_path(rights.__file__, run_name="__main__")
        return json.loads(capsys.readouterr().out)

    def allows(policy, action):
        return any(fnmatchcase(action, each) for statement in policy["Statement"] for each in statement["Action"])

    base, optional = printed("ci"), printed("ci", "--optional")
    assert (allows(base, "eks:CreateCluster"), allows(base, "codebuild:CreateProject")) == (True, False)
    assert (allows(optional, "codebuild:CreateProject"), ":cluster/ci" in json.dumps(base)) == (True, True)
    with pytest.raises(SystemExit, match="usage"):
        printed("ci", "--all")
