"""Replacements inferred from mocks are those that the providers would decide on."""

import pytest
import yaml

from eks_runners.graph import UNKNOWN, Graph
from eks_runners.review.comparison import Update
from eks_runners.review.replacing import REPLACING, replacing
from eks_runners.review.report import write_report
from eks_runners.sandbox.providers import shapes
from eks_runners.sandbox.providers.terraform import State, Terraform
from eks_runners.spec.stack_file import open_stack
from eks_runners.testing import run_stack
from tests.changes.rows import BASES, as_config
from tests.graphs import BUILD, stack
from tests.review.support import planned, said

ADMIN = "arn:aws:iam::123456789012:role/admin"


def test_a_replaced_cluster_takes_everything_on_it_along():
    change = planned(BASES["new"], BASES["new"] | {"name": "other"})
    gone = {step.resource for step in change.steps.values() if step.op == "replace"}
    assert {r for r in change.after if r.type.startswith(("kubernetes:", "aws:eks/", "aws:iam/openId"))} <= gone
    assert change.after.one("Vpc") not in gone


PROGRAM = """
import pulumi, pulumi_aws as aws
config = pulumi.Config("own")
def alter(args):
    opts = pulumi.ResourceOptions(**config.get_object("opts"))
    return pulumi.ResourceTransformResult(args.props, args.opts.merge(opts))
if name := config.get("name"):
    opts = pulumi.ResourceOptions(transforms=[alter], aliases=[pulumi.Alias(name="logs")])
    aws.cloudwatch.LogGroup(config.get("id") or "logs", name=name, retention_in_days=config.get_int("days"), opts=opts)
"""


@pytest.mark.parametrize(
    ("old", "new", "ops", "is_refused", "loses_data"),
    [
        ({}, {"name": "b"}, ["replace"], False, True),
        ({}, {"id": "renamed"}, [], False, False),
        ({}, {"days": 1, "opts": {"ignore_changes": ["retentionInDays"]}}, [], False, False),
        ({}, {"days": 90, "opts": {"replace_on_changes": ["retentionInDays"]}}, ["replace"], False, True),
        ({"opts": {"retain_on_delete": True}}, {"name": ""}, ["delete"], False, False),
        ({"opts": {"protect": True}}, {"name": ""}, ["delete"], True, True),
        ({"opts": {"protect": True}}, {"name": "b", "opts": {"protect": True}}, ["replace"], True, True),
        ({"opts": {"protect": True}}, {"name": "b"}, ["replace"], False, True),  # As in step_generator.go.
    ],
)
def test_resource_options_act_as_under_the_engine(tmp_path, old, new, ops, is_refused, loses_data):
    (tmp_path / "Pulumi.yaml").write_text("name: eks-runners\nruntime: python\n")
    (tmp_path / "__main__.py").write_text(PROGRAM)
    state = Graph(())
    for own in (old, new):
        config = as_config(BASES["sets"]) | {
            f"own:{k}": v for k, v in ({"name": "a", "days": 7, "opts": {}} | own).items()
        }
        (tmp_path / "Pulumi.test.yaml").write_text(yaml.safe_dump({"config": config}))
        update = Update(state)
        state = run_stack(open_stack(str(tmp_path / "Pulumi.test.yaml")), engine=update)
    change = update.finish(state)
    assert [step.op for step in change.steps.values()] == ops
    assert ("is protected, and would be" in write_report(change, "test")[0]) == change.is_refused == is_refused
    assert ("data-lost" in said(change)) == loses_data


def variations(value, path=()):
    """Each input, and each key of an object, with a copy of `value` in which it is unknown."""
    for key, item in value.items():
        if isinstance(item, dict) and key not in ("tags", "labels"):
            yield from ((name, value | {key: varied}) for name, varied in variations(item, (*path, key)))
        elif not (isinstance(item, list) and item and isinstance(item[0], dict)):
            yield ".".join((*path, key)), value | {key: UNKNOWN}


def test_the_aws_provider_agrees_with_the_table(servers):
    """Plans a change to each input that the components set."""
    pools = {"build": BUILD | {"cache": True, "tools": True}}
    cache = {"dockerHubSecret": "ecr-pullthroughcache/hub"}
    graph = stack(network={"endpoints": ["sts"]}, pools=pools, registryCache=cache, cluster={"admins": [ADMIN]})
    examples = {(r.type, tuple(r.inputs)): r for r in graph if r.type.startswith("aws:")}
    assert {kind for kind in REPLACING if kind.startswith("aws:")} <= {kind for kind, _ in examples}
    terraform = Terraform(servers)
    try:
        terraform.configure(shapes.to_terraform({"region": "eu-west-1"}, terraform.provider_shape))
        kinds = {name.removeprefix("aws_").replace("_", ""): name for name in terraform.types(data=False)}
        wrong = set()
        for resource in examples.values():
            module = resource.type[4:].partition("/")[0]
            kind = kinds.get((module + resource.kind).lower()) or kinds[resource.kind.lower()]
            shape = terraform.shape(kind)
            planned, _ = terraform.plan(kind, State(), shapes.to_terraform(resource.inputs, shape))
            prior = State(settled(planned.values) | {"id": "existing"})
            for path, inputs in variations(resource.inputs):
                _, forcing = terraform.plan(kind, prior, shapes.to_terraform(inputs, shape))
                listed = any(f"{path}.".startswith(f"{key}.") for key in replacing(resource))
                if listed != (shape.field_for(path.partition(".")[0]) in forcing):
                    wrong.add(f"{resource.kind} {path} {'does not replace' if listed else 'replaces'} it")
    finally:
        terraform.close()
    assert not wrong, "\n".join(sorted(wrong))


def settled(value):
    if isinstance(value, dict):
        return {key: settled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [settled(item) for item in value]
    return None if value == shapes.TERRAFORM_UNKNOWN else value


def test_a_change_that_is_ignored_inside_a_list_is_none(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: own\nruntime: python\n")
    (tmp_path / "__main__.py").write_text("""
import pulumi, pulumi_aws as aws
rules = [{"protocol": "tcp", "from_port": 1, "to_port": port} for port in pulumi.Config("own").get_object("ports")]
aws.ec2.SecurityGroup("own", ingress=rules, opts=pulumi.ResourceOptions(ignore_changes=["ingress[0].toPort"]))
""")

    def deploy(ports, before):
        file = tmp_path / "Pulumi.dev.yaml"
        file.write_text(yaml.safe_dump({"config": as_config(BASES["new"]) | {"own:ports": ports}}))
        update = Update(before)
        return update.finish(run_stack(open_stack(str(file)), engine=update))

    first = deploy([1, 2], Graph(())).after
    assert [len(deploy(ports, first).steps) for ports in ([9, 2], [1, 9], [9, 2, 3])] == [0, 1, 1]
