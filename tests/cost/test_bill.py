"""The idle bill and a minute's price, against sums worked out by hand.

Prices are those of us-east-1. By the hour: EKS 0.10, NAT 0.045, an IPv4 address 0.005, an endpoint 0.01, and the
instances as written, from Karpenter's table. gp3 is 0.08 a GB-month. An elastic node's disk has 112 GiB.
"""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eks_runners.cost import idle_bill, idle_change, listed_prices
from eks_runners.cost.hosted import nearest_hosted
from eks_runners.cost.minutes import label_prices, month
from eks_runners.cost.runners import Room
from eks_runners.graph import SECRET, UNKNOWN, Graph
from eks_runners.spec import schedule
from eks_runners.spec.instances import instance_facts
from tests.graphs import BUILD, both_phases, runners, stack
from tests.review.support import edited, put

VIRGINIA = {"aws:region": "us-east-1"}
PRICES = listed_prices("us-east-1")
BASE = 135.63
DISK_HOUR = 112 * 0.08 / 730
WORK_MINUTE = 20 * 0.08 / 730 / 60
EXISTING = {"name": "shared", "storageClass": "gp3"}
POOLS = {
    "plain": {},
    "spot": {"capacity": "spot", "sizes": {"arm": {"arch": "arm64"}, "large": {"cpu": 7, "memory": "24Gi"}}},
    "big": {"instanceTypes": ["m6i.4xlarge"], "controller": "scale-set"},
    "pods": {"containers": "kubernetes"},
    "bound": {"containers": "kubernetes", "controller": "scale-set"},
    "off": {"paused": True, "min": 3, "spare": 1, "workingHours": {"min": 5, "timeZone": "UTC"}},
}


def declared(pool=None, **more):
    return stack(VIRGINIA, pools={"build": BUILD | (pool or {})}, **more)


def added(graph):
    return pytest.approx(idle_bill(graph).monthly - BASE, abs=0.011)  # Each line is rounded to the cent.


@pytest.fixture(scope="module")
def labels():
    return label_prices(stack(VIRGINIA, pools={name: BUILD | pool for name, pool in POOLS.items()}), PRICES)


@both_phases
def test_the_idle_sums_are_those_in_the_docs(preview):
    page = (Path(__file__).parents[2] / "docs/figures.md").read_text()
    sums = [float(text) for text in re.search(r"\*\*Sum\*\* \| \| \*\*(\S+)\*\* \| \*\*(\S+)\*\*", page).groups()]
    graphs = declared(preview=preview), declared(preview=preview, network={"nat": "none"})
    assert [idle_bill(graph).monthly for graph in graphs] == sums == [BASE, 102.78]
    assert sorted(line.monthly for line in idle_bill(graphs[0]).lines) == [1.60, 3.65, 24.53, 32.85, 73.00]


def test_zones_endpoints_and_an_old_version_each_add_their_hours():
    network = {"zones": 3, "nat": "per-zone", "endpoints": ["sts", "ecr.api"]}
    graph = declared(network=network, cluster={"version": "1.34"})
    assert added(graph) == 730 * (2 * (0.045 + 0.005) + 3 * 2 * 0.01 + 0.50)


def test_another_region_has_its_own_prices():
    assert idle_bill(stack()).monthly == pytest.approx(730 * (0.10 + 0.048 + 0.005 + 0.0368) + 20 * 0.088, abs=0.01)


@pytest.mark.parametrize("controller", ["community", "scale-set"])
def test_an_idle_runner_keeps_a_node_and_its_disk(controller):
    """With its daemon it asks for 3 GiB, which a 4 GiB node does not have left. So it is an m5a.large."""
    assert added(declared({"min": 1, "controller": controller})) == 730 * 0.086 + 112 * 0.08


def test_idle_runners_share_nodes_as_far_as_the_disk_allows():
    """Four fit the disk, on a c6a.2xlarge. The fifth has an m5a.large."""
    assert added(declared({"min": 5})) == 730 * (0.306 + 0.086) + 2 * 112 * 0.08


