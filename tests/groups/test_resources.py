"""The group and its provider under mocks. Expected inputs follow terraform-provider-github 6.13's source."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pulumi
import pulumi_aws as aws
import pytest

import eks_runners as er
from eks_runners.changes import state
from eks_runners.errors import UserError
from eks_runners.graph import SECRET, UNKNOWN
from eks_runners.runners.groups import RunnerGroups
from eks_runners.runners.scale_set_controller import ScaleSetControllerRef
from eks_runners.spec.groups import GROUP as TYPE
from eks_runners.testing import run_program, run_settings
from eks_runners.testing.cloud import FakeCloud
from eks_runners.testing.github import REST_API, repository_id, rest_answer
from eks_runners.testing.monitor import Recorder
from tests.graphs import both_phases, runners
from tests.groups.support import GROUP, POOL, RELEASE, settings

PROVIDER = "pulumi:providers:github"
APP = er.GitHubCredential(secret="key", app_id="1", installation_id="2")


def groups(answers=None, *, credential=APP, scope="acme", preview=False):
    """Only the group `release`. `answers` has GitHub's by the end of the endpoint: a body, a status or an error."""

    def answer(args):
        given = next((value for end, value in (answers or {}).items() if args["endpoint"].endswith(end)), None)
        if isinstance(given, Exception):
            raise given
        if given is None:
            return rest_answer(args["endpoint"])
        return {"code": given, "body": ""} if isinstance(given, int) else {"code": 200, "body": json.dumps(given)}

    def program():
        pool = er.Pool.model_validate({"scope": scope, "group": GROUP | {"name": "release"}})
        parent = pulumi.ComponentResource("test:index:Parent", "parent")
        RunnerGroups("runners", parent, {"deploy": pool}, {"deploy": credential})

    return run_program(program, calls={REST_API: answer}, preview=preview)


def listing(*names, total=None):
    return {"total_count": total or len(names), "runner_groups": [{"id": n, "name": name} for n, name in names]}


def test_the_group_admits_the_listed_and_nothing_public():
    assert groups().one(TYPE).inputs == {
        "name": "release",
        "visibility": "selected",
        "selectedRepositoryIds": [repository_id("acme/site")],
        "allowsPublicRepositories": False,
        "restrictedToWorkflows": True,
        "selectedWorkflows": [RELEASE],
    }


def test_the_credential_reaches_the_provider_as_a_secret(monkeypatch):
    graph = groups()
    assert graph.one(TYPE).provider == graph.one(PROVIDER).urn
    assert (graph.one(PROVIDER).inputs["appAuth"], graph.one(PROVIDER).inputs["owner"]) == (SECRET, "acme")
    inputs = groups(credential=er.GitHubCredential(secret="token")).one(PROVIDER).inputs
    assert (inputs["token"], "appAuth" in inputs) == (SECRET, False)
    monkeypatch.setenv("GITHUB_OWNER", "other")
    with pytest.raises(UserError, match="unset GITHUB_OWNER"):
        groups()


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("github.com", "https://api.github.com/"),
        ("acme.ghe.com", "https://api.acme.ghe.com/"),
        ("github.example.com", "https://github.example.com/"),
    ],
)
def test_the_provider_is_given_the_scopes_host(host, url):
    assert groups(scope=f"https://{host}/acme").one(PROVIDER).inputs["baseUrl"] == url


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"&page=1": listing((1, "Default"), total=2), "&page=2": listing((9, "Release"), total=2)}, "group.name"),
        ({"/site": {"id": 1, "full_name": "acme/site", "private": False}}, "acme/site, which is public"),
        ({"/site": {"id": 1, "full_name": "other/web", "private": True}}, "is now other/web"),
        ({"/site": 404}, "Metadata: read and add the repository to its installation"),
        ({"&page=1": 404}, "\n.*not an organization"),
        ({"&page=1": LookupError("403 Resource not accessible")}, "Self-hosted runners: write\n.*403 Resource"),
    ],
    ids=["taken", "public", "moved", "unseen", "a user", "forbidden"],
)
def test_what_github_answers_can_refuse_the_group(answers, words):
    with pytest.raises(UserError, match=f"pools.deploy.group.*{words}"):
        groups(answers)


def test_a_token_that_cannot_read_the_groups_is_told_its_scope():
    with pytest.raises(UserError, match="has the scope admin:org, or as a fine-grained token"):
        groups({"page=1": 404}, credential=er.GitHubCredential(secret="token"))


