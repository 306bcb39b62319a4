"""Changes between stacks under mocks, and graphs as a transform would leave them."""

import copy
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import yaml

from eks_runners.graph import Graph
from eks_runners.review.comparison import Update
from eks_runners.review.consequences import consequences
from eks_runners.review.history import change_from
from eks_runners.spec.stack_file import parse_stack
from eks_runners.testing import run_stack
from tests.changes.rows import STACK, as_config


def edited(graph, resource, change):
    """The graph after `change` has altered a copy of one resource's inputs."""
    inputs = copy.deepcopy(resource.inputs)
    change(inputs)
    return Graph(tuple(replace(r, inputs=inputs) if r is resource else r for r in graph))


def without(graph, resource):
    return Graph(tuple(r for r in graph if r is not resource))


def in_statement(key, change):
    """A change to the first statement of the policy under `key`."""

    def apply(inputs):
        policy = json.loads(inputs[key])
        change(policy["Statement"][0])
        inputs[key] = json.dumps(policy)

    return apply


def said(change):
    """All that is said of a change, by class."""
    texts = {}
    for each in consequences(change):
        texts[each.kind] = "\n".join([texts.get(each.kind, ""), each.text, *each.details])
    return texts


def compare(before, after):
    """The change between two separate runs. Their ids follow from names, so a replacement's new id reaches nothing."""
    update, seen = Update(before), set()

    def visit(resource):
        if resource not in seen:
            seen.add(resource)
            for earlier in after.prerequisites(resource):
                visit(earlier)
            update.register(resource)

    for resource in after:
        visit(resource)
    return update.finish(after)


def between(before, after):
    return said(compare(before, after))


def stack_file(settings):
    """Settings, as the file of the stack that the rows of the table are changes to."""
    return parse_stack(yaml.safe_dump({"config": as_config(settings)}).encode(), Path(f"/Pulumi.{STACK}.yaml"))


def declare(stack, engine):
    return run_stack(stack, engine=engine)


def deployed(settings):
    return _deployed(json.dumps(settings))


@cache
def _deployed(settings):
    return declare(stack_file(json.loads(settings)), Update(Graph(())))


def planned(before, after):
    """The change that `plan --against` reports between two sets of settings."""
    return change_from(deployed(before), stack_file(after), declare)


def put(*path, value):
    def change(inputs):
        for key in path[:-1]:
            inputs = inputs[key]
        inputs[path[-1]] = value

    return change
