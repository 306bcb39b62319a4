"""What `setup --ci` does around the bootstrap, which is taken to have run. tests/live/test_setup.py runs it."""

import json
from pathlib import Path

import pytest
import yaml

from eks_runners.setup.bootstrap_record import read_records
from eks_runners.setup.bootstrap_stack import BootstrapStack
from tests.setup.support import ACCOUNT, CI, write_record

ROLE = f"arn:aws:iam::{ACCOUNT}:role/github-eks-runners-dev"
NO_SECRET = {"secretsManager": "ci/token"}


@pytest.fixture
def bootstrapped(state, monkeypatch):
    """A bootstrap that reports what the record asks for, and whose bucket is a folder."""

    def exported(bootstrap):
        records = read_records(Path.cwd())
        output = {"stacks": {"dev": {"secretsProvider": "passphrase"}}, "digest": records and records[0].options.digest}
        return output if records else {}

    monkeypatch.setattr("eks_runners.setup.bootstrap_stack.backend_url", lambda *_: state)
    monkeypatch.setattr("eks_runners.setup.recovery.wait_for_lock", lambda *_: None)
    monkeypatch.setattr(BootstrapStack, "has_bucket", True)
    monkeypatch.setattr(BootstrapStack, "_state", {})
    monkeypatch.setattr(BootstrapStack, "_output", property(exported))
    monkeypatch.setattr(BootstrapStack, "_up", lambda bootstrap: bootstrap.record.save())
    return state


@pytest.mark.sandbox
def test_the_roles_reach_the_stack_file_and_both_environments_once(
    setup, bootstrapped, github, stack_with, monkeypatch
):
    admin = f"arn:aws:iam::{ACCOUNT}:role/admin"
    monkeypatch.setattr("eks_runners.setup.account.Caller.principal", admin)
    stack_with(github=NO_SECRET)
    github.variables[None, "EKS_RUNNERS_STACKS"] = '["prod"]'
    status, said = setup(*CI, "--yes")
    config = yaml.safe_load(Path("Pulumi.dev.yaml").read_text())["config"]
    assert (status, config["eks-runners:cluster"]) == (0, {"admins": [admin]}), said
    assert config["eks-runners:ci"] == {"previewRole": f"{ROLE}-preview", "deployRole": f"{ROLE}-deploy"}
    for environment, purpose in (("preview-dev", "preview"), ("dev", "deploy")):
        assert {name: value for (place, name), value in github.variables.items() if place == environment} == {
            "AWS_REGION": "eu-west-1",
            "AWS_ROLE_ARN": f"{ROLE}-{purpose}",
            "PULUMI_BACKEND_URL": bootstrapped,
        }
    assert json.loads(github.variables[None, "EKS_RUNNERS_STACKS"]) == ["prod", "dev"]
    github.writes.clear()
    status, said = setup("--ci")
    assert (status, "To do" in said, github.writes) == (0, False, []), said


@pytest.mark.sandbox
def test_what_only_the_user_can_do_is_said_at_the_end(setup, bootstrapped, github, stack_with):
    stack_with(github=NO_SECRET, cluster={"existing": {"name": "shared"}})
    chained = f"arn:aws:iam::{ACCOUNT}:role/deployer"
    file = Path("Pulumi.dev.yaml")
    file.write_text(f"{file.read_text()}  aws:assumeRoles: [{{roleArn: '{chained}'}}]\n")
    github.default_branch = "trunk"
    status, said = setup(*CI, "--yes", "--no-reviewers")
    assert (status, "eks-runners:ci" in file.read_text()) == (0, False), said
    assert f"let {ROLE}-preview read the cluster, and {ROLE}-deploy administer it" in said
    assert f"Allow both roles sts:AssumeRole on {chained}" in said
    assert ("names trunk; `init` writes main" in said, github.environments["dev"]["branches"]) == (True, ["trunk"])


def own_subject(github, _):
    github.subject = {"use_default": False, "include_claim_keys": ["repository_id"]}


def stacks_as_text(github, _):
    github.variables[None, "EKS_RUNNERS_STACKS"] = "prod"


def record_elsewhere(_, root):
    write_record(root, region="us-east-1", environments=["dev"])


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        (own_subject, "pass --subject-prefix"),
        (stacks_as_text, "EKS_RUNNERS_STACKS of acme/Runners is not a JSON list"),
        (record_elsewhere, "would have no rights in the stack's eu-west-1"),
    ],
)
def test_workflows_that_could_not_work_are_refused_before_anything_is_created(setup, github, tmp_path, stage, said):
    stage(github, tmp_path)
    status, message = setup(*CI, "--yes")
    assert (status > 0, said in message, github.writes) == (True, True, []), message


def test_a_stack_with_an_aws_profile_gets_no_workflows(setup, github, tmp_path, monkeypatch):
    (tmp_path / "aws").write_text("[profile ci]\naws_access_key_id = a\naws_secret_access_key = b\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
    file = Path("Pulumi.dev.yaml")
    file.write_text(f"{file.read_text()}  aws:profile: ci\n")
    assert ("A workflow has no AWS profiles" in setup(*CI, "--yes")[1], github.writes) == (True, [])


@pytest.mark.sandbox
def test_a_backend_of_the_users_own_gets_no_workflows(setup, state, github):
    status, said = setup(*CI, f"--backend={state}", "--yes")
    assert (status, "Run the bootstrap by hand" in said, github.writes) == (2, True, [])
