import re

import pulumi
import pulumi_aws as aws
import pulumi_github as github
import pytest

import eks_runners
from eks_runners.testing import SECRET, UNKNOWN, run_program, run_settings, run_stack
from tests.graphs import APP, BUILD


def two_queues():
    group = pulumi.ComponentResource("example:index:Group", "group")
    first = aws.sqs.Queue("first", policy=pulumi.Output.secret("hidden"), opts=pulumi.ResourceOptions(parent=group))
    aws.sqs.Queue("second", tags={"after": first.arn}, opts=pulumi.ResourceOptions(parent=first))
    pulumi.export("arn", first.arn)


def test_the_graph_has_the_engines_urns_parents_and_dependencies():
    graph = run_program(two_queues, stack="test")
    first, second = graph.one("Queue", "first"), graph.one("Queue", "second")
    assert (
        second.urn
        == "urn:pulumi:test::eks-runners::example:index:Group$aws:sqs/queue:Queue$aws:sqs/queue:Queue::second"
    )
    assert (second.parent, second.dependencies) == (first.urn, (first.urn,))
    assert graph.waits_for(second, first)
    assert not graph.waits_for(first, second)
    assert first.inputs == {"policy": SECRET}
    assert second.inputs["tags"]["after"] == graph.outputs["arn"] == "arn:aws:sqs:eu-west-1:123456789012:first"
    with pytest.raises(LookupError, match="found 2"):
        graph.one("Queue")


def test_a_preview_does_not_know_what_only_aws_can():
    assert run_program(two_queues, preview=True).one("Queue", "second").inputs["tags"] == {"after": UNKNOWN}


def test_transforms_reach_every_child():
    def add_tag(args):
        if args.type_.startswith("aws:"):
            return pulumi.ResourceTransformResult(args.props | {"tags": {"by": "transform"}}, args.opts)
        return None

    settings = {"github": APP, "pools": {"build": BUILD}}
    graph = run_program(lambda: eks_runners.deploy(pulumi.ResourceOptions(transforms=[add_tag])), settings)
    assert {r.inputs["tags"]["by"] for r in graph if r.type.startswith("aws:")} == {"transform"}


def test_refused_settings_come_as_one_error_with_every_problem():
    with pytest.raises(eks_runners.UserError, match="2 problems"):
        run_settings({"github": APP, "pools": {"build": BUILD | {"mx": 1, "cpu": "4Gi"}}})


def test_a_stack_runs_with_its_projects_own_program(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: theirs\nruntime: python\n")
    (tmp_path / "__main__.py").write_text(
        "import eks_runners, pulumi\npulumi.export('name', eks_runners.load_settings().name)\n"
    )
    stack = tmp_path / "Pulumi.qa.yaml"
    stack.write_text("config:\n  aws:region: eu-west-1\n  eks-runners:pools: {build: {scope: acme/widgets}}\n")
    assert run_stack(stack).outputs == {"name": "eks-runners-qa"}


def test_a_renamed_component_carries_its_childrens_earlier_urns():
    def program(name, aliases):
        group = pulumi.ComponentResource("example:index:Group", name, opts=pulumi.ResourceOptions(aliases=aliases))
        aws.sqs.Queue(f"{name}-queue", opts=pulumi.ResourceOptions(parent=group))

    before = run_program(lambda: program("old", []))
    after = run_program(lambda: program("new", [pulumi.Alias(name="old")]))
    assert [resource.aliases for resource in after] == [(resource.urn,) for resource in before]


def test_a_transform_for_the_whole_stack_is_applied():
    def program():
        pulumi.runtime.register_resource_transform(
            lambda args: pulumi.ResourceTransformResult(args.props | {"delaySeconds": 5}, args.opts)
        )
        aws.sqs.Queue("queue")

    assert run_program(program).one("Queue").inputs == {"delaySeconds": 5}


def test_two_resources_of_one_name_are_refused_as_the_engine_refuses_them():
    with pytest.raises((pulumi.RunError, eks_runners.UserError), match=r"Duplicate resource URN .*::queue"):
        run_program(lambda: [aws.sqs.Queue("queue") for _ in range(2)])


def test_a_generated_name_has_its_prefix_and_a_fifo_queues_ending():
    def program():
        pulumi.export("arn", aws.sqs.Queue("queue", name_prefix="jobs-", fifo_queue=True).arn)

    assert re.fullmatch(r"arn:aws:sqs:eu-west-1:\d{12}:jobs-\w{26}\.fifo", run_program(program).outputs["arn"])


def test_a_lookup_that_the_mocks_do_not_know_has_an_empty_answer():
    def program():
        pulumi.export("found", [aws.ec2.get_ami(owners=["amazon"]).arn, github.get_rest_api(endpoint="meta").code])

    assert run_program(program).outputs == {"found": [None, None]}


def test_a_project_whose_program_is_missing_is_told_so(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: theirs\nruntime: python\nmain: infra/\n")
    stack = tmp_path / "Pulumi.qa.yaml"
    stack.write_text("config:\n  aws:region: eu-west-1\n  eks-runners:pools: {build: {scope: acme/widgets}}\n")
    with pytest.raises(eks_runners.UserError, match=r"does not exist; check `main`"):
        run_stack(stack)


def test_an_account_that_is_refused_is_reported_by_the_settings():
    with pytest.raises(eks_runners.UserError, match=r"aws:allowedAccountIds: is .*not 12 digits"):
        run_settings({"aws:allowedAccountIds": ["1"], "pools": {"build": {"scope": "acme/widgets"}}})
