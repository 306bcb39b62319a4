"""A RunnerDeployment is written as the controller's webhook stores it, or every preview would show a change."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from eks_runners.k8s.quantities import canonical_quantity
from tests.graphs import container, template, with_pool


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        # The two examples in the documentation of Kubernetes' Quantity.
        ("1.5", "1500m"),
        ("1.5Gi", "1536Mi"),
        ("0.5", "500m"),
        (0.25, "250m"),
        (2, "2"),
        ("2000m", "2"),
        ("1000", "1k"),
        ("2048Mi", "2Gi"),
        ("1000Mi", "1000Mi"),
        ("4000M", "4G"),
        ("0.5Ki", "512"),
        ("0Gi", "0"),
        ("lots", "lots"),
    ],
)
def test_a_quantity_gets_its_canonical_form(written, stored):
    assert canonical_quantity(written) == stored


@settings(derandomize=True, deadline=None)
@given(st.decimals(0, 10**6, places=3), st.sampled_from(["", "m", "k", "M", "G", "Ki", "Mi", "Gi"]))
def test_the_canonical_form_has_the_same_amount_and_stays(number, suffix):
    stored = canonical_quantity(f"{number}{suffix}")
    assert parse_quantity(stored) == parse_quantity(f"{number}{suffix}")
    assert canonical_quantity(stored) == stored


def test_what_go_leaves_out_is_left_out_and_the_rest_is_kept():
    mount = {"name": "scratch", "mountPath": "/scratch", "readOnly": False, "subPath": ""}
    runner = {"name": "runner", "resources": {"limits": {"cpu": 1.5}}, "volumeMounts": [mount]}
    spec = {"containers": [runner], "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": "1024Mi"}}]}
    pod = template(with_pool(cpu=0.5, env={"EMPTY": ""}, pod={"metadata": {"labels": {"flag": ""}}, "spec": spec}))
    assert "args" not in container(pod, "docker")
    assert {"name": "EMPTY"} in container(pod)["env"]
    assert {"name": "scratch", "mountPath": "/scratch"} in container(pod)["volumeMounts"]
    assert [sizes["cpu"] for sizes in map(container(pod)["resources"].get, ("requests", "limits"))] == ["500m", "1500m"]
    assert [v["emptyDir"] for v in pod["spec"]["volumes"] if "emptyDir" in v] == [{}, {"sizeLimit": "1Gi"}]
    assert (pod["metadata"]["labels"], pod["spec"]["automountServiceAccountToken"]) == ({"flag": ""}, False)
