"""What a pool with `allowedHosts` declares, and how the rules, the report and the bill read that."""

import subprocess
from importlib import resources
from itertools import pairwise

import pulumi
import pytest

import eks_runners
from eks_runners.cost import idle_bill
from eks_runners.features import closed_network, squid
from eks_runners.graph import UNKNOWN
from eks_runners.review import violations
from eks_runners.review.hosts import host_lists
from eks_runners.settings import Pool
from eks_runners.testing import run_program
from tests.changes.rows import BASES, IAM, SETS
from tests.graphs import MODES, container, env, every_mode, job_template, of_pool, runners, stack, template
from tests.review.support import between, edited, planned, said, without

COMPANY = "http://proxy.example.com:3128"
POOLS = {name: pool | {"allowedHosts": ["pypi.org"]} for name, pool in MODES.items()}
POOLS["scale-set-none"] |= {"cache": True}
POOL = "scale-set-none"


@pytest.fixture(scope="module")
def graph():
    return stack(pools=POOLS, egress={"proxy": COMPANY}, cluster={"systemNodes": 2})


def proxy(graph, pool=POOL):
    return of_pool(graph, pool, "Deployment", "proxy-pod")


def annotations(inputs):
    return inputs["spec"]["template"]["metadata"]["annotations"]


def allowed(deployment):
    return {*map(str, squid.destinations_in(annotations(deployment.inputs)[closed_network.CONFIG_ANNOTATION]))}


@every_mode
def test_each_container_is_sent_to_the_pools_proxy_and_only_a_runner_without_steps_to_the_api(graph, mode):
    service = of_pool(graph, mode, "Service", "proxy-proxy").inputs
    address = "{name}.{namespace}.svc:".format(**service["metadata"]) + str(service["spec"]["ports"][0]["port"])
    pod = template(graph, mode)
    for name in ("runner", *["docker"] * mode.endswith("dind")):
        assert env(container(pod, name))["https_proxy"] == f"http://{address}"
    assert ("eks-runners/api-client" in pod["metadata"].get("labels", {})) == mode.endswith("kubernetes")
    if mode.endswith("kubernetes"):
        job = job_template(graph, mode)
        variables = env(container(job, "$job"))
        assert variables["https_proxy"] == f"http://$(EKS_RUNNERS_POD):x@{address}"
        assert [*variables].index("EKS_RUNNERS_POD") < [*variables].index("HTTPS_PROXY")
        assert "labels" not in job["metadata"]


def test_a_scale_sets_runner_undoes_the_companys_proxy_that_its_controller_appends(graph):
    runner = container(template(graph, POOL))
    script = runner["command"][2].replace("$$", "$").partition("trap")[0] + "echo $https_proxy"
    variables = {"HTTPS_PROXY": env(runner)["HTTPS_PROXY"], "https_proxy": COMPANY}
    assert (
        subprocess.check_output(["/bin/sh", "-c", script], env=variables, text=True).strip()
        == env(runner)["https_proxy"]
    )
    assert runners(graph, POOL).inputs["values"]["proxy"]["https"]["url"] == COMPANY  # For its listener.


def test_the_proxy_is_out_of_its_jobs_reach_and_ready_before_any_runner(graph):
    deployment = proxy(graph)
    spec = deployment.inputs["spec"]["template"]["spec"]
    assert deployment.inputs["metadata"]["namespace"] != runners(graph, POOL).inputs["namespace"]
    assert ("eks-runners/system" in spec["nodeSelector"], spec["automountServiceAccountToken"]) == (True, False)
    assert deployment.inputs["spec"]["replicas"] == 2
    check = of_pool(graph, POOL, "Job", "allowed-hosts-check-else-run-doctor")
    order = deployment, of_pool(graph, POOL, "NetworkPolicy", "isolation"), check, runners(graph, POOL)
    assert [first.urn in second.dependencies for first, second in pairwise(order)] == [True] * 3
    bucket = of_pool(graph, POOL, "Bucket", "cache-bucket").inputs["bucket"]
    assert f"{bucket}.s3.eu-west-1.amazonaws.com" in allowed(deployment) - allowed(proxy(graph, "scale-set-dind"))


def test_a_grant_that_is_an_output_opens_its_endpoint():
    def program():
        aws = {"s3Read": [pulumi.Output.from_input("made-in-code")]}
        args = eks_runners.RunnerPoolArgs(
            pool_name="build",
            pool=Pool.model_validate(SETS | {"allowedHosts": [], "aws": aws}),
            controller=eks_runners.ScaleSetControllerRef(namespace="arc", service_account="arc", version="0.14.2"),
            credential=eks_runners.GitHubCredential(secret="token"),
            oidc_provider_arn=f"{IAM}:oidc-provider/oidc.example.com",
        )
        eks_runners.RunnerPool("build", args)

    assert any(host.startswith("made-in-code.s3.") for host in allowed(run_program(program).one("Deployment")))


