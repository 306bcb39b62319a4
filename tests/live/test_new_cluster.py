"""The shipped staging stack. pulumi-eks creates its cluster, and the controllers and each pool get a node."""

from pathlib import Path

import pytest

from tests.live.rig import images
from tests.live.rig.stack import QUICK_POLLING, Stack
from tests.live.workflows import WHO_AM_I, passed

STAGING = Path(__file__).parents[2] / "stacks/Pulumi.staging.yaml"
JOBS = {"build": {}, "test": {"container": images.BUILD_TOOLS}}


@pytest.fixture(scope="module")
def stack(cloud, github, releases):
    with Stack(cloud.cluster, github, releases, STAGING) as made:
        cloud.account = made.account
        # One pool asks for spot instances. moto would give the service-linked role another name.
        made.aws("iam").create_role(RoleName="AWSServiceRoleForEC2Spot", AssumeRolePolicyDocument="{}")
        # The released chart names its image by a digest, which the stand-in does not have.
        stand_in = {"controller": {"image": {"digest": ""}}}
        made.configure({"eks-runners:helmValues": {**QUICK_POLLING, "karpenter": stand_in}})
        made.preview()
        made.up()
        yield made


def test_a_second_preview_shows_no_change(stack):
    assert stack.pending_changes() == []


@pytest.mark.parametrize("pool", JOBS)
def test_a_job_runs_on_its_pools_own_node_as_its_role(stack, github, cluster, pool):
    job = github.queue({"runs-on": f"staging-{pool}", "steps": [{"run": WHO_AM_I}], **JOBS[pool]})
    assert f"arn:aws:sts::111122223333:assumed-role/eks-runners-staging-pool-{pool}/" in passed(job)
    events = cluster.items("events", f"runners-staging-{pool}")
    hosts = {e["source"].get("host") for e in events if e["involvedObject"]["name"].startswith(job.runner_name)}
    assert hosts - {None} == {node_with(cluster, f"eks-runners/pool=runners-staging-{pool}")}


def node_with(cluster, label):
    return cluster.kubectl("get", "nodes", "--selector", label, "--output=jsonpath={.items[*].metadata.name}")


def test_every_pod_that_holds_the_github_key_runs_on_the_system_node(stack, cluster):
    holders = [pod for pod in cluster.items("pods") if "credential" in str(pod["metadata"])]
    assert {pod["metadata"]["namespace"] for pod in holders} == {
        "actions-runner-system",
        "arc-systems",
        "runners-staging-test",
    }
    assert {pod["spec"]["nodeName"] for pod in holders} == {node_with(cluster, "eks-runners/system")}


def test_doctor_finds_nothing_wrong(stack):
    assert stack.failures() == {}
