import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from eks_runners.k8s.merging import merge
from tests.graphs import (
    both_controllers,
    container,
    env,
    job_template,
    mounts,
    runners,
    stack,
    template,
    values,
    with_pool,
)

KEYS = st.sampled_from(["name", "env", "containers", "volumes", "args", "a"])
VALUES = st.recursive(
    st.integers() | st.sampled_from("xy"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=12,
)
MAPS = st.dictionaries(KEYS, VALUES, max_size=4)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(MAPS, MAPS)
def test_a_merge_loses_no_key_and_edits_neither_side(base, extra):
    before = copy.deepcopy((base, extra))
    assert merge(base, extra).keys() == base.keys() | extra.keys()
    assert (base, extra) == before


@both_controllers
def test_pod_fields_are_laid_over_ours(controller):
    extra = {
        "name": "runner",
        "resources": {"limits": {"memory": "8Gi"}},
        "env": [{"name": "AWS_ROLE_SESSION_NAME", "value": "fixed"}],
        "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
    }
    spec = {
        "containers": [extra],
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "volumes": [{"name": "cache", "emptyDir": {}}],
    }
    pod = template(with_pool(controller=controller, pod={"spec": spec}))
    runner = container(pod)
    assert runner["resources"].keys() == {"requests", "limits"}
    assert {"name": "AWS_ROLE_SESSION_NAME", "value": "fixed"} in runner["env"]
    assert "AWS_ROLE_ARN" in env(runner)
    assert {"cache", "aws-iam-token"} <= set(mounts(runner).values())
    assert [t["key"] for t in pod["spec"]["tolerations"]] == ["eks-runners/pool", "gpu"]


def test_helm_values_are_laid_over_ours():
    chart = values(
        stack(helmValues={"community": {"syncPeriod": "2m", "resources": {"limits": {"memory": "1Gi"}}}}), "community"
    )
    assert (chart["syncPeriod"], chart["resources"].keys()) == ("2m", {"requests", "limits"})
    graph = with_pool(controller="scale-set", helmValues={"labels": {"team": "ci"}})
    assert runners(graph).inputs["values"]["labels"] == {"team": "ci"}


def test_a_variable_stays_text():
    assert env(container(template(with_pool(env={"PRICE": "$(AWS_ROLE_ARN) $$"}))))["PRICE"] == "$$(AWS_ROLE_ARN) $$$$"


@both_controllers
def test_variables_reach_the_steps_of_a_kubernetes_mode_job(controller):
    graph = with_pool(controller=controller, containers="kubernetes", env={"TEAM": "ci"})
    assert env(container(job_template(graph, "build"), "$job"))["TEAM"] == "ci"
