"""What every test gets: no way to a real account, and on request the sandbox's servers and the charts."""

import os
import socket
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from eks_runners.sandbox import environment, programs
from tests import pull_charts

UPSTREAM = Path(__file__).resolve().parents[2] / "shared" / "upstream"


def pytest_configure() -> None:
    for name in list(os.environ):
        # The user's cache and proxy stay: the programs are downloaded through them.
        if environment.is_real(name) and name != "XDG_CACHE_HOME" and not name.lower().endswith("_proxy"):
            del os.environ[name]
    nowhere = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "KUBECONFIG"), os.devnull)
    os.environ.update(nowhere, AWS_EC2_METADATA_DISABLED="true")
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy", os.getenv("NO_PROXY"))]))


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "servers" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.sandbox)


@pytest.hookimpl(tryfirst=True)  # Before any fixture.
def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("sandbox"):
        _installed("SANDBOX")


@cache
def _install(name: str) -> Path | programs.Unavailable:
    try:
        return programs.install(getattr(programs, name))
    except programs.Unavailable as reason:
        return reason


def _installed(name: str) -> Path:
    """Skips the test if the programs cannot be had. In CI only an unsupported machine does, not a failed download."""
    if isinstance(found := _install(name), Path):
        return found
    if os.environ.get("CI") and not programs.unsupported():
        raise found
    pytest.skip(str(found).splitlines()[0])


@pytest.fixture(scope="session")
def servers() -> Iterator:
    """The suite's one `eks_runners.sandbox.servers.Servers`. It holds what earlier tests left: call `reset()`."""
    from eks_runners.sandbox.servers import Servers

    with Servers() as running:
        yield running


@pytest.fixture
def empty_servers(servers):
    """The servers, with nothing in AWS or Kubernetes."""
    servers.reset()
    return servers


@pytest.fixture
def nowhere():
    """An address on loopback that refuses connections."""
    with closing(socket.socket()) as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture(scope="session")
def staged(servers, charts):
    """The suite's one `World`. A second would take the objects that this one made on the servers for its own."""
    from tests.doctor.loopback import Loopback
    from tests.doctor.world import World

    with Loopback().serve() as github:
        yield World(servers, github, charts)


@pytest.fixture(scope="session")
def upstream(charts) -> Path:
    """The released CRDs and values, as `<chart>/<version>/`, for a test that cannot do without."""
    return charts or pytest.skip("needs the charts, which `make test` pulls when it can; or set $EKS_RUNNERS_CHARTS")


@pytest.fixture(scope="session")
def charts() -> Path | None:
    """The best charts folder at hand, for `Deployment(charts=...)`."""
    if folder := os.environ.get("EKS_RUNNERS_CHARTS"):
        return Path(folder).resolve()
    return pull_charts.pulled() or (UPSTREAM if UPSTREAM.is_dir() else None)


@pytest.fixture(scope="session")
def actionlint() -> Path:
    """The `actionlint` program."""
    return _installed("ACTIONLINT") / "actionlint"
