from datetime import timedelta

import pytest

from eks_runners.doctor import checks, kube
from eks_runners.doctor.aws import Aws
from tests.doctor.kubelet import Kubelet


def _shared(method):
    """Making boto3's sessions and clients takes longer than a whole examination, so runs share them."""
    made = {}

    def reuse(aws, *arguments):
        key = aws._region, aws._profile, aws._role_arn, *arguments
        return made.get(key) or made.setdefault(key, method(aws, *arguments))

    return reuse


_SHARED = {name: _shared(getattr(Aws, name)) for name in ("_session", "_client")}


@pytest.fixture
def world(staged, monkeypatch):
    """A healthy installation with the community pool `build` and the scale set `deploy`. Changes are undone."""
    for name, method in _SHARED.items():
        monkeypatch.setattr(Aws, name, method)
    monkeypatch.setattr(kube, "PAUSE_SECONDS", 0)  # No controller runs here.
    if not staged.objects or not staged.servers.api("GET", staged.path("Deployment", "arc/community")).ok:
        staged.objects.clear()  # Another test has reset the servers.
        staged.stage()
        staged.community_pool("build")
        staged.scale_set_pool("deploy")
    with staged.entered():
        yield staged
        monkeypatch.undo()  # Any later, it would put the world's variables back for good.


@pytest.fixture(scope="session")
def running_kubelet():
    with Kubelet().serve() as running:
        yield running


@pytest.fixture
def logs(world, running_kubelet):
    """The log of each pod on the node `talks`, by `namespace/name`."""
    running_kubelet.logs.clear()
    world.node("talks", status=running_kubelet.status)
    return running_kubelet.logs


@pytest.fixture
def an_hour_later(monkeypatch):
    """The API server sets creation and deletion times itself, so the clock has to move instead."""
    later = checks.now() + timedelta(hours=1)
    monkeypatch.setattr(checks, "now", lambda: later)
