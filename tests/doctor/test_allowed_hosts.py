"""A pool with `allowedHosts` whose proxy is gone, stopped or edited, or which has another way out."""

import pytest

from eks_runners.features import closed_network, destinations, squid
from tests.doctor.diagnosis import names, one, run, trouble
from tests.doctor.test_sizes import NAMESPACE, settings  # noqa: F401

HOME = closed_network.proxy_namespace(NAMESPACE)
PROXY = f"{HOME}/proxy"


@pytest.fixture
def controller():
    return "scale-set"


def test_each_broken_part_is_named(world, settings, logs):  # noqa: F811
    web = settings.pools["web"].replace(allowed_hosts=("pypi.org",))

    def examine():
        return run(settings.replace(pools={"web": web}), only=["runners"])

    def configure(*hosts, more=""):
        pool = web.replace(allowed_hosts=hosts)
        text = squid.configuration(destinations.of_pool(pool, settings.egress, [], "eu-west-1", "1"), settings.egress)
        template = {"metadata": {"annotations": {closed_network.CONFIG_ANNOTATION: more + text}}}
        world.patch("Deployment", PROXY, spec={"template": template})

    world.namespace(HOME)
    found = {check.id: check.message for check in trouble(examine())}
    assert found.keys() == {"runners.proxy", "runners.allowed-hosts"}
    assert ("missing" in found["runners.proxy"], "past the pool's proxy" in found["runners.allowed-hosts"]) == (
        True,
        True,
    )

    world.deployment(PROXY, {"name": "proxy", "image": "squid"})
    world.service(PROXY, "proxy", squid.PORT)
    world.controller_pod(PROXY, "proxy")
    world.put("NetworkPolicy", f"{NAMESPACE}/isolation", spec=closed_network.closed(NAMESPACE))
    world.put("NetworkPolicy", f"{NAMESPACE}/api-access", spec=closed_network.api_access(NAMESPACE))
    world.put("NetworkPolicy", f"{HOME}/isolation", spec=closed_network.only_its_pool(NAMESPACE))
    configure("pypi.org")
    logs[PROXY] = ["2026-01-31T09:00:00Z 10.0.0.9 TCP_DENIED 403 npmjs.org:443 90 3000"] * 2
    checks = examine()
    names("warn", "runners.refused-hosts", "npmjs.org (2)", "allowedHosts", checks=checks)
    assert one(checks, "runners.allowed-hosts", "web").status == "ok"
    logs[PROXY] = []
    assert trouble(examine()) == []

    world.put("NetworkPolicy", f"{NAMESPACE}/all", spec={"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]})
    configure("pypi.org", "other.org")
    checks = examine()
    assert f"NetworkPolicy {NAMESPACE}/all" in one(checks, "runners.allowed-hosts").message
    assert "allows other.org" in one(checks, "runners.proxy").message

    configure("npmjs.org")
    assert "does not allow pypi.org" in one(examine(), "runners.proxy").message

    configure("pypi.org", more="http_access allow all\n")
    assert "may allow any host" in one(examine(), "runners.proxy").message

    stopped = dict.fromkeys(("readyReplicas", "availableReplicas"), 0)
    world.patch("Deployment", PROXY, spec={"replicas": 0}, status=stopped)
    assert "cannot reach GitHub" in one(examine(), "runners.proxy").message
