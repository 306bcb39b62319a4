"""`eks-runners sandbox`, as a user runs it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from eks_runners.cli import main, sandbox
from eks_runners.errors import UserError
from eks_runners.sandbox import keeper, programs, rehearsal
from eks_runners.sandbox.deployment import Deployment, PulumiError
from eks_runners.sandbox.providers.base import Ledger, Level, Urn
from eks_runners.sandbox.servers import Servers
from tests.changes.rows import THEIR_VPC
from tests.settings import support

ROOT = Path(__file__).parents[2]
DEV = ROOT / "stacks" / "Pulumi.dev.yaml"
SANDBOX = [sys.executable, "-m", "eks_runners", "sandbox"]


@pytest.mark.sandbox
def test_the_dev_stack_deploys_settles_and_proves_its_identity(charts):
    before = DEV.read_bytes()
    flags = ["--charts", charts] if charts else []
    done = subprocess.run([*SANDBOX, "dev", *flags], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"ok +preview again .* no change", done.stdout)
    assert re.search(r"ok +pods .* 1 runner", done.stdout)
    assert re.search(r"ok +identity .* build: ", done.stdout)
    assert re.search(r"[1-9]\d applied", done.stdout)
    assert len(done.stdout.splitlines()) <= 24
    assert DEV.read_bytes() == before


TRUST = """
import json, pulumi, pulumi_aws as aws, pulumi_kubernetes as k8s
config = pulumi.Config("test")
issuer = config.require("issuer")
provider = aws.iam.OpenIdConnectProvider("issuer", url=issuer, client_id_lists=["sts.amazonaws.com"])
subject = {"StringLike": {issuer.removeprefix("https://") + ":sub": config.require("subject")}}
statement = {
    "Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",
    "Principal": {"Federated": provider.arn}, "Condition": subject,
}
policy = pulumi.Output.json_dumps({"Version": "2012-10-17", "Statement": [statement]})
role = aws.iam.Role("role", name=config.require("role"), assume_role_policy=policy)
space = k8s.core.v1.Namespace("space", metadata={"name": config.require("namespace")})
k8s.core.v1.ServiceAccount("account", metadata={
    "name": config.require("account"), "namespace": space.metadata.name,
    "annotations": {"eks.amazonaws.com/role-arn": role.arn},
})
"""


def test_the_proof_fails_on_a_wrong_or_wide_trust_subject(empty_servers):
    namespace, account = "runners-test-build", "runner"
    config = {
        "aws:region": "eu-west-1",
        "eks-runners:cluster": {"existing": {"issuer": empty_servers.issuer, "context": "elsewhere"}},
        "eks-runners:pools": {"build": {"scope": "acme/widgets", "containers": "none"}},
        "test:issuer": empty_servers.issuer,
        "test:role": "eks-runners-test-pool-build",
        "test:namespace": namespace,
        "test:account": account,
    }
    with Deployment(empty_servers, config, TRUST) as stack:

        def prove(subject):
            stack.configure({"test:subject": f"system:serviceaccount:{subject}"})
            stack.up()
            return rehearsal.prove_identity(stack)

        with pytest.raises(UserError, match="trust policy refuses a minted token"):
            prove(f"{namespace}:someone-else")
        with pytest.raises(UserError, match="also admits"):
            prove("*")
        assert prove(f"{namespace}:{account}").startswith("build: ")


def test_a_second_preview_with_a_change_fails(empty_servers):
    program = "import uuid, pulumi_kubernetes as k8s\nk8s.core.v1.ConfigMap('restless', data={'a': str(uuid.uuid4())})"
    with Deployment(empty_servers, {}, program) as stack:
        stack.up()
        with pytest.raises(UserError, match="replace restless"):
            rehearsal.preview_again(stack)


REPORT = """
import boto3, json, os, subprocess, sys
def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout
print(json.dumps({
    "env": dict(os.environ),
    "arguments": sys.argv[1:],
    "profiles": boto3.Session().available_profiles,
    "caller": boto3.client("sts").get_caller_identity()["Arn"],
    "contexts": output("kubectl", "config", "get-contexts", "-o=name"),
    "config": output("pulumi", "config", "--show-secrets"),
}))
sys.exit(7)
"""


@pytest.mark.sandbox
def test_a_command_sees_nothing_of_the_callers_accounts(tmp_path):
    for name, text in {
        ".aws/credentials": "[callers]\naws_access_key_id=callers\naws_secret_access_key=callers\n",
        ".kube/config": "{apiVersion: v1, kind: Config, contexts: [{name: callers, context: {}}]}",
        "Pulumi.yaml": f"{{name: mine, runtime: python, backend: {{url: 'file://{tmp_path}/callers'}}}}",
        "Pulumi.dev.yaml": f"encryptionsalt: callers\n{DEV.read_text()}  mine:word: {{secure: callers}}\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    variables = ("AWS_PROFILE", "AWS_SESSION_TOKEN", "PULUMI_ACCESS_TOKEN", "HELM_KUBETOKEN", "GITHUB_TOKEN")
    env = {
        **os.environ,
        **dict.fromkeys(variables, "real"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / ".aws/credentials"),
        "KUBECONFIG": str(tmp_path / ".kube/config"),
        "XDG_CACHE_HOME": str(programs.cache_folder().parent),
        "HOME": str(tmp_path),
    }
    command = [*SANDBOX, "dev", "--", "python", "-c", REPORT, "--", "word"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 7, done.stderr
    seen = json.loads(done.stdout)
    assert seen["arguments"] == ["--", "word"]
    assert not seen["env"].keys() & set(variables)
    assert not Path(seen["env"]["HOME"]).is_relative_to(tmp_path)
    assert not (tmp_path / "callers").exists()
    assert (seen["profiles"], seen["contexts"]) == (["default"], "sandbox\n")
    assert seen["caller"].endswith(":assumed-role/deployer/sandbox")
    assert re.search(r"word +throwaway", seen["config"])


@pytest.mark.sandbox
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_after_ctrl_c_or_a_crash(tmp_path, ending):
    """The signal comes while the engine runs a program, which Pulumi keeps in a process group of its own."""
    (tmp_path / "Pulumi.yaml").write_text("{name: eks-runners, runtime: python}")
    (tmp_path / "Pulumi.dev.yaml").write_text(DEV.read_text())
    note = tmp_path / "folder"
    program = f"import os, time\nos.symlink(os.environ['EKS_RUNNERS_SANDBOX'], {str(note)!r})\ntime.sleep(600)"
    (tmp_path / "__main__.py").write_text(program)
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    as_in_a_terminal = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([*SANDBOX, "dev"], cwd=tmp_path, stderr=subprocess.PIPE, **as_in_a_terminal) as command:
        wait_until(lambda: note.is_symlink() or command.poll() is not None)
        folder = note.readlink()
        started = keeper.processes(str(folder))
        assert len(started) >= 7  # Four servers, the engine, its language host and the program.
        command.send_signal(ending)
        wait_until(lambda: not folder.exists())
        assert b"Traceback" not in command.stderr.read()
    wait_until(lambda: not any(map(is_alive, started)))  # A killed process takes a moment to free its memory.


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_alive(process):
    try:
        return "State:\tZ" not in Path(f"/proc/{process}/status").read_text()
    except OSError:
        return False


def test_where_the_sandbox_cannot_run_it_says_why_and_plans(monkeypatch, capsys):
    monkeypatch.setattr(programs, "unsupported", lambda: "this is a toaster")
    monkeypatch.chdir(ROOT)
    assert main(["sandbox", "dev"]) == 0
    printed = capsys.readouterr()
    assert "this is a toaster" in printed.err
    assert "acme/widgets" in printed.out
    assert main(["sandbox", "dev", "--", "true"]) == 1


@pytest.mark.sandbox
def test_a_stack_on_an_existing_cluster_is_told_how_to_make_one(tmp_path, capsys):
    stack = tmp_path / "Pulumi.dev.yaml"
    existing = "{name: theirs, nodeSecurityGroupIds: [sg-0123456789abcdef0]}"
    stack.write_text(f"{DEV.read_text()}  eks-runners:cluster: {{existing: {existing}}}\n")
    assert main(["sandbox", str(stack)]) == 1
    assert re.search("the EKS cluster theirs.* -- CMD", capsys.readouterr().err)


def test_an_existing_network_or_provider_is_a_prerequisite():
    issuer = "issuer.example.com"
    provider = f"arn:aws:iam::111122223333:oidc-provider/{issuer}"
    theirs = {"issuer": f"https://{issuer}", "context": "a", "oidcProviderArn": provider}
    needs = [
        [*rehearsal.prerequisites(support.read(support.stack(**each))[0])]
        for each in ({"network": {"existing": THEIR_VPC}}, {"cluster": {"existing": theirs}})
    ]
    assert needs == [[f"the VPC {THEIR_VPC['vpcId']}"], [f"the OIDC provider {provider}"]]


def test_throwaways_are_stored_where_the_stack_reads_its_credentials(empty_servers):
    config = {
        "aws:region": "eu-west-1",
        "eks-runners:github": {
            "secretsManager": "arn:aws:secretsmanager:eu-west-1:123456789012:secret:ci/token-AbCdEf"
        },
        "eks-runners:registryCache": {"dockerHubSecret": "ecr-pullthroughcache/hub"},
        "eks-runners:pools": {"build": {"scope": "acme/widgets"}},
    }
    with Deployment(empty_servers, config, "") as deployment:
        rehearsal.store_credentials(deployment)
        stored = {each["Name"] for each in deployment.aws("secretsmanager").list_secrets()["SecretList"]}
        assert stored == {"ci/token", "ecr-pullthroughcache/hub"}
        with pytest.raises(UserError, match="could not examine the stack"):
            rehearsal.prove_identity(deployment)
        for run in (deployment.preview, deployment.pulumi):
            with pytest.raises(PulumiError, match="unknown flag"):
                run("--no-such-flag")


def test_another_system_or_a_cache_that_cannot_be_written_is_the_reason(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(programs.Unavailable, match=r"could not install|need Linux"):
        programs.install()
    monkeypatch.setattr("platform.libc_ver", lambda: ("", ""))
    with pytest.raises(programs.Unavailable, match="need Linux with glibc"):
        programs.install()


def test_a_command_that_is_a_path_starts_from_here_and_one_that_is_missing_is_named(tmp_path, monkeypatch):
    (tmp_path / "copy").mkdir()
    (tmp_path / "run").write_text("#!/bin/sh\nkill -TERM $$\n")
    (tmp_path / "run").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    deployment = SimpleNamespace(folder=tmp_path / "copy", env={})
    assert sandbox._execute(["./run"], deployment) == 128 + signal.SIGTERM
    with pytest.raises(UserError, match="Cannot run absent"):
        sandbox._execute(["absent"], deployment)


def test_a_stage_that_fails_is_named_and_ends_the_rehearsal(monkeypatch, capsys):
    later = mock.Mock()
    monkeypatch.setattr(rehearsal, "STAGES", {"up": mock.Mock(side_effect=UserError("refused")), "pods": later})
    with pytest.raises(UserError, match="refused"):
        sandbox._rehearse(SimpleNamespace(name="dev"))
    assert (capsys.readouterr().out.endswith("FAIL  up\n"), later.called) == (True, False)


def test_resources_are_listed_under_what_was_real(capsys):
    entries = {Urn("urn:pulumi:dev::p::a:b:Release::own"): (Level.EMULATED, "no chart")}
    sandbox._summarise(SimpleNamespace(ledger=Ledger(entries)), by_resource=True, has_charts=False)
    assert re.search(
        r"1 emulated: .*\n +a:b:Release  own  \(no chart\)\n(?s:.*)Add --pull-charts", capsys.readouterr().out
    )


@pytest.mark.sandbox
def test_a_server_that_does_not_start_is_named_and_leaves_nothing(monkeypatch, tmp_path):
    for program in programs.install().iterdir():
        (tmp_path / program.name).symlink_to(shutil.which("false") if program.name == "etcd" else program)
    monkeypatch.setattr(programs, "install", lambda: tmp_path)
    servers = Servers()
    with pytest.raises(programs.Unavailable, match=r"etcd.* did not start"):
        servers.__enter__()
    assert not servers.folder.exists()