def test_working_hours_count_only_their_hours_and_first_fill_the_nodes_that_are_up():
    hours = {"min": 3, "hours": "22:00-06:00", "days": ["fri", "sat", "sun"]}
    graph = declared({"min": 1, "workingHours": hours, "instanceTypes": ["m6i.xlarge"]})  # It holds two.
    assert added(graph) == (730 + 730 * 24 / 168) * (0.192 + DISK_HOUR)


@pytest.mark.parametrize("controller", ["community", "scale-set"])
def test_hours_in_a_time_zone_and_spares_are_priced_as_idle_runners_are(controller):
    """A node holds two. One runner and one spare fill one all month. By day, three more need another two."""
    hours = {"min": 2, "spare": 3, "hours": "07:30-18:00", "timeZone": "Europe/Berlin"}
    pool = {"controller": controller, "min": 1, "spare": 1, "workingHours": hours, "instanceTypes": ["m6i.xlarge"]}
    assert added(declared(pool)) == (730 + 2 * 730 * 52.5 / 168) * (0.192 + DISK_HOUR)


def test_a_spare_belongs_to_its_size_and_has_room_for_a_job_pod_but_no_volume():
    """With its job pod it asks for 2 cores and 4 GiB, which is a c6a.xlarge."""
    bill = idle_bill(graph := declared({"containers": "kubernetes", "sizes": {"warm": {"spare": 1}}}))
    assert added(graph) == 730 * 0.153 + 112 * 0.08
    assert "dev-build-warm, spares: c6a.xlarge node" in [line.item for line in bill.lines]


def test_an_idle_runner_in_kubernetes_mode_has_a_volume_and_no_job_pod():
    assert added(declared({"min": 1, "containers": "kubernetes"})) == 730 * 0.0765 + (112 + 20) * 0.08


def test_a_paused_pool_keeps_no_runners(labels):
    assert added(declared(POOLS["off"])) == 0
    assert [label for label, price in labels.items() if price.is_paused] == ["dev-off"]


def test_managed_nodes_cost_the_same_idle_and_their_minutes_add_nothing():
    graph = declared({"min": 2, "nodeCount": 3, "instanceTypes": ["m6i.xlarge"]}, cluster={"nodes": "managed"})
    node = 730 * 0.192 + 67 * 0.08  # The disk is for two runners.
    assert added(graph) == 3 * node
    prices = label_prices(graph, PRICES)
    assert prices["dev-build"].per_minute == pytest.approx(node / 730 / 60 / 2)
    used = month(600, prices, {"dev-build": 20_000})
    assert (used.total, used.hosted, used.break_even) == (600, pytest.approx(120), 100_000)
    assert month(1800, prices, {"dev-build": 1}).break_even is None  # 300,000 minutes; six runners have 262,800.


def test_an_existing_cluster_adds_nothing_and_its_own_nodes_have_no_price():
    graph = declared({"min": 2}, cluster={"existing": EXISTING})
    assert idle_bill(graph).monthly == 0
    assert "existing cluster's bill" in idle_bill(graph).lines[0].item
    price = label_prices(graph, PRICES)["dev-build"]
    assert (price.per_minute, price.hosted.per_minute) == (None, 0.006)
    assert "existing cluster" in price.missing


def test_an_existing_karpenter_s_nodes_are_priced_without_their_disks():
    graph = declared({"min": 1}, cluster={"existing": EXISTING | {"karpenter": {"nodeClass": "default"}}})
    assert idle_bill(graph).monthly == 62.78
    assert not label_prices(graph, PRICES)["dev-build"].has_disk


@pytest.mark.parametrize(
    ("label", "types", "hourly", "runners_held", "volumes", "hosted"),
    [
        ("dev-plain", ("m5a.large",), 0.086, 1, 0, 0.006),
        ("dev-spot", ("m5a.large",), 0.086 / 2, 1, 0, 0.006),
        ("dev-spot-arm", ("m6g.large",), 0.077 / 2, 1, 0, 0.005),
        ("dev-spot-large", ("m5a.2xlarge",), 0.344 / 2, 1, 0, 0.022),
        ("dev-big", ("m6i.4xlarge",), 0.768, 4, 0, 0.006),
        ("dev-bound", ("c6a.xlarge",), 0.153, 1, WORK_MINUTE, 0.006),
        ("dev-pods", ("c6a.large", "c6a.large"), 2 * 0.0765, 1, WORK_MINUTE, 0.006),
    ],
)
def test_a_minute_pays_for_the_node_its_start_and_its_empty_time(
    labels, label, types, hourly, runners_held, volumes, hosted
):
    price, minute = labels[label], (hourly + len(types) * DISK_HOUR) / 60
    assert price.types == types
    assert price.per_minute == pytest.approx(minute * (1.5 + 10 + 5) / 10 + volumes)
    assert price.busy == pytest.approx(minute / runners_held + volumes)
    assert price.hosted.per_minute == hosted


