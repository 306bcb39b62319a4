"""`isolation-weakened`, for what settings and transforms can loosen. Undoing each must not be reported."""

import json
from dataclasses import replace

import pytest

from eks_runners.graph import UNKNOWN, Graph
from tests.graphs import BUILD, both_controllers, container, runners, stack, with_pool
from tests.review.support import between, edited, put, without


def assert_weakens(tight, loose, words):
    assert words in between(tight, loose)["isolation-weakened"]
    assert "isolation-weakened" not in between(loose, tight)


def in_pod(graph, change):
    return edited(graph, runners(graph), lambda inputs: change((inputs.get("spec") or inputs["values"])["template"]))


def context(**fields):
    return lambda pod: container(pod).update(securityContext=fields)


def spec(**fields):
    return lambda pod: pod["spec"].update(fields)


def volume(**source):
    return lambda pod: pod["spec"]["volumes"].append({"name": "more", **source})


def unchanged(pod):
    pass


@both_controllers
@pytest.mark.parametrize(
    ("tight", "loose", "words"),
    [
        (unchanged, context(privileged=True), "privileged container, which has full control of its node (in `runner`)"),
        (unchanged, context(capabilities={"add": ["SYS_ADMIN"]}), "the capability `SYS_ADMIN`"),
        (context(capabilities={"drop": ["ALL"]}), context(capabilities={"drop": ["NET_RAW"]}), "default capabilities"),
        (unchanged, context(seccompProfile={"type": "Unconfined"}), "without a seccomp profile"),
        (context(seccompProfile={"type": "RuntimeDefault"}), unchanged, "without a seccomp profile"),
        (context(runAsNonRoot=True), unchanged, "may run as root"),
        (context(allowPrivilegeEscalation=False), unchanged, "gain privileges"),
        (unchanged, context(procMount="Unmasked"), "all of `/proc`"),
        (unchanged, context(seLinuxOptions={"type": "spc_t"}), "the SELinux type `spc_t`"),
        (unchanged, context(runAsUser=0), "run as root"),
        (unchanged, spec(shareProcessNamespace=True), "the others' processes"),
        (unchanged, spec(securityContext={"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}), "`kernel.msgmax`"),
        (unchanged, spec(hostPID=True), "every process on the node"),
        (unchanged, lambda pod: container(pod).update(ports=[{"hostPort": 8080}]), "the node's port `8080`"),
        (unchanged, spec(hostNetwork=True), "the node's network"),
        (spec(runtimeClassName="gvisor"), unchanged, "the runtime `gvisor`"),
        (unchanged, volume(hostPath={"path": "/var/run"}), "the node's `/var/run`"),
        (unchanged, volume(secret={"secretName": "github"}), "the Secret `github`"),
        (unchanged, volume(projected={"sources": [{"serviceAccountToken": {}}]}), "a token for the Kubernetes API"),
        (unchanged, spec(automountServiceAccountToken=True), "a token for the Kubernetes API"),
        (unchanged, spec(nodeSelector={}), "no longer kept to nodes of their own"),
    ],
)
def test_a_looser_pod(controller, tight, loose, words):
    graph = with_pool(controller=controller, containers="none")
    assert_weakens(in_pod(graph, tight), in_pod(graph, loose), words)


@both_controllers
def test_docker_is_a_privileged_container_and_a_lower_pod_security_level(controller):
    bare, dind = with_pool(controller=controller, containers="none"), with_pool(controller=controller)
    assert_weakens(bare, dind, "The runners of `build` now run a privileged container")
    texts = between(bare, dind)
    assert "(pool `build`) drops from `baseline` to `privileged`" in texts["isolation-weakened"]
    assert "`build` gets new runners. This adds the container" in texts["pool-restarted"]


def test_the_role_in_containers():
    assert_weakens(with_pool(docker={"shareRole": False}), stack(), "hand the pool's IAM role to job containers")


@pytest.mark.parametrize("device", [{"gpus": 1}, {"kvm": True}])
def test_a_devices_plugin_comes_and_goes_without_weakening_anything(device):
    bare, equipped = with_pool(containers="none"), with_pool(containers="none", **device)
    texts = between(bare, equipped)
    assert set(texts) == set(between(equipped, bare)) == {"nodes-replaced", "pool-restarted"}
    assert ("the number of GPUs" if "gpus" in device else "the number of KVM devices") in texts["pool-restarted"]


def two_pools():
    return stack(pools={"build": BUILD, "lint": BUILD})


def test_a_new_pool_weakens_nothing_while_it_keeps_to_its_own_nodes():
    assert "isolation-weakened" not in between(stack(), two_pools())
    theirs = runners(stack()).inputs["spec"]["template"]["spec"]["nodeSelector"]
    lint = runners(two_pools(), "lint")
    moved = edited(two_pools(), lint, lambda inputs: spec(nodeSelector=theirs)(inputs["spec"]["template"]))
    assert_weakens(stack(), moved, "share their nodes with `build`")
    assert_weakens(two_pools(), moved, "The runners of `lint` now share their nodes with `build`")


HOPS = "metadataOptions", "httpPutResponseHopLimit"
ENFORCE = "metadata", "labels", "pod-security.kubernetes.io/enforce"
ANYONE = [{"from": [{"namespaceSelector": {}}], "ports": [{"port": 2375}]}]
ADMIN = {"kind": "ClusterRole", "name": "cluster-admin"}
SECRETS = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}]


@pytest.mark.parametrize(
    ("kind", "name", "change", "words"),
    [
        ("EC2NodeClass", "", put("spec", *HOPS, value=2), "The nodes of `build` let their pods reach the metadata"),
        ("LaunchTemplate", "", put(*HOPS, value=2), "The system nodes let their pods reach the metadata"),
        ("LaunchTemplate", "", put("metadataOptions", "httpTokens", value="optional"), "reach the metadata"),
        ("EC2NodeClass", "", put("spec", "blockDeviceMappings", 0, "ebs", "encrypted", value=False), "encrypted"),
        ("EC2NodeClass", "", put("spec", "associatePublicIPAddress", value=True), "public"),
        ("NodePool", "", put("spec", "template", "spec", "taints", value=[]), "other pods can land on them"),
        ("Namespace", "community-namespace", put(*ENFORCE, value=None), "from `baseline` to `privileged`"),
        ("NetworkPolicy", "", put("spec", "ingress", value=ANYONE), "from pods in any namespace on port `2375`"),
        ("NetworkPolicy", "", put("spec", "podSelector", value={"matchLabels": {"a": "b"}}), "Some pods in"),
        ("Addon", "vpc-cni", put("configurationValues", value="{}"), "no longer enforces NetworkPolicies"),
        ("SecurityGroupIngressRule", "dns-udp", put("toPort", value=65535), "`udp port 53 to 65535`"),
        ("Release", "cert-manager-release", put("values", "webhook", "hostNetwork", value=True), "the node's network"),
        ("Role", "github-check-rights", put("rules", value=SECRETS), "`list` on `secrets`"),
        ("RoleBinding", "github-check-rights", put("roleRef", value=ADMIN), "`cluster-admin`"),
    ],
)
def test_what_a_transform_loosens_around_the_pods(kind, name, change, words):
    assert_weakens(stack(), edited(stack(), stack().one(kind, name), change), words)


def test_a_network_policy_that_goes_opens_its_namespace_unless_that_goes_too():
    assert_weakens(stack(), without(stack(), stack().one("NetworkPolicy")), "accept connections from anywhere")
    assert "isolation-weakened" not in between(two_pools(), stack())


def test_a_cluster_wide_binding_for_a_new_pools_account():
    binding = two_pools().one("RoleBinding", "lint-github-check-rights")
    inputs = binding.inputs | {"roleRef": ADMIN}
    wide = replace(binding, urn=f"{binding.urn}-2", type=binding.type.replace(":Role", ":ClusterRole"), inputs=inputs)
    assert_weakens(stack(), Graph((*two_pools(), wide)), "gains, in every namespace")


def test_the_template_of_job_pods():
    def mount(inputs):
        pod = json.loads(inputs["data"]["pod.json"])
        volume(hostPath={"path": "/"})(pod)
        inputs["data"]["pod.json"] = json.dumps(pod)

    graph = with_pool(containers="kubernetes")
    assert_weakens(graph, edited(graph, graph.one("ConfigMap", "job-template"), mount), "The job pods of")


def test_an_api_that_opens_to_more_addresses():
    narrow = stack(cluster={"publicAccessCidrs": ["203.0.113.0/24"]})
    assert_weakens(narrow, stack(), "The Kubernetes API becomes reachable from `0.0.0.0/0`")


def test_the_charts_own_docker_mode_is_privileged():
    graph = with_pool(controller="scale-set", containers="none")
    loose = edited(graph, runners(graph), put("values", "containerMode", value={"type": "dind"}))
    assert_weakens(graph, loose, "full control of its node (in `dind`)")


def test_steps_that_may_run_outside_a_job_container():
    def allow_bare_jobs(pod):
        (variable,) = [each for each in container(pod)["env"] if each["name"] == "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER"]
        variable["value"] = "false"

    graph = with_pool(controller="scale-set", containers="kubernetes")
    assert_weakens(graph, in_pod(graph, allow_bare_jobs), "beside its Kubernetes token")


@pytest.mark.parametrize(
    ("tight", "loose", "words"),
    [
        (spec(nodeSelector={"a": "1", "b": "2"}), spec(nodeSelector={"a": "1"}), "no longer need `b`"),
        (
            spec(nodeSelector={}, tolerations=[]),
            spec(nodeSelector={}, tolerations=[{"key": "db"}]),
            "reserved with `db`",
        ),
        (
            spec(nodeSelector={}, tolerations=[]),
            spec(nodeSelector={}, tolerations=[{"operator": "Exists"}]),
            "`any taint`",
        ),
    ],
)
def test_runners_that_can_land_on_more_nodes(tight, loose, words):
    assert_weakens(in_pod(stack(), tight), in_pod(stack(), loose), words)


def test_a_metadata_service_that_is_off_answers_at_no_distance():
    far = edited(stack(), stack().one("LaunchTemplate"), put(*HOPS, value=2))
    off = edited(far, far.one("LaunchTemplate"), put("metadataOptions", "httpEndpoint", value="disabled"))
    assert_weakens(off, far, "reach the metadata")


def block(cidr, *excepted):
    return {"ipBlock": {"cidr": cidr, "except": [*excepted]}}


@pytest.mark.parametrize(
    ("tight", "loose", "words"),
    [
        (block("10.0.1.0/24"), block("10.0.0.0/16"), "from `10.0.0.0/16`"),
        (block("10.0.0.0/16", "10.0.1.0/24"), block("10.0.0.0/16"), "from `10.0.0.0/16`"),
    ],
)
def test_a_network_policy_that_admits_more_addresses(tight, loose, words):
    policy = stack().one("NetworkPolicy")
    graphs = (edited(stack(), policy, put("spec", "ingress", value=[{"from": [peer]}])) for peer in (tight, loose))
    assert_weakens(*graphs, words)


def test_a_network_policy_whose_peer_is_unknown():
    loose = edited(stack(), stack().one("NetworkPolicy"), put("spec", "ingress", value=[{"from": [UNKNOWN]}]))
    assert_weakens(stack(), loose, "unknown until `pulumi up`")


def test_a_security_group_that_opens_every_port():
    loose = edited(stack(), stack().one("SecurityGroupIngressRule", "dns-udp"), put("ipProtocol", value="-1"))
    assert_weakens(stack(), loose, "every port")
