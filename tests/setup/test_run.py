"""`setup` from start to end with the real Pulumi, on a backend of the user's own."""

import html
import json
import re
from pathlib import Path

import pytest
import requests
import yaml

from eks_runners.errors import UserError
from eks_runners.setup.pulumi_cli import Pulumi
from eks_runners.setup.stack_config import StackConfig
from tests.live.github import APP_ID, CLASSIC_TOKEN, INSTALLATION_ID, pem

pytestmark = pytest.mark.sandbox
FILE = Path("Pulumi.dev.yaml")
IDS = {"appId": int(APP_ID), "installationId": int(INSTALLATION_ID)}


def config():
    return yaml.safe_load(FILE.read_text())["config"]


def stored(name):
    """As a plain `pulumi` command finds it, so in the backend and the stack that `setup` has selected."""
    return Pulumi(Path(), "", None).run("config", "get", f"eks-runners:{name}").strip()


def click_through(url):
    """Does what a browser and its user would: creates the App, and installs it."""
    page = requests.get(url).text
    target, manifest = (html.unescape(re.search(f'{key}="([^"]*)"', page)[1]) for key in ("formaction", "value"))
    draft = re.search(r'action="([^"]*)"', requests.post(target, {"manifest": manifest}).text)[1]
    # One at a time, since `requests` would follow a redirect to loopback through the proxy.
    back = requests.post(f"https://github.com{draft}", allow_redirects=False).headers["Location"]
    if installation := requests.get(back, allow_redirects=False).headers.get("Location"):
        requests.post(installation)


@pytest.fixture
def with_browser(monkeypatch):
    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr("webbrowser.open", click_through)
    monkeypatch.setattr("eks_runners.setup.installation._POLL_SECONDS", 0.05)


def test_a_new_app_ends_up_in_the_stack_and_a_second_run_changes_nothing(setup, state, github, with_browser):
    FILE.write_text(FILE.read_text() + "# Ours.\n")
    status, said = setup(f"--backend={state}", "--yes", "--wait-minutes=1")
    assert (status, config()["eks-runners:github"], github.app_owner) == (0, IDS, "acme"), said
    assert stored("githubPrivateKey") == pem(github.key).strip()
    assert pem(github.key).splitlines()[5] not in said + FILE.read_text()
    before = FILE.read_text()
    status, said = setup()
    assert (status, "To do" in said, f"The stack dev is in {state}" in said) == (0, False, True)
    assert (FILE.read_text(), "# Ours." in before) == (before, True)


def test_an_app_that_another_owner_got_is_not_stored(setup, state, github, with_browser):
    github.on_answer = lambda request: "/drafts/" in request and setattr(github, "app_owner", "octocat")
    status, said = setup(f"--backend={state}", "--yes", "--wait-minutes=1")
    assert (status, "belongs to octocat, so it cannot be installed on acme" in said) == (1, True), said
    assert "github" not in FILE.read_text()


def test_a_key_that_cannot_be_stored_says_how_to_go_on_with_its_app(setup, state, github, with_browser, monkeypatch):
    github.on_answer = lambda request: "/conversions" in request and monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "x")
    status, said = setup(f"--backend={state}", "--yes", "--wait-minutes=1")
    assert (status, "its key is lost" in said, f"--app-id {APP_ID} --key-file FILE" in said) == (1, True, True), said


def test_it_stops_waiting_for_a_click_that_does_not_come(setup, state, monkeypatch):
    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    status, said = setup(f"--backend={state}", "--yes", "--wait-minutes=0")
    assert (status, "No App was created within 0 minutes" in said) == (1, True), said


def test_an_existing_apps_installation_is_looked_up_and_a_lost_id_is_written_again(setup, state, github):
    github.is_installed = True
    flags = ("--yes", f"--app-id={APP_ID}")
    assert setup(f"--backend={state}", *flags, "--key-file=-", piped=pem(github.key))[0] == 0
    assert (config()["eks-runners:github"], stored("githubPrivateKey")) == (IDS, pem(github.key).strip())
    Pulumi(Path(), "", None).run("config", "rm", "eks-runners:github")
    status, said = setup(*flags)
    assert (status, f"Write the id of App {APP_ID}" in said, config()["eks-runners:github"]) == (0, True, IDS), said