def test_the_break_even_is_where_both_bills_meet(labels):
    used = month(BASE, labels, {"dev-plain": 10_000})
    assert (round(used.total, 2), used.hosted, used.break_even) == (162.66, 60, 41_132)  # 135.63 / (0.006 - 0.0027025)
    assert month(BASE, labels, {"dev-big": 10_000}).break_even is None


@pytest.mark.parametrize(
    ("room", "arch", "price"),
    [
        (Room(3, 2**30), "amd64", 0.006),
        (Room(3.5, 2**30), "amd64", 0.012),
        (Room(2, 60 * 2**30), "amd64", 0.042),
        (Room(96, 2**30), "arm64", 0.098),
        (Room(2, 2**30, gpus=1), "amd64", 0.052),
        (Room(2, 2**30, gpus=2), "amd64", None),
    ],
)
def test_the_nearest_hosted_runner_goes_by_cores_memory_and_gpus(room, arch, price):
    assert getattr(nearest_hosted(room, arch), "per_minute", None) == price


def test_a_transform_shows():
    def faster(inputs):
        inputs["blockDeviceMappings"][0]["ebs"] |= {"volumeSize": 50, "throughput": 325, "iops": 4000}

    graph = declared()
    assert added(edited(graph, graph.one("LaunchTemplate"), faster)) == 30 * 0.08 + 200 * 0.04 + 1000 * 0.005


