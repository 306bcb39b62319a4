"""doctor compares the group in GitHub with the settings. It needs no cluster for that, only the local GitHub."""

from types import SimpleNamespace

import pytest

from eks_runners.doctor import github as checks
from eks_runners.doctor.checks import Unavailable
from eks_runners.doctor.github_api import Credential, GitHub, Registration
from eks_runners.doctor.groups import cure_in_settings, group_settings
from eks_runners.doctor.pools import SCALE_SETS, ArcPool, Expected
from eks_runners.doctor.site import Site
from eks_runners.spec.stack import StackSpec
from tests.doctor.loopback import APP_ID, CLASSIC_TOKEN, INSTALLATION_ID, Loopback, pem
from tests.groups.support import POOL
from tests.settings.support import read, stack

RELEASE = "acme/widgets/.github/workflows/release.yml@refs/heads/main"
GROUP = {"name": "deploy", "repositories": ["widgets", "gears"], "workflows": [RELEASE]}


@pytest.fixture(scope="module")
def server():
    with Loopback().serve() as running:
        yield running


@pytest.fixture
def github(server):
    """With the group as GROUP has it."""
    server.reset()
    server.selected = ["acme/widgets", "acme/gears"]
    server.groups[2] |= {"restricted_to_workflows": True, "selected_workflows": [RELEASE.replace("acme", "Acme")]}
    return server


def registration(github, group=GROUP, *, registered_in="deploy", token=""):
    settings, _ = read(stack(POOL | {"group": group}))
    runners = StackSpec(settings).pools["build"].main
    source = {"metadata": {"name": "build"}, "spec": {"runnerGroup": registered_in}}
    pool = ArcPool("build", SCALE_SETS, source, Expected(runners, "role"))
    site = Site(SimpleNamespace(items=lambda _: []), None, None, settings, offline=False, mint_tokens=False)
    client = GitHub(Credential(f"{github.url}/api/v3", token, APP_ID, INSTALLATION_ID, pem(github.key)))
    return Registration(site, SimpleNamespace(of=lambda _: client), pool, runners.pool.scope)


def test_a_group_that_is_as_the_settings_say_passes_and_a_named_one_is_not_compared(github):
    found = group_settings(registration(github))
    assert (found.status, RELEASE in found.message) == ("ok", True)
    assert group_settings(registration(github, "deploy")) is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"allows_public_repositories": True}, "admits public repositories"),
        ({"visibility": "all"}, "admits every repository"),
        ({"restricted_to_workflows": False}, "admits every workflow"),
        ({"selected_workflows": [RELEASE, RELEASE.replace("main", "Main")]}, "@refs/heads/Main, which the settings do"),
        ({"selected_workflows": []}, f"does not admit {RELEASE}"),
    ],
)
def test_a_change_in_github_fails_with_a_refresh_as_its_cure(github, change, words):
    github.groups[2] |= change
    found = group_settings(registration(github))
    assert (found.status, found.fix) == ("fail", "pulumi up --refresh --stack dev")
    assert words in found.message


def test_repositories_are_compared_both_ways_over_every_page(github):
    github.selected = ["acme/widgets", "acme/website", "acme/tools"]
    found = group_settings(registration(github))
    assert "admits acme/tools, acme/website, which the settings do not, and does not admit acme/gears" in found.message
    assert found.fix.endswith("/organizations/acme/settings/actions/runner-groups/3")


def test_workflows_that_only_github_lists_fail_and_a_list_that_is_switched_off_does_not(github):
    any_workflow = {"name": "deploy", "repositories": GROUP["repositories"]}
    assert "does not admit the workflows" in group_settings(registration(github, any_workflow)).message
    github.groups[2]["restricted_to_workflows"] = False
    assert group_settings(registration(github, any_workflow)).status == "ok"


def test_runners_in_another_group_fail(github):
    assert "the runners are in group Default" in group_settings(registration(github, registered_in="")).message


def test_a_group_that_is_gone_is_not_to_be_made_by_hand(github):
    del github.groups[2]
    assert checks.group(registration(github)).fix.endswith("pulumi preview --stack dev")


def test_the_credential_must_see_the_groups_repositories(github):
    assert checks.permissions(registration(github)).status == "ok"
    assert "acme/absent" in checks.permissions(registration(github, GROUP | {"repositories": "widgets,absent"})).message
    del github.permissions["metadata"]
    assert "Metadata (read)" in checks.permissions(registration(github)).message
    github.token_scopes = "admin:org"
    assert "lacks the scope repo" in checks.permissions(registration(github, token=CLASSIC_TOKEN)).message
    assert checks.permissions(registration(github, "deploy", token=CLASSIC_TOKEN)).status == "ok"


def test_a_job_that_the_group_refuses_is_admitted_in_the_settings(github):
    assert "add it to pools.build.group.workflows, then:\npulumi up" in cure_in_settings(
        registration(github), "workflows"
    )
    assert cure_in_settings(registration(github, "deploy"), "workflows") is None


def test_an_outage_is_not_taken_for_a_repository_that_lacks_the_app(github):
    each = registration(github)
    as_app = each.github.as_app
    each.github.as_app = lambda path: SimpleNamespace(status=502) if path.startswith("repos/") else as_app(path)
    with pytest.raises(Unavailable, match="answered 502"):
        checks.permissions(each)