def test_a_token_is_stored_once_and_a_pools_own_secret_is_asked_for(setup, state, stack_with, monkeypatch):
    own = {"scope": "other/gears", "github": {"secret": "otherToken"}}
    stack_with(pools={"a": {"scope": "enterprises/acme", "controller": "scale-set"}, "b": own})
    monkeypatch.setattr("getpass.getpass", lambda _: CLASSIC_TOKEN)
    status, said = setup(f"--backend={state}", typed="y\n")
    assert (status, "pulumi config set --secret eks-runners:otherToken" in said) == (1, True), said
    assert (stored("githubToken"), CLASSIC_TOKEN in said + FILE.read_text()) == (CLASSIC_TOKEN, False)
    assert "The stack has its GitHub token" in setup("--token-file=-", piped=f"{CLASSIC_TOKEN}\n")[1]


def test_a_stack_that_was_created_elsewhere_gets_no_second_state(setup, state):
    FILE.write_text(FILE.read_text() + "  eks-runners:githubToken: {secure: 'v1:a'}\n")
    assert f"has been created before, but it is not in {state}" in setup(f"--backend={state}", "--yes")[1]


def test_a_stack_with_a_secrets_provider_and_no_login_asks_for_its_backend(setup, state, stack_with):
    stack_with(top={"encryptionsalt": "v1:a"})
    assert "Pulumi is not logged in to a backend that answers. Pass --backend" in setup("--yes")[1]


def test_a_backend_that_the_shell_names_is_used_and_outranks_the_flag(setup, state, stack_with, monkeypatch):
    stack_with(github={"secretsManager": "ci/token"})
    monkeypatch.setenv("PULUMI_BACKEND_URL", state)
    status, said = setup("--backend=postgres://kim:hunter2@db/state", "--yes")
    assert (status, f"Pulumi would use {state} instead" in said, "hunter2" in said) == (2, True, False)
    assert setup("--yes")[0] == 0
    assert Pulumi(Path(), "dev", state).state() is not None


def test_a_stack_whose_creation_was_cut_off_is_created_again_unless_it_is_deployed(setup, state, stack_with):
    pulumi, flags = Pulumi(Path(), "dev", state), (f"--backend={state}", "--secrets-provider=passphrase", "--yes")
    pulumi.run("stack", "init", "dev")
    stack_with(github={"secretsManager": "ci/token"})  # The file as it was before Pulumi recorded the provider.
    assert (setup(*flags)[0], StackConfig("dev", None).secrets_provider) == (0, "passphrase")

    export = json.loads(pulumi.run_on_stack("stack", "export"))
    root = {"urn": "urn:pulumi:dev::eks-runners::pulumi:pulumi:Stack::eks-runners-dev", "type": "pulumi:pulumi:Stack"}
    export["deployment"] = {"resources": [root]}
    pulumi.run_on_stack("stack", "import", stdin=json.dumps(export))
    stack_with(github={"secretsManager": "ci/token"})
    assert "holds a deployed stack dev, but Pulumi.dev.yaml names no secrets provider" in setup(*flags)[1]
    assert len(pulumi.state()["resources"]) == 1


def test_a_value_of_pulumi_yaml_is_not_hidden_by_one_in_the_stack_file(state, stack_with):
    stack_with()
    project = "name: eks-runners\nruntime: python\nconfig:\n  eks-runners:cluster:\n    value: {version: '1.34'}\n"
    Path("Pulumi.yaml").write_text(project)
    before = FILE.read_text()
    with pytest.raises(UserError, match=r"Pulumi\.yaml sets eks-runners:cluster, which a value in .* would hide"):
        StackConfig("dev", None).change(Pulumi(Path(), "dev", state), {"cluster.admins[0]": "x"})
    assert FILE.read_text() == before


def test_a_backend_that_fails_is_not_taken_for_an_empty_one(state, stack_with):
    stack_with()
    with pytest.raises(UserError, match="`pulumi stack export` failed"):
        Pulumi(Path(), "dev", f"{state}/absent").state()
    with pytest.raises(UserError, match="`pulumi up` failed"):
        Pulumi(Path(), "dev", state).run_shown("up", "--yes")
