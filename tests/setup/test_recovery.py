"""What `setup` clears up after a Pulumi that was killed. tests/live/test_setup.py kills a real one."""

import json
import socket
import subprocess
import sys
from unittest import mock

import pytest

from eks_runners.errors import UserError
from eks_runners.setup import recovery
from eks_runners.setup.account import Caller
from eks_runners.setup.pulumi_cli import Pulumi

LOCK = "_bootstrap/.pulumi/locks/organization/p/s/1.json"
POLICY = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]})


@pytest.fixture
def caller(moto):
    return Caller("us-east-1")


@pytest.fixture
def locked_by(caller):
    """Leaves a lock as Pulumi writes it. Returns a function that tells whether it is still there."""
    s3 = caller.client("s3")
    s3.create_bucket(Bucket="locked")

    def lock(pid, hostname):
        content = {"pid": pid, "username": "kim", "hostname": hostname, "timestamp": "noon"}
        s3.put_object(Bucket="locked", Key=LOCK, Body=json.dumps(content))
        return lambda: s3.list_objects_v2(Bucket="locked")["KeyCount"] == 1

    yield lock
    s3.delete_object(Bucket="locked", Key=LOCK)
    s3.delete_bucket(Bucket="locked")


@pytest.fixture
def process():
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as running:
        yield running


def test_another_machines_lock_is_left_alone(caller, locked_by):
    is_locked = locked_by(1, "-")
    with pytest.raises(UserError, match=f"kim on - .* s3://locked/{LOCK}"):
        recovery.wait_for_lock(caller, "locked", "_bootstrap")
    assert is_locked()


def test_this_machines_lock_goes_only_once_its_process_has_ended(caller, locked_by, process, monkeypatch, capsys):
    is_locked = locked_by(process.pid, socket.gethostname())
    monkeypatch.setattr(recovery, "time", mock.Mock())
    with pytest.raises(UserError, match="has held a lock"):
        recovery.wait_for_lock(caller, "locked", "_bootstrap")
    assert (is_locked(), capsys.readouterr().err.count(f"process {process.pid}, to end")) == (True, 1)
    recovery.time.sleep.side_effect = lambda _: process.communicate()
    recovery.wait_for_lock(caller, "locked", "_bootstrap")
    assert not is_locked()


def creating(kind, **inputs):
    return {"type": "creating", "resource": {"type": f"aws:{kind}", "urn": kind, "inputs": inputs}}


def settled(caller, deployment):
    """The state that is imported, if any, and whether a refresh follows."""
    pulumi = mock.Mock(Pulumi)
    pulumi.run_on_stack.return_value = json.dumps({"version": 3, "deployment": deployment})
    recovery.settle(pulumi, caller)
    imported = pulumi.run_on_stack.call_args.kwargs.get("stdin")
    return imported and json.loads(imported)["deployment"], pulumi.run_shown.called


def test_what_an_interrupted_run_created_is_taken_into_the_state_under_its_import_id(caller):
    iam, kms = caller.client("iam"), caller.client("kms")
    iam.create_role(RoleName="made", AssumeRolePolicyDocument="{}")
    policy = iam.create_policy(PolicyName="made", PolicyDocument=POLICY)["Policy"]["Arn"]
    provider = iam.create_open_id_connect_provider(Url="https://made.example.com")["OpenIDConnectProviderArn"]
    old, key = (kms.create_key(Description="made")["KeyMetadata"]["KeyId"] for _ in range(2))
    kms.schedule_key_deletion(KeyId=old)
    pending = [
        each
        for name in ("made", "absent")
        for each in (
            creating("iam/role:Role", name=name),
            creating("iam/policy:Policy", name=name),
            creating("iam/openIdConnectProvider:OpenIdConnectProvider", url=f"https://{name}.example.com"),
            creating("kms/key:Key", description=name),
        )
    ]
    pending += [creating("iam/rolePolicy:RolePolicy"), creating("iam/role:Role", name="made") | {"type": "updating"}]
    state, refreshes = settled(caller, {"pending_operations": pending})
    assert [each["id"] for each in state["resources"]] == ["made", policy, provider, key]
    assert ("pending_operations" in state, refreshes) == (False, True)


@pytest.mark.parametrize(("outputs", "refreshes"), [({"arn": "a"}, False), ({}, True)])
def test_a_state_with_nothing_pending_is_refreshed_only_if_it_lacks_outputs(caller, outputs, refreshes):
    assert settled(caller, {"resources": [{"type": "aws:iam/role:Role", "outputs": outputs}]}) == (None, refreshes)


def test_the_lock_of_another_users_process_is_left_alone(caller, locked_by, monkeypatch):
    is_locked = locked_by(1, socket.gethostname())
    monkeypatch.setattr("os.kill", mock.Mock(side_effect=PermissionError))
    with pytest.raises(UserError, match="has held a lock"):
        recovery.wait_for_lock(caller, "locked", "_bootstrap")
    assert is_locked()


def test_ctrl_c_waits_until_pulumi_has_saved_its_state(monkeypatch):
    process = mock.MagicMock(**{"wait.side_effect": [KeyboardInterrupt, 0]})
    process.__enter__.return_value = process
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: process)
    with pytest.raises(KeyboardInterrupt):
        Pulumi.run_shown(mock.Mock(), "up")
    assert process.wait.call_count == 2
