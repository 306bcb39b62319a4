"""What the App may do, and when its installation is complete. The permissions' names are those of ARC's manual."""

import signal

import pytest

from eks_runners.errors import UserError
from eks_runners.setup.app_needs import app_needs
from eks_runners.setup.browser import lead_to
from eks_runners.setup.github import GitHubApi
from eks_runners.setup.installation import wait_for_installation
from eks_runners.setup.manifest_page import ManifestPage
from eks_runners.setup.new_app import _uninterrupted, manifest
from tests.live.github import APP_ID, INSTALLATION_ID, pem

OWN_TOKEN = {"scope": "other/gears", "github": {"secret": "otherToken"}}
RUNNERS = "organization_self_hosted_runners:write"
SETS = {"controller": "scale-set"}


@pytest.mark.parametrize(
    ("pools", "permissions", "repositories"),
    [
        ([{"scope": "acme/widgets"}, OWN_TOKEN], "actions:read administration:write", ["acme/widgets"]),
        ([{"scope": "acme/widgets", **SETS}], "administration:write", ["acme/widgets"]),
        ([{"scope": "acme", **SETS}], RUNNERS, []),
        ([{"scope": "acme", "group": {"repositories": ["api"]}, **SETS}], RUNNERS, ["acme/api"]),
        ([{"scope": "acme", "min": 1}], RUNNERS, []),
        (
            [{"scope": "acme", "watchRepositories": ["gears"]}, {"scope": "acme/widgets", **SETS}],
            "actions:read administration:write organization_self_hosted_runners:write",
            ["acme/gears", "acme/widgets"],
        ),
    ],
)
def test_the_app_gets_exactly_what_its_pools_need(stack_with, pools, permissions, repositories):
    needs = app_needs(stack_with(pools={f"p{n}": pool for n, pool in enumerate(pools)}).spec)
    assert needs.permissions == {"metadata": "read"} | dict(each.split(":") for each in permissions.split())
    assert needs.repositories == repositories


def test_one_app_cannot_serve_two_owners(stack_with):
    with pytest.raises(UserError, match="acme and other"):
        app_needs(stack_with(pools={"a": {"scope": "acme/widgets"}, "b": {"scope": "other/gears"}}).spec)


def test_the_manifest_is_private_has_no_webhook_and_a_new_name_that_fits(stack_with):
    needs = app_needs(stack_with().spec)
    first, second = (manifest("c" * 63, needs) for _ in range(2))
    assert (first["public"], "hook_attributes" in first, len(first["name"])) == (False, False, 34)
    assert first["name"] != second["name"]


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ({"is_installed": False}, "Install the App on acme, for acme/widgets"),
        ({"uncovered": {"acme/widgets"}}, "Add acme/widgets to the installation"),
        (
            {"permissions": {"metadata": "read", "actions": "write", "administration": "read"}},
            "s administration: write,",
        ),
        ({"suspended_at": "2026-01-01T00:00:00Z"}, "suspended"),
    ],
)
def test_an_installation_that_would_not_work_is_not_taken(github, stack_with, state, said):
    app, needs = GitHubApi.as_app("https://api.github.com", APP_ID, pem(github.key)), app_needs(stack_with().spec)
    github.is_installed = True
    assert wait_for_installation(app, needs, 0) == INSTALLATION_ID
    vars(github).update(state)
    with pytest.raises(UserError, match=said):
        wait_for_installation(app, needs, 0)


def test_ctrl_c_waits_until_the_key_is_stored():
    stored = []

    def store():
        with _uninterrupted():
            signal.raise_signal(signal.SIGINT)
            stored.append("key")

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    with pytest.raises(KeyboardInterrupt):
        store()
    signal.signal(signal.SIGINT, before)
    assert stored == ["key"]


def test_waiting_outlasts_an_outage(github, stack_with, monkeypatch):
    monkeypatch.setattr("eks_runners.setup.installation._POLL_SECONDS", 0)
    github.is_installed = True
    github.on_answer = lambda request: request == "GET /app" and github.interruptions.append((503, {}))
    app = GitHubApi.as_app("https://api.github.com", APP_ID, pem(github.key))
    assert wait_for_installation(app, app_needs(stack_with().spec), 1) == INSTALLATION_ID
    assert sum("app/installations" in path for _, path, _ in github.calls) == 2


def test_a_certificate_that_is_not_trusted_gets_its_cure_and_no_code_is_shown(github, monkeypatch):
    api = GitHubApi("https://api.github.com")
    with pytest.raises(UserError, match=r"^GitHub answered 404 to the exchange: Not Found$"):
        api.call("POST", "app-manifests/abc/conversions", name="the exchange")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(UserError, match="REQUESTS_CA_BUNDLE"):
        api.get("app")


def test_a_refusal_ends_the_wait_and_a_server_that_is_down_is_named(github, stack_with, nowhere):
    github.on_answer = lambda request: request == "GET /app" and github.interruptions.append((403, {}))
    app = GitHubApi.as_app("https://api.github.com", APP_ID, pem(github.key))
    with pytest.raises(UserError, match="answered 403"):
        wait_for_installation(app, app_needs(stack_with().spec), 1)
    github.interruptions.append((500, {}))
    with pytest.raises(UserError, match="answered 500"):
        app.find("app")
    with pytest.raises(UserError, match="does not answer"):
        GitHubApi(nowhere).get("app")


def test_without_a_browser_the_address_is_pasted(monkeypatch, tmp_path, capsys):
    with ManifestPage({}, {"Create": "https://github.com/settings/apps/new"}, 0) as page:
        (tmp_path / "typed").write_text(f"\nyes\n{page.url}&code=abc123\n")
        with (tmp_path / "typed").open() as typed:
            monkeypatch.setattr("sys.stdin", typed)
            lead_to(page, opens=False)
            assert page.code.result(30) == "abc123"
    assert capsys.readouterr().err.count("That is not the address") == 1