def test_a_gpu_and_nested_virtualization_choose_nodes_that_have_them():
    def any_category(inputs):
        del inputs["spec"]["template"]["spec"]["requirements"][3:]

    def gpu(inputs):
        inputs["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 1}

    def nested(inputs):
        inputs["spec"]["cpuOptions"] = {"nestedVirtualization": "enabled"}

    graph = declared()
    with_kvm = edited(graph, graph.one("EC2NodeClass"), nested)
    (kvm,) = label_prices(with_kvm, PRICES)["dev-build"].types
    assert instance_facts(kvm).nested_virtualization
    graph = edited(graph, graph.one("NodePool"), any_category)
    price = label_prices(edited(graph, runners(graph), gpu), PRICES)["dev-build"]
    assert (instance_facts(price.types[0]).devices, price.hosted.per_minute) == ({"nvidia-gpu": 1}, 0.052)


def test_caches_and_tools_are_named_as_billed_by_use():
    bill = idle_bill(declared({"cache": True, "tools": True}, registryCache=True))
    assert bill.monthly == BASE
    assert len(bill.by_use) == len(idle_bill(declared()).by_use) + 4
    assert all(word in " ".join(bill.by_use) for word in ("$0.023 a GB-month", "ECR", "registry cache", "CodeBuild"))


def test_what_has_no_price_is_named_and_not_guessed():
    graph = declared({"min": 1, "instanceTypes": ["m6i.large"]})
    lacking = replace(PRICES, rates={item: rate for item, rate in PRICES.rates.items() if item != "m6i.large"})
    bill = idle_bill(graph, lacking)
    assert (bill.monthly, bill.known) == (None, BASE)
    assert "at least $135.63" in bill.summary
    assert "no price for m6i.large in us-east-1" in bill.summary
    assert label_prices(graph, lacking)["dev-build"].per_minute is None
    assert "$" not in idle_bill(graph, listed_prices("cn-north-1")).summary


def only_changed(before, after):
    """As a preview without `--show-sames` has them."""
    old, new = before.by_urn, after.by_urn
    same = {urn for urn in old.keys() & new.keys() if old[urn].inputs == new[urn].inputs}
    return [Graph(tuple(r for r in graph if r.urn not in same)) for graph in (before, after)]


def test_a_change_is_the_difference_of_the_bills_with_or_without_unchanged_resources():
    before, after = declared(), declared(network={"nat": "per-zone"})
    change = idle_change(before, after)
    assert (change.dollars, change.items) == (36.50, (("NAT gateway", 32.85), ("Public IPv4 address", 3.65)))
    assert idle_change(*only_changed(before, after), is_whole=False) == change
    assert idle_change(after, before).dollars == -36.50
    assert idle_change(Graph(()), before).dollars == BASE


@pytest.mark.parametrize("controller", ["community", "scale-set"])
def test_a_change_whose_nodes_the_preview_leaves_out_is_named(controller):
    before, after = declared({"controller": controller}), declared({"min": 1, "controller": controller})
    assert idle_change(before, after).dollars == 71.74
    change = idle_change(*only_changed(before, after), is_whole=False)
    assert change.dollars == 0
    assert ["leaves out" in reason for reason in change.unpriced] == [True]


def paths(value, path=()):
    yield path
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from paths(item, (*path, key))


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from([UNKNOWN, SECRET, None, "odd", -1, 0, [], {}]))
def test_no_value_in_a_graph_makes_the_estimate_fail(data, value):
    pool = {"min": 1, "workingHours": {"min": 2, "spare": 1}, "containers": "kubernetes"}
    graph = declared(pool, network={"nat": "none", "endpoints": ["sts"]})
    kinds = ("NodePool", "EC2NodeClass", "LaunchTemplate", "HorizontalRunnerAutoscaler", "ConfigMap", "VpcEndpoint")
    read = [runners(graph), graph.one("aws:eks/nodeGroup:NodeGroup"), *(r for r in graph if r.kind in kinds)]
    read.append(graph.one("Deployment", "spares"))
    resource = data.draw(st.sampled_from(read))
    path = data.draw(st.sampled_from(list(paths(resource.inputs))[1:]))
    spoiled = edited(graph, resource, put(*path, value=value))
    assert all(line.missing or line.monthly >= 0 for line in idle_bill(spoiled).lines)
    assert all(price.missing or price.per_minute > 0 for price in label_prices(spoiled, PRICES).values())


@pytest.mark.parametrize(
    ("kind", "name", "change", "words"),
    [
        ("NodePool", "", put("spec", "disruption", "consolidateAfter", value="Never"), "never removed"),
        ("ConfigMap", "job-template", put("data", "pod.json", value="{"), "is not JSON"),
        (
            "RunnerDeployment",
            "",
            put("spec", "template", "spec", "containers", 0, "resources", "requests", "cpu", value="lots"),
            "not a quantity",
        ),
    ],
)
def test_a_label_that_a_transform_makes_unreadable_has_no_price_and_says_why(kind, name, change, words):
    graph = declared({"containers": "kubernetes"})
    (price,) = label_prices(edited(graph, graph.one(kind, name), change), PRICES).values()
    assert words in price.missing


def test_a_dashboard_that_cannot_be_read_has_no_price():
    graph = declared({"controller": "scale-set"}, monitoring=True)
    bill = idle_bill(edited(graph, graph.one("Dashboard"), put("dashboardBody", value="{")))
    assert any("not JSON" in line.missing for line in bill.lines if line.missing)


def test_a_schedule_that_cannot_be_read_is_named_in_the_bill():
    graph = declared({"controller": "scale-set", "workingHours": {"min": 1, "timeZone": "Europe/Berlin"}})
    spoiled = edited(graph, runners(graph), put("values", "annotations", schedule.ANNOTATION, value="{"))
    assert any("schedule cannot be read" in str(line.missing) for line in idle_bill(spoiled).lines)


def test_a_type_that_is_newer_than_the_data_has_no_price():
    graph = declared({"instanceTypes": ["m99i.large"]}, cluster={"nodes": "managed"})
    priced = replace(PRICES, rates={**PRICES.rates, "m99i.large": 0.1})
    assert "size of m99i.large is not known" in label_prices(graph, priced)["dev-build"].missing
