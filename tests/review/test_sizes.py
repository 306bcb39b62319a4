"""What the report and the rules say of a pool's sizes."""

from dataclasses import replace

import pytest

from eks_runners.graph import SECRET, Graph
from eks_runners.review import violations
from eks_runners.review.pools import find_runners
from eks_runners.spec.reader import config_from
from tests.graphs import APP, BUILD, both_controllers, both_phases, runners, stack, with_pool
from tests.review.support import between, compare, edited, said

SIZES = {"arm": {"arch": "arm64"}, "large": {"cpu": 8}}


def sized(controller, **sizes):
    return with_pool(controller=controller, sizes=SIZES | sizes)


def without_sames(before, after, own_config=None):
    """What is said of a preview that leaves out the unchanged resources."""
    change = compare(before, after)
    old, new = (Graph(tuple(r for r in graph if r.urn in change.steps), before.outputs) for graph in (before, after))
    config, _ = config_from({"aws:region": "eu-west-1", "github": APP, "pools": {"build": BUILD}})
    config["eks-runners:githubPrivateKey"] = SECRET
    return said(replace(change, before=old, after=new, is_whole=False, config=own_config or config))


either_preview = pytest.mark.parametrize("report", [between, without_sames])


@both_controllers
@either_preview
def test_adding_a_size_has_no_consequence(controller, report):
    assert report(with_pool(controller=controller), sized(controller)) == {}


@both_controllers
@either_preview
def test_removing_a_size_removes_its_labels(controller, report):
    texts = report(sized(controller), with_pool(controller=controller))
    assert set(texts) == {"label-removed", "nodes-replaced"}
    assert [f"`dev-build{end}`" in texts["label-removed"] for end in ("", "-arm", "-large")] == [False, True, True]


@both_controllers
@either_preview
def test_pausing_a_size_names_it_alone(controller, report):
    texts = report(sized(controller), sized(controller, large={"cpu": 8, "paused": True}))
    assert texts == {"pool-paused": "\n`build/large` takes no new jobs."}


@both_controllers
def test_resizing_restarts_that_size_alone(controller):
    texts = between(sized(controller), sized(controller, large={"cpu": 6}))
    (line,) = texts["pool-restarted"].strip().splitlines()
    assert line.startswith("`build/large` gets new runners")


def test_a_new_pool_widens_trust_once_whatever_its_sizes():
    assert between(Graph(()), sized("community"))["trust-widened"].count("can act as") == 1


@either_preview
def test_a_new_size_that_a_transform_opens_to_the_organization_widens_trust(report):
    graph = sized("scale-set")
    url = "https://github.com/acme"
    wider = edited(graph, runners(graph, "build.large"), lambda inputs: inputs["values"].update(githubConfigUrl=url))
    assert "Jobs of `acme` can act as" in report(with_pool(controller="scale-set"), wider)["trust-widened"]


@both_controllers
def test_the_rules_pass_sizes_and_catch_one_that_a_transform_broke(controller):
    graph = sized(controller)
    assert violations(graph) == []
    large, nodes = runners(graph, "build.large"), graph.one("EC2NodeClass", ".arm-class")
    graph = edited(graph, large, lambda i: i.get("spec", i.get("values"))["template"]["spec"].update(hostNetwork=True))
    graph = edited(graph, nodes, lambda i: i["spec"]["metadataOptions"].update(httpPutResponseHopLimit=2))
    assert {(each.rule, each.urn) for each in violations(graph)} == {("imds-closed", r.urn) for r in (large, nodes)}


@both_phases
def test_pools_and_roles_are_found_whatever_their_resources_are_called(preview):
    def renamed(text):
        return text and text.replace("runners-pool-", "ci-").replace("-iam-role", "-access")

    graph = stack(pools={"build": BUILD | {"sizes": SIZES}, "lint": BUILD}, preview=preview)
    graph = Graph(tuple(replace(r, urn=renamed(r.urn), name=renamed(r.name), parent=renamed(r.parent)) for r in graph))
    assert {each.title: each.role.removeprefix("eks-runners-dev-pool-") for each in find_runners(graph).values()} == {
        "build": "build",
        "build/arm": "build",
        "build/large": "build",
        "lint": "lint",
    }


def test_a_new_size_in_a_program_with_settings_of_its_own_counts_as_a_new_pool():
    before, after = with_pool(controller="scale-set"), sized("scale-set")
    assert "trust-widened" in without_sames(before, after, {"own:pools": "build"})
