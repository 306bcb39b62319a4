import io
import os

import pytest
import yaml
from moto import mock_aws

from eks_runners.cli import main
from eks_runners.sandbox import programs
from eks_runners.setup.stack_config import StackConfig
from tests.live.github import CLASSIC_TOKEN
from tests.setup.github import SetupGitHub
from tests.setup.proxy import Proxy


@pytest.fixture(scope="session")
def proxy(tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("proxy")).serve() as running:
        yield running


@pytest.fixture(scope="session")
def running_github(proxy):
    with SetupGitHub().behind(proxy) as running:
        yield running


@pytest.fixture
def github(running_github, proxy, monkeypatch):
    """Answers as github.com."""
    for name, value in proxy.variables.items():
        monkeypatch.setenv(name, value)
    running_github.reset()
    return running_github


@pytest.fixture
def stack_with(tmp_path, monkeypatch):
    """Writes a project whose stack `dev` has these settings, and reads it as `setup` does."""

    def write(app_id=None, top=None, **settings):
        settings = {"pools": {"build": {"scope": "acme/widgets"}}} | settings
        config = {"aws:region": "eu-west-1"} | {f"eks-runners:{key}": value for key, value in settings.items()}
        (tmp_path / "Pulumi.yaml").write_text("name: eks-runners\nruntime: python\n")
        (tmp_path / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": config} | (top or {})))
        return StackConfig("dev", app_id)

    monkeypatch.chdir(tmp_path)
    return write


@pytest.fixture(scope="module")
def moto():
    with mock_aws():
        yield


@pytest.fixture
def printed(capsys):
    """Reads what `setup` has printed: its messages, and then its result."""

    def read():
        out, err = capsys.readouterr()
        return err + out

    return read


@pytest.fixture
def setup(moto, github, stack_with, monkeypatch, printed):
    """Runs the command in a new project, and returns its status and what it printed."""
    monkeypatch.setenv("GH_TOKEN", CLASSIC_TOKEN)
    monkeypatch.setattr("eks_runners.setup.machine.check_programs", lambda _: None)
    monkeypatch.setattr("eks_runners.setup.machine._imports", lambda *_: True)
    stack_with()

    def run(*flags, typed=None, piped=""):
        stdin = io.StringIO(piped if typed is None else typed)
        stdin.isatty = lambda: typed is not None
        monkeypatch.setattr("sys.stdin", stdin)
        return main(["setup", "dev", "--skip-account-check", *flags]), printed()

    return run


@pytest.fixture
def state(tmp_path_factory, monkeypatch):
    """Puts the real Pulumi on the PATH, logged in nowhere. Returns the URL of an empty backend."""
    home = tmp_path_factory.mktemp("pulumi")
    (home / "logs").touch()  # With no folder for its automatic log, the CLI keeps none, which is much quicker.
    monkeypatch.setenv("PATH", f"{programs.install()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PULUMI_HOME", str(home))
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "correct horse")
    return tmp_path_factory.mktemp("state").as_uri()
