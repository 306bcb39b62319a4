"""The stand-ins for providers refuse what Helm and Kubernetes would, and say when they cannot play a part."""

import base64

import pytest

from eks_runners.sandbox.providers import eks, shapes
from eks_runners.sandbox.providers.base import Call, Ledger, Refused, Urn
from eks_runners.sandbox.providers.kubernetes import KubernetesProvider
from eks_runners.sandbox.providers.objects import Objects

RELEASE = "kubernetes:helm.sh/v3:Release"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own", "namespace": "default"}}


@pytest.fixture
def create(empty_servers):
    provider = KubernetesProvider(Ledger(), empty_servers, None)

    def run(type_, **inputs):
        urn = Urn(f"urn:pulumi:dev::own::{type_}::own")
        return provider.apply(Call(urn, {}, provider.check(Call(urn, {}, inputs), "0" * 8)))[0]

    return run


def test_a_release_needs_a_short_and_free_name_and_its_namespace(create):
    def release(**inputs):
        return create(RELEASE, **{"chart": "demo", "name": "a" * 53, "namespace": "new"} | inputs)

    with pytest.raises(Refused, match="limit of 53"):
        release(name="a" * 54)
    with pytest.raises(Refused, match='namespaces "new" not found'):
        release()
    assert release(createNamespace=True, valueYamlFiles=[{"text": "a: 1"}]) == f"new/{'a' * 53}"
    with pytest.raises(Refused, match="cannot re-use the name"):
        release()
    with pytest.raises(Refused, match="only a StringAsset"):
        release(name="b", valueYamlFiles=[{"path": "values.yaml"}])


def test_an_object_needs_a_free_name_and_a_kind_that_is_served(create, empty_servers):
    create("kubernetes:core/v1:Secret", **SECRET, stringData={"a": "b"})
    assert Objects(empty_servers).get(SECRET)["data"] == {"a": base64.b64encode(b"b").decode()}
    with pytest.raises(Refused, match="Secret own already exists"):
        create("kubernetes:core/v1:Secret", **SECRET)
    with pytest.raises(Refused, match="is its CRD installed"):
        Objects(empty_servers).apply(SECRET | {"apiVersion": "example.com/v1"})


def test_a_finalizer_holds_an_object_until_it_is_released(empty_servers, monkeypatch):
    objects, held = Objects(empty_servers), SECRET | {"metadata": SECRET["metadata"] | {"finalizers": ["a.io/b"]}}
    objects.apply(held)
    monkeypatch.setattr("eks_runners.sandbox.providers.objects._WAIT_SECONDS", 0)
    with pytest.raises(Refused, match="held by a finalizer"):
        objects.delete(held)
    objects.release(held, "default")
    assert objects.get(held) is None


BARE = eks._BARE | {"serviceRole": {}, "kubeProxyAddonOptions": {"enabled": False}}


@pytest.mark.parametrize(
    ("kind", "more", "words"),
    [
        ("NodeGroup", {}, "does not emulate"),
        ("Cluster", {"fargate": True}, "see fargate"),
        ("Cluster", {"subnetIds": ["a"], "publicSubnetIds": ["b"]}, "excludes"),
        ("Cluster", {"publicAccessCidrs": ["a"], "endpointPublicAccess": False}, "needs endpointPublicAccess"),
    ],
)
def test_only_a_bare_cluster_is_played(kind, more, words):
    with pytest.raises(Refused, match=words):
        eks._require_bare(f"eks:index:{kind}", BARE | more)


@pytest.mark.parametrize(("value", "words"), [("a", "tags must be an object"), ({"b": 1}, "tags.b is not an argument")])
def test_an_argument_that_the_provider_lacks_is_never_dropped(value, words):
    with pytest.raises(Refused, match=words):
        shapes.to_terraform(value, shapes.Shape("object"), ".tags")
