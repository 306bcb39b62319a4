"""Every row's verdict and report, on mocks. test_engine.py puts the same rows to the engine."""

from functools import reduce

import pytest

from tests.changes.rows import SETS, THEIR_VPC
from tests.changes.table import BASES, NO_EFFECT, REFUSED, REPLACED, ROWS, UPDATED
from tests.graphs import runners
from tests.review.expected import OTHER_KEY, assert_is_reported
from tests.review.support import deployed, planned

NODE_GROUP = "aws:eks/nodeGroup:NodeGroup"
# What the providers cannot change in place: `ForceNew` in terraform-provider-aws, and pulumi-kubernetes' diff.go.
FIXED = {
    "Release": ("name", "namespace"),
    "RunnerDeployment": ("metadata",),
    "NodeGroup": ("amiType", "capacityType", "clusterName", "instanceTypes", "nodeRoleArn", "subnetIds"),
    "Cluster": ("name", "roleArn"),
}


def is_same(old, new):
    keys = (old.inputs.keys() | new.inputs.keys()) - set(new.options.get("ignoreChanges", ()))
    return old.is_component or all(old.inputs.get(key) == new.inputs.get(key) for key in keys)


def is_replaced(old, new):
    def at(resource, path):
        return reduce(lambda value, key: (value or {}).get(key), path.split("."), resource.inputs)

    return any(at(old, path) != at(new, path) for path in (*FIXED[old.kind], *new.options.get("replaceOnChanges", ())))


def verdict(before, after):
    now = {urn: resource for resource in after for urn in (resource.urn, *resource.aliases)}
    for old in before:
        counts = old.kind in FIXED and not old.is_component and (old.kind != "Release" or "-pool-" in old.name)
        if counts and (old.urn not in now or is_replaced(old, now[old.urn])):
            return REPLACED
    markers = [[each.inputs["data"] for each in graph.all("ConfigMap", "minor-version")] for graph in (before, after)]
    if all(markers) and markers[0] != markers[1]:
        return REPLACED
    same = before.by_urn.keys() == after.by_urn.keys() and all(is_same(old, now[old.urn]) for old in before)
    return NO_EFFECT if same else UPDATED


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.id)
def test_the_verdict_holds(row):
    change = planned(row.before, row.after)  # As `plan --against` does.
    before, after = deployed(row.before), change.after
    if change.is_refused:
        found, said = REFUSED, change.refusal
        assert said.startswith("The deployed stack cannot be changed")
    else:
        found, said = verdict(before, after), "\n".join(set(after.warnings) - set(before.warnings))
        assert_is_reported(row, change)
    assert found == (UPDATED if row.id in OTHER_KEY else row.verdict), said
    assert [words for words in row.says if words not in said] == [], said
    for group in after.all(NODE_GROUP) if found != REFUSED and row.setting != "name" else ():
        if "-nodes-" in group.name and group.urn in before.by_urn and is_replaced(before.by_urn[group.urn], group):
            name = group.name.replace("-nodes-", "-pool-").replace("-group", "-runners")
            assert after.one("Release", name).options.get("replaceOnChanges"), "its jobs would be cut off"


@pytest.mark.parametrize("base", BASES)
def test_unchanged_settings_declare_what_is_deployed(base):
    before, after = deployed(BASES[base]), planned(BASES[base], BASES[base]).after
    done = {"ignoreChanges": ["spec"]}  # A labels check that has run ignores its whole pod from then on.
    expected = [(r.urn, r.inputs, r.options | (done if "labels-check" in r.name else {})) for r in before]
    assert [(r.urn, r.inputs, r.options) for r in after] == expected
    assert after.warnings == before.warnings


def test_a_minor_version_of_cert_manager_that_is_skipped_is_pointed_out():
    before, after = (BASES["community"] | {"versions": {"certManager": each}} for each in ("v1.19.0", "v1.21.0"))
    assert any("skips a minor version" in text for text in planned(before, after).after.warnings)


@pytest.mark.parametrize(("subnet", "moves"), [("b", False), ("c", True)])
def test_managed_nodes_that_move_to_other_subnets_take_their_runners_along(subnet, moves):
    before = BASES["their-vpc"] | {"cluster": {"nodes": "managed"}, "pools": {"build": SETS}}
    subnets = [f"subnet-0000000000000000{each}" for each in ("a", subnet)]
    after = before | {"network": {"existing": THEIR_VPC | {"subnetIds": subnets}}}
    assert bool(runners(planned(before, after).after).options.get("replaceOnChanges")) == moves
