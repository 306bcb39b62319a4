"""What `setup` plans and refuses. None of these runs Pulumi; `test_run.py` does."""

import io
import re
from pathlib import Path
from unittest import mock

import boto3
import pytest
import yaml
from botocore.exceptions import NoCredentialsError, NoRegionError

from eks_runners.cli import main
from eks_runners.doctor.checks import Check
from eks_runners.errors import UserError
from eks_runners.scaffold import EXAMPLE_SCOPE
from eks_runners.setup import bootstrap_record
from eks_runners.setup.account import Caller
from eks_runners.setup.bootstrap_stack import BootstrapStack
from eks_runners.setup.credential import Credential
from eks_runners.setup.files import replace_file
from eks_runners.setup.stack_config import StackConfig
from tests.live.github import APP_ID, CLASSIC_TOKEN, pem
from tests.setup.github import SUBJECT
from tests.setup.support import ACCOUNT, CI, write_record


@pytest.fixture
def printed(capsys):
    """Plans and refusals belong on standard error."""
    return lambda: capsys.readouterr().err


@pytest.mark.parametrize(("typed", "status"), [(None, 2), ("\n", 1), ("no\n", 1), ("", 1)])
def test_it_says_what_it_would_create_and_creates_nothing_without_a_yes(setup, github, tmp_path, typed, status):
    ended, said = setup(*CI, typed=typed)
    assert ended == status
    order = ["octocat approve", "environment dev", "state bucket", "KMS key", SUBJECT, "OIDC provider", "the stack dev"]
    order += [
        "GitHub App",
        "install the App",
        "ci.deployRole",
        "variables",
        "EKS_RUNNERS_STACKS",
        "Nothing was created",
    ]
    assert re.search(".*".join(map(re.escape, order)), said, re.DOTALL), said
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Pulumi.dev.yaml", "Pulumi.yaml"]
    assert (github.writes, boto3.client("s3", "eu-west-1").list_buckets()["Buckets"]) == ([], [])


def test_no_role_is_made_while_previews_cannot_have_reviewers(setup, github, tmp_path):
    github.allows_reviewers = False
    for _ in range(2):  # The first run leaves an environment without reviewers behind.
        status, said = setup(*CI, "--yes")
        assert (status, "--no-reviewers" in said) == (1, True)
    assert not (tmp_path / "infra").exists()
    assert "preview-dev, without reviewers" in setup(*CI, "--no-reviewers")[1]


def test_the_roles_follow_the_stack_and_use_the_accounts_provider(setup, stack_with, tmp_path, monkeypatch):
    iam = boto3.client("iam", "eu-west-1")
    provider = iam.create_open_id_connect_provider(Url="https://token.actions.githubusercontent.com")
    stack_with(name="ci", github={"secretsManager": "ci/token"})
    saved = []

    def stop(record):
        saved.append(record.options)
        raise UserError("Stopped.")

    monkeypatch.setattr(bootstrap_record.Record, "save", stop)
    assert setup(*CI, "--yes")[0] == 1
    iam.delete_open_id_connect_provider(OpenIDConnectProviderArn=provider["OpenIDConnectProviderArn"])
    (options,) = saved
    assert (options.oidc_provider_arn, options.cluster_names) == (provider["OpenIDConnectProviderArn"], {"dev": "ci"})
    assert options.secret_arns == {"dev": [f"arn:aws:secretsmanager:eu-west-1:{ACCOUNT}:secret:ci/token-??????"]}


def test_a_role_of_another_project_is_not_taken_over(setup):
    iam = boto3.client("iam", "eu-west-1")
    iam.create_role(RoleName="github-eks-runners-dev-deploy", AssumeRolePolicyDocument="{}")
    status, said = setup(*CI, "--yes")
    iam.delete_role(RoleName="github-eks-runners-dev-deploy")
    assert (status, "Another project's bootstrap" in said) == (1, True)