@pytest.mark.parametrize(
    ("through_proxy", "direct", "said"),
    [("200", 28, "Passed"), ("200", 7, "Passed"), ("200", 0, "does not enforce"), ("403", 28, "does not reach")],
)
def test_the_check_passes_only_if_the_proxy_is_the_only_way_out(through_proxy, direct, said):
    curl = f"curl() {{ [[ $* == *--proxy* ]] && printf {through_proxy} || return {direct}; }}\n"
    script = curl + resources.files("eks_runners.runners").joinpath("closed.sh").read_text()
    done = subprocess.run(["/bin/bash", "-c", script], env={"PATIENCE_SECONDS": "0"}, capture_output=True, text=True)
    assert (said in done.stdout, done.returncode) == (True, int(said != "Passed"))


def in_configuration(old, new):
    key = closed_network.CONFIG_ANNOTATION
    return lambda inputs: annotations(inputs).update({key: annotations(inputs)[key].replace(old, new)})


@pytest.mark.parametrize(
    ("purpose", "change", "rule"),
    [
        ("isolation", lambda i: i["spec"]["egress"].append({}), "allowed-hosts"),
        ("isolation", lambda i: i["spec"]["egress"][1].pop("ports"), "allowed-hosts"),
        ("isolation", lambda i: i["spec"].update(policyTypes=["Ingress"]), "pool-closed"),
        ("isolation", lambda i: i["spec"].update(podSelector={"matchLabels": {"a": "b"}}), "pool-closed"),
        ("api-access", lambda i: i["spec"].update(podSelector={}), "allowed-hosts"),
        ("proxy-isolation", lambda i: i["spec"]["ingress"][0].pop("from"), "allowed-hosts"),
        ("proxy-isolation", None, "pool-closed"),
        ("proxy-pod", in_configuration("deny all", "allow all"), "allowed-hosts"),
        ("proxy-pod", in_configuration(" !private", ""), "allowed-hosts"),
        ("proxy-pod", in_configuration(r"^pypi\.org$", "."), "allowed-hosts"),
    ],
)
def test_a_transform_that_opens_a_way_out_is_a_violation(graph, purpose, change, rule):
    resource = of_pool(graph, POOL, "Deployment" if purpose == "proxy-pod" else "NetworkPolicy", purpose)
    changed = edited(graph, resource, change) if change else without(graph, resource)
    assert [each.rule for each in violations(changed)] == [rule]


def test_a_runner_that_runs_steps_may_not_have_the_way_to_the_api(graph):
    def label(inputs):
        inputs["values"]["template"]["metadata"]["labels"] = closed_network.API_CLIENT

    assert [each.rule for each in violations(edited(graph, runners(graph, POOL), label))] == ["allowed-hosts"]


def test_the_stack_itself_passes_unless_its_cni_enforces_nothing(graph):
    assert violations(graph) == []
    (cni,) = [each for each in graph.all("Addon") if each.inputs["addonName"] == "vpc-cni"]
    found = violations(edited(graph, cni, lambda inputs: inputs.update(configurationValues="{}")))
    assert [each.rule for each in found] == ["pool-closed"] * len(POOLS)


def test_plan_and_the_bill_name_the_proxy(graph):
    assert "pypi.org, " in next(line for line in host_lists(graph) if line.startswith(f"Jobs of {POOL} "))
    assert any("allowedHosts" in item for item in idle_bill(graph).by_use)


def test_the_report_names_only_the_hosts_that_are_gained():
    def weakened(pools):
        return said(planned(BASES["closed"], BASES["closed"] | {"pools": pools})).get("isolation-weakened", "")

    pool = BASES["closed"]["pools"]["build"]
    wider = weakened({"build": pool | {"allowedHosts": ["*.a.example.com", "npmjs.org"]}})
    assert wider.endswith("can now connect to `npmjs.org`.")
    assert "anywhere, unlike" in weakened({"renamed": SETS | {"runsOn": "test-build", "containers": "none"}})


def test_a_list_that_is_not_known_yet_may_be_longer(graph):
    unknown = edited(
        graph, proxy(graph), lambda it: annotations(it).update({closed_network.CONFIG_ANNOTATION: UNKNOWN})
    )
    assert "may reach more hosts" in between(graph, unknown)["isolation-weakened"]
