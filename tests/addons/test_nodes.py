import pytest

from tests.graphs import (
    BUILD,
    MODES,
    container,
    env,
    every_mode,
    every_mode_stack,
    iam_role,
    job_template,
    stack,
    template,
    trust,
    values,
    with_pool,
)


def node_pool(graph, pool="build"):
    return graph.one("NodePool", f"-nodes-{pool}-pool").inputs["spec"]


def allowed(graph):
    return {r["key"]: r["values"] for r in node_pool(graph)["template"]["spec"]["requirements"]}


def node_sets(graph):
    """Each set of nodes by name: its labels and its taints."""
    sets = {g.name: (g.inputs["labels"], g.inputs["taints"]) for g in graph.all("aws:eks/nodeGroup:NodeGroup")}
    for pool in graph.all("NodePool"):
        node = pool.inputs["spec"]["template"]
        sets[pool.name] = (node["metadata"]["labels"], node["spec"]["taints"])
    return sets


def lands_on(graph, spec):
    """The sets of nodes whose taints the pod tolerates. Its selector must match each."""
    tolerated = [(t["key"], t["value"]) for t in spec["tolerations"]]
    found = {
        name: labels
        for name, (labels, taints) in node_sets(graph).items()
        if all((t["key"], t["value"]) in tolerated for t in taints)
    }
    assert all(
        spec["nodeSelector"].items() <= (labels | {"kubernetes.io/os": "linux"}).items() for labels in found.values()
    )
    return list(found)


@pytest.mark.parametrize(("nodes", "suffix"), [("karpenter", "pool"), ("managed", "group")])
def test_a_pool_shares_no_node_with_another_pool_or_with_the_github_key(nodes, suffix):
    graph = stack(pools=MODES) if nodes == "karpenter" else stack(pools=MODES, cluster={"nodes": nodes})
    for mode in MODES:
        assert lands_on(graph, template(graph, mode)["spec"]) == [f"runners-nodes-{mode}-{suffix}"]
    manager = values(graph, "cert-manager")
    holders = [values(graph, "community"), values(graph, "scale-sets"), manager]
    holders += [manager[part] for part in ("webhook", "cainjector", "startupapicheck")]
    holders.append(graph.one("Release", "scale-set-dind-runners").inputs["values"]["listenerTemplate"]["spec"])
    for spec in holders:
        assert lands_on(graph, spec) == ["runners-cluster-system-group"]


@every_mode
def test_consolidation_takes_no_node_from_under_a_job(mode):
    graph = every_mode_stack()
    assert node_pool(graph, mode)["disruption"]["consolidationPolicy"] == "WhenEmpty"
    pods = [template(graph, mode), *([job_template(graph, mode)] if "kubernetes" in mode else [])]
    assert {pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] for pod in pods} == {"true"}


def test_an_idle_runner_cannot_hold_a_node_for_ever_and_the_deadline_outlasts_a_job():
    node = node_pool(with_pool(maxJobMinutes=600))["template"]["spec"]
    assert node["expireAfter"].endswith("h")
    assert int(node["terminationGracePeriod"].removesuffix("m")) > 600


def test_spot_is_a_choice_of_one_pool_and_falls_back():
    assert allowed(stack())["karpenter.sh/capacity-type"] == ["on-demand"]
    graph = with_pool(capacity="spot", arch="arm64")
    assert set(allowed(graph)["karpenter.sh/capacity-type"]) == {"spot", "on-demand"}
    assert allowed(graph)["kubernetes.io/arch"] == ["arm64"]
    assert graph.one("aws:eks/nodeGroup:NodeGroup").inputs["capacityType"] == "ON_DEMAND"


def test_a_runner_asks_for_its_disk_and_the_node_has_it():
    graph = with_pool(disk="200Gi")
    assert container(template(graph))["resources"]["requests"]["ephemeral-storage"] == "200Gi"
    (disk,) = graph.one("EC2NodeClass").inputs["spec"]["blockDeviceMappings"]
    assert 200 < int(disk["ebs"]["volumeSize"].removesuffix("Gi")) * 0.9 < 300  # The kubelet keeps a tenth free.


def test_limits_hold_max_runners_and_little_more():
    graph = with_pool(max=20, instanceTypes=["m7i.2xlarge"])
    assert allowed(graph)["node.kubernetes.io/instance-type"] == ["m7i.2xlarge"]
    assert 20 * 8 <= int(node_pool(graph)["limits"]["cpu"]) <= 22 * 8
    assert node_pool(with_pool(max=20, instanceTypes=["g5.xlarge"]))["limits"] == {"cpu": "84"}  # 4 vCPUs each.
    assert node_pool(with_pool(max=20, instanceTypes=["g99.xlarge"]))["limits"] == {"nodes": "21"}


def test_karpenters_nodes_can_join_before_any_is_started():
    graph = stack()
    entry, role = graph.one("AccessEntry"), iam_role(graph, "karpenter-node")
    assert (entry.inputs["type"], entry.inputs["principalArn"]) == ("EC2_LINUX", role.outputs["arn"])
    profile = graph.one("InstanceProfile").inputs
    assert (profile["role"], profile["name"]) == (
        role.inputs["name"],
        graph.one("EC2NodeClass").inputs["spec"]["instanceProfile"],
    )
    assert graph.waits_for(graph.one("NodePool"), entry)


def test_karpenter_runs_as_its_role_and_knows_its_queue_and_region():
    graph = stack()
    chart, role = values(graph, "karpenter"), iam_role(graph, "karpenter-controller")
    subject = f"system:serviceaccount:kube-system:{chart['serviceAccount']['name']}"
    assert subject in trust(role)["Condition"]["StringEquals"].values()
    assert chart["serviceAccount"]["annotations"] == {"eks.amazonaws.com/role-arn": role.outputs["arn"]}
    assert chart["settings"]["interruptionQueue"] == graph.one("Queue").inputs["name"]
    assert env(chart["controller"])["AWS_REGION"] == "eu-west-1"


def test_a_managed_group_holds_max_runners_of_its_architecture():
    graph = stack(cluster={"nodes": "managed"}, pools={"build": BUILD | {"arch": "arm64", "max": 4}})
    group = graph.one("aws:eks/nodeGroup:NodeGroup", "nodes-build-group").inputs
    assert (group["amiType"], group["instanceTypes"]) == ("AL2023_ARM_64_STANDARD", ["m6g.large"])
    assert group["scalingConfig"]["desiredSize"] == 4  # A runner with its daemon takes 1.5 of the two cores.
    assert not graph.all("Karpenter")


def test_the_system_nodes_grow_with_the_listeners():
    def nodes(pools):
        graph = stack(pools={f"p{n}": BUILD | {"controller": "scale-set"} for n in range(pools)}, verify=False)
        return graph.one("aws:eks/nodeGroup:NodeGroup").inputs["scalingConfig"]["desiredSize"]

    assert nodes(1) == stack().one("aws:eks/nodeGroup:NodeGroup").inputs["scalingConfig"]["desiredSize"] == 1
    assert nodes(14) == 2  # A t4g.medium holds 17 pods.
    small = stack(cluster={"systemInstanceType": "m7g.medium"}).one("aws:eks/nodeGroup:NodeGroup")
    assert small.inputs["scalingConfig"]["desiredSize"] > 1  # It holds 8.