@pytest.mark.parametrize(
    ("settings", "flags", "status", "said"),
    [
        ({"pools": {"a": {"scope": EXAMPLE_SCOPE}}}, [], 1, "is an example"),
        ({"pools": {"a": {"scope": "enterprises/acme", "controller": "scale-set"}}}, [], 2, "--token-file"),
        ({"github": {"appId": 1, "installationId": 2}}, [], 2, "--key-file"),
        ({"github": {"appId": 1}}, ["--app-id=2"], 2, "another App"),
        ({"github": {"appId": 1}}, ["--token-file=-"], 2, "uses an App"),
        ({}, ["--app-id=x"], 1, "github.appId"),
        ({}, ["--key-file=-"], 2, "--app-id"),
        ({}, [f"--token-file={CLASSIC_TOKEN}"], 2, "cannot be read"),
        ({}, ["--app-id=1", "--key-file=Pulumi.yaml"], 2, "not a whole PEM"),
        ({}, ["--secrets-provider=passphrase"], 2, "goes with --backend"),
        ({}, ["--no-reviewers"], 2, "goes with --ci"),
        ({}, [*CI, "--reviewer=nobody"], 2, "no user 'nobody'"),
        ({}, [*CI, "--subject-prefix=repo:*"], 1, "subjectPrefix"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_created(setup, stack_with, github, settings, flags, status, said):
    stack_with(**settings)
    ended, message = setup("--yes", *flags)
    assert (ended, said in message) == (status, True), message
    assert CLASSIC_TOKEN not in message
    assert (github.writes, list(Path().glob("infra"))) == ([], [])


def test_an_existing_apps_key_is_tried_before_it_is_stored(setup, github):
    flags = (f"--app-id={APP_ID}", "--key-file=-")
    assert f"Encrypt the key of App {APP_ID}" in setup(*flags, piped=pem(github.key))[1]
    github.revoke_key(github.key)
    assert "GitHub refuses that key" in setup(*flags, piped=pem(github.key))[1]


def test_a_stack_never_gets_a_second_state(setup, stack_with, tmp_path):
    write_record(tmp_path, "111122223333", environments=["dev"])
    assert f"has dev in account 111122223333, but you are signed in to {ACCOUNT}" in setup("--yes")[1]
    next(tmp_path.glob("infra/bootstrap/*")).unlink()
    write_record(tmp_path, environments=["dev"])
    stack_with(top={"secretsprovider": "awskms://key"})
    assert re.search("created before, but its bucket .* is gone", setup("--yes")[1])


def test_a_second_stack_shares_the_accounts_bucket(setup, tmp_path):
    write_record(tmp_path, environments=["prod"], bucket="eks-runners-state-abc")
    assert "Create the stack dev in s3://eks-runners-state-abc/dev?region=eu-west-1" in setup()[1]


def test_a_record_that_lacks_a_colleagues_stack_is_not_run(setup, tmp_path, monkeypatch):
    write_record(tmp_path, environments=["dev"])
    key = {"type": "aws:kms/key:Key", "urn": "urn:pulumi:a::b::aws:kms/key:Key::prod"}
    monkeypatch.setattr(BootstrapStack, "_state", {"resources": [key]})
    assert re.search("key or roles for prod.*pull their commit", setup("--yes")[1])


def test_a_pools_own_secret_is_left_to_the_user_with_its_command(stack_with):
    own = {"scope": "other/gears", "github": {"appId": 1, "installationId": 2, "secret": "otherKey"}}
    stack = stack_with(pools={"a": {"scope": "acme/widgets"}, "b": own})
    assert Credential(stack, None, None).commands_left() == [
        "pulumi config set --secret eks-runners:otherKey < KEY.pem"
    ]


def test_an_account_that_the_stack_forbids_is_refused(setup):
    file = Path("Pulumi.dev.yaml")
    file.write_text(file.read_text() + '  aws:allowedAccountIds: ["111122223333"]\n')
    assert "not in aws:allowedAccountIds" in setup("--yes")[1]


def test_missing_programs_are_named_together(stack_with, monkeypatch, capsys):
    stack_with()
    monkeypatch.setenv("PATH", "")
    assert main(["setup", "dev"]) == 1
    assert re.search("Pulumi CLI is not on the PATH.*\n.*AWS CLI is not on the PATH", capsys.readouterr().err)


def test_a_file_that_lacks_only_the_installation_is_read_and_other_problems_keep_their_line(stack_with):
    stack = stack_with(github={"app_id": 7})
    assert (stack.settings.github.app_id, stack.lacks_installation, stack.lacks_app_id) == ("7", True, False)
    stack.path.write_text(stack.path.read_text() + "      max: many\n")
    with pytest.raises(UserError, match=r"1 problem:\n  Pulumi.dev.yaml:8: pools.build.max"):
        StackConfig("dev", None)


def test_the_record_keeps_what_pulumi_and_the_user_added(tmp_path):
    write_record(tmp_path, environments=["dev"], branch="trunk")
    (record,) = bootstrap_record.read_records(tmp_path)
    record.path.write_text(f"encryptionsalt: v1:a\n{record.path.read_text()}")
    record.with_values(environments=["dev", "prod"]).save()
    (record,) = bootstrap_record.read_records(tmp_path)
    assert (record.options.branch, record.options.environments) == ("trunk", ["dev", "prod"])
    assert yaml.safe_load(record.path.read_text())["encryptionsalt"] == "v1:a"


@pytest.mark.parametrize(
    ("github", "flags", "words"),
    [
        ({"secretsManager": "ci/token"}, ["--token-file=-"], "has no use for the key or token"),
        ({"secretsManager": "ci/token"}, ["--app-id=1"], "write both ids"),
        ({"appId": 1, "installationId": 2}, ["--key-file=-"], "would be shown as you paste it"),
    ],
)
def test_a_credential_that_cannot_be_taken_as_given_is_a_wrong_call(setup, stack_with, github, flags, words):
    stack_with(github=github)
    status, said = setup(*flags, typed="")
    assert (status, words in said) == (2, True), said


def test_it_needs_a_project_and_a_stack_whose_name_the_bootstrap_takes(setup, capsys):
    Path("Pulumi.dev.yaml").rename("Pulumi.Dev_1.yaml")
    assert "use one of Dev_1" in setup()[1]
    assert (main(["setup", "Dev_1", "--skip-account-check"]), "or pass --backend" in capsys.readouterr().err) == (
        2,
        True,
    )
    Path("Pulumi.yaml").unlink()
    assert "no Pulumi project here" in setup()[1]


@pytest.mark.parametrize("text", ["<<<<<<< HEAD\nconfig: {\n", "config: [a]\n"])
def test_a_record_that_cannot_be_read_is_not_taken_for_none(tmp_path, text):
    write_record(tmp_path, environments=["dev"])
    bootstrap_record.read_records(tmp_path)[0].path.write_text(text)
    with pytest.raises(UserError, match="restore it from git"):
        bootstrap_record.read_records(tmp_path)


def test_a_file_that_cannot_be_replaced_is_named_and_kept(tmp_path):
    (tmp_path / "a").write_text("kept")
    (tmp_path / ".a.new").mkdir()
    with pytest.raises(UserError, match=r"Cannot write .*: Is a directory"):
        replace_file(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_text() == "kept"


def test_a_sessions_role_is_listed_with_its_path(moto, request):
    caller = Caller("eu-west-1")
    role = caller.client("iam").create_role(RoleName="admin", Path="/sso/", AssumeRolePolicyDocument="{}")["Role"]
    request.addfinalizer(lambda: caller.client("iam").delete_role(RoleName="admin"))
    caller.arn = f"arn:aws:sts::{ACCOUNT}:assumed-role/admin/laptop"
    assert caller.principal == role["Arn"] == f"arn:aws:iam::{ACCOUNT}:role/sso/admin"


@pytest.mark.parametrize(("status", "words"), [("fail", "--skip-account-check"), ("warn", "Nothing was created")])
def test_only_a_failure_of_the_account_stops_a_new_stack(setup, monkeypatch, capsys, status, words):
    found = Check(id="account.vcpus", subject="quota", status=status, message="too few vCPUs", fix="ask for more")
    monkeypatch.setattr("eks_runners.setup.account.check_account", lambda *_, is_new: [found] * is_new)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    main(["setup", "dev"])
    assert re.search(f"too few vCPUs.*{words}", capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize(
    ("error", "words"), [(NoCredentialsError(), "aws sso login"), (NoRegionError(), "AWS: You must")]
)
def test_what_aws_refuses_is_one_sentence(setup, monkeypatch, error, words):
    monkeypatch.setattr("eks_runners.setup.account.stack_account", mock.Mock(side_effect=error))
    status, said = setup()
    assert (status, words in said) == (1, True)


def test_a_token_that_is_never_typed_is_a_wrong_call(setup, monkeypatch):
    monkeypatch.setattr("getpass.getpass", mock.Mock(side_effect=EOFError))
    status, said = setup("--token-file=-", typed="")
    assert (status, "the input ended before the token" in said) == (2, True)


@pytest.mark.parametrize(
    ("shell", "words"),
    [
        ({"account": "444455556666"}, "Set AWS_PROFILE to the stack's account"),
        ({"partition": "aws-cn"}, "China regions"),
    ],
)
def test_a_shell_that_is_signed_in_elsewhere_is_refused(setup, monkeypatch, shell, words):
    sign_in = Caller.__init__
    monkeypatch.setattr(
        Caller, "__init__", lambda caller, region: sign_in(caller, region) or vars(caller).update(shell)
    )
    status, said = setup(*CI)
    assert (status, words in said) == (1, True), said


def test_a_projects_program_that_needs_another_package_is_named(setup, monkeypatch, capsys):
    missing = ModuleNotFoundError(name="pulumi_random")
    monkeypatch.setattr("eks_runners.setup.account.check_account", mock.Mock(side_effect=missing))
    assert (main(["setup", "dev"]), "program needs pulumi_random" in capsys.readouterr().err) == (1, True)