def test_a_preview_that_does_not_know_the_credential_does_not_know_the_repositories():
    def program():
        credential = er.GitHubCredential(secret=aws.sqs.Queue("source").arn)
        pool = er.Pool.model_validate({"scope": "acme", "group": GROUP | {"name": "release"}})
        parent = pulumi.ComponentResource("test:index:Parent", "parent")
        RunnerGroups("runners", parent, {"deploy": pool}, {"deploy": credential})

    graph = run_program(program, calls={REST_API: lambda _: {}}, preview=True)
    assert graph.one(TYPE).inputs["selectedRepositoryIds"] in (UNKNOWN, SECRET)


def test_the_stacks_own_group_is_not_taken_and_its_loss_is_told(monkeypatch):
    url = "https://api.github.com/orgs/acme/actions/runner_groups/9/runners"  # As in the API's example.
    own = state.Deployed(groups().one(TYPE).urn, {"runnersUrl": url, "name": "release"})
    monkeypatch.setattr("eks_runners.runners.groups.deployed", lambda _: state.State([own], is_real=True))
    assert groups({"&page=1": listing((9, "release"))}).warnings == ()
    (warning,) = groups().warnings
    assert f"pulumi state delete '{own.urn}'" in warning
    with pytest.raises(UserError, match="did not make"):
        groups({"&page=1": listing((10, "release"))})


@both_phases
def test_every_runner_set_waits_for_its_group_and_a_named_group_is_left_alone(preview):
    others = {
        "community": {"scope": "acme", "group": {"repositories": ["api"]}},
        "guest": POOL | {"group": "Dev-Deploy"},
        "theirs": POOL | {"group": "theirs"},
    }
    graph = run_settings(settings(others=others, sizes={"large": {"cpu": 4}}), preview=preview)
    assert [group.inputs["name"] for group in graph.all(TYPE)] == ["dev-community", "dev-deploy"]
    assert len(graph.all(PROVIDER)) == 1
    community, deploy = graph.all(TYPE)
    for pool in ("deploy", "deploy.large", "guest"):
        assert deploy.urn in runners(graph, pool).dependencies
        assert runners(graph, pool).inputs["values"]["runnerGroup"].lower() == '"dev-deploy"'
    assert community.urn in runners(graph, "community").dependencies
    assert runners(graph, "community").inputs["spec"]["template"]["spec"]["group"] == "dev-community"
    assert not any(graph.waits_for(runners(graph, "theirs"), group) for group in (community, deploy))


def lone_pool(**changes):
    args = er.RunnerPoolArgs(
        pool_name="release",
        pool=er.Pool.model_validate(POOL | {"group": GROUP}),
        controller=ScaleSetControllerRef(namespace="arc", service_account="arc", version="0.14.2"),
        oidc_provider_arn="arn:aws:iam::123456789012:oidc-provider/oidc.example.com",
        credential=APP,
        verify=False,
    )
    er.RunnerPool("release", replace(args, **changes))


def test_a_pool_outside_a_stack_makes_its_own_group():
    graph = run_program(lone_pool)
    assert graph.one(TYPE).inputs["name"] == "release"
    assert graph.one(TYPE).urn in graph.one("Release").dependencies


def test_no_runner_is_deployed_in_a_group_that_github_did_not_restrict(monkeypatch):
    computed, register, declared = FakeCloud.computed, Recorder.RegisterResource, []
    ignoring = {"restrictedToWorkflows": False}
    monkeypatch.setattr(FakeCloud, "computed", lambda *args: ignoring if args[1] == TYPE else computed(*args))
    monkeypatch.setattr(Recorder, "RegisterResource", lambda *args: declared.append(args[1].type) or register(*args))
    with pytest.raises(UserError, match="is not restricted to its workflows"):
        run_program(lone_pool)
    assert TYPE in declared
    assert "kubernetes:helm.sh/v3:Release" not in declared


def test_only_a_stack_that_makes_a_group_needs_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "pulumi_github", None)
    assert not run_settings(settings("theirs")).all(PROVIDER)
    with pytest.raises(UserError, match=r"pools.deploy.group: .*eks-runners\[policy,github\]"):
        groups()


def test_no_module_imports_the_package_as_it_loads():
    modules = Path(er.__file__).parent.rglob("*.py")
    assert [path for path in modules if re.search("^(import|from) pulumi_github", path.read_text(), re.M)] == []
