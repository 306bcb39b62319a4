"""Pulumi Outputs in a pool's settings."""

import gc
import json

import pulumi_aws as aws
import pytest
from pulumi import Output
from pydantic import ValidationError

from eks_runners import (
    GitHubCredential,
    Grants,
    Pool,
    RunnerPlatform,
    RunnerPlatformArgs,
    RunnerPool,
    RunnerPoolArgs,
    ScaleSetControllerRef,
    Settings,
    UserError,
)
from eks_runners.review import violations
from eks_runners.review.access import UNREADABLE, rights_by_role
from eks_runners.sandbox.deployment import Deployment, PulumiError
from eks_runners.settings import throwaway
from eks_runners.testing import SECRET, UNKNOWN, run_program
from tests.graphs import both_phases

PROVIDER = "arn:aws:iam::123456789012:oidc-provider/oidc.example.com"
READ_ONLY = "arn:aws:iam::aws:policy/ReadOnlyAccess"
ROLE = "arn:aws:iam::123456789012:role/ci/deploy"
POOL = {"scope": "acme/widgets", "controller": "scale-set", "containers": "none"}
later = Output.from_input


def pool_graph(settings, preview=False):
    """One pool, with the keys that `settings()` returns."""

    def program():
        args = RunnerPoolArgs(
            pool_name="build",
            pool=Pool(**POOL | settings()),
            controller=ScaleSetControllerRef(namespace="arc-systems", service_account="arc", version="0.14.2"),
            oidc_provider_arn=PROVIDER,
            credential=GitHubCredential(secret=Output.secret(throwaway(False))),
        )
        RunnerPool("build", args)

    return run_program(program, preview=preview)


def platform_graph(settings, **github):
    def program():
        stack = Settings(
            stack="dev",
            region="eu-west-1",
            name="ci",
            github=github,
            secrets={} if github else {"githubToken": throwaway(False)},
            pools={"build": Pool(**POOL | settings())},
        )
        RunnerPlatform("runners", RunnerPlatformArgs(settings=stack))

    return run_program(program)


def refusal(run, *arguments, **more):
    with pytest.raises((UserError, ValidationError)) as error:
        run(*arguments, **more)
    assert "Calling __str__" not in str(error.value)
    return str(error.value)


def inline_policy(graph):
    return graph.one("RolePolicy", "build-iam-policy")


def runners(graph):
    return next(release for release in graph.all("Release") if "template" in release.inputs["values"])


def runner_container(graph):
    return runners(graph).inputs["values"]["template"]["spec"]["containers"][0]


def variables(graph):
    return {variable["name"]: variable.get("value") for variable in runner_container(graph)["env"]}


def managed_policy(name, action="sqs:SendMessage"):
    statement = {"Effect": "Allow", "Action": action, "Resource": "*"}
    return aws.iam.Policy(name, policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}))


def every_grant(item, whole):
    condition = {"StringEquals": {"aws:SourceVpc": [item("vpc-1"), "vpc-2"]}, "Bool": item({"aws:ViaAWSService": "1"})}
    grants = {
        "ecr_pull": [item("123456789012.dkr.ecr.eu-west-1.amazonaws.com/base"), "tools"],
        "ecr_push": [item(" app, web ")],
        "s3_read": [item("s3://assets/site/"), "assets/site"],
        "s3_write": ("logs", item("arn:aws:s3:::artifacts")),
        "secrets_read": [item("ci/npm")],
        "assume_roles": [item(ROLE)],
        "policy_arns": [item(READ_ONLY), READ_ONLY, item("arn:aws:iam::123456789012:policy/ci/deploy")],
        "statements": [
            {"Action": item("sqs:*"), "Resource": (item("arn:aws:sqs:*:*:a"),), "Condition": condition},
            item({"Action": "sns:Publish", "Resource": "*"}),
            {"Sid": item("No"), "Effect": item("Deny"), "NotAction": item(["s3:*"]), "NotResource": item("*")},
        ],
    }
    return {"aws": Grants(**{field: whole(items) for field, items in grants.items()})}


def same(value):
    return value


@pytest.mark.parametrize(("item", "whole"), [(later, same), (same, later)], ids=["items", "whole lists"])
def test_outputs_give_the_rights_that_the_same_values_give_when_typed(item, whole):
    def rights(graph):
        return {r.urn: r.inputs for r in graph if r.type.startswith("aws:iam/")}

    typed = rights(pool_graph(lambda: every_grant(same, same)))
    assert rights(pool_graph(lambda: every_grant(item, whole))) == typed


@both_phases
def test_the_runners_wait_for_the_policy_which_waits_for_what_it_names(preview):
    def settings():
        bucket, queue = aws.s3.Bucket("artifacts"), aws.sqs.Queue("jobs")
        send = {"Action": "sqs:SendMessage", "Resource": queue.arn}
        return {"aws": Grants(s3_write=[bucket.arn], statements=[send])}

    graph = pool_graph(settings, preview)
    policy, role = inline_policy(graph), graph.one("Role", "iam-role")
    assert policy.inputs["policy"] == UNKNOWN if preview else '"arn:aws:s3:::artifacts/*"' in policy.inputs["policy"]
    assert {graph.one("Bucket").urn, graph.one("Queue").urn} <= set(policy.dependencies)
    assert graph.waits_for(runners(graph), policy)
    assert not graph.waits_for(role, graph.one("Bucket")), "the bucket's policy could not name the role"
    assert (UNREADABLE in rights_by_role(graph).popitem()[1]) == preview


@both_phases
def test_the_runners_wait_for_each_attachment_which_waits_for_its_own_policy_alone(preview):
    graph = pool_graph(lambda: {"aws": {"policyArns": [managed_policy("a").arn, managed_policy("b").arn]}}, preview)
    attachments, policies = graph.all("RolePolicyAttachment"), graph.all("Policy")
    assert [[p.name for p in policies if graph.waits_for(each, p)] for each in attachments] == [["a"], ["b"]]
    assert all(graph.waits_for(runners(graph), each) for each in attachments)
    assert not graph.all("RolePolicy")


@both_phases
def test_the_policy_rules_see_into_a_policy_that_the_program_makes(preview):
    graph = pool_graph(lambda: {"aws": {"policyArns": [managed_policy("admin", "*").arn]}}, preview)
    assert [finding.rule for finding in violations(graph)] == ["no-admin-runner"]


def test_grants_that_turn_out_empty_leave_a_valid_policy_that_allows_nothing_new():
    policy = inline_policy(pool_graph(lambda: {"aws": Grants(s3_read=later([]))})).inputs["policy"]
    assert [statement["Action"] for statement in json.loads(policy)["Statement"]] == [["sts:GetCallerIdentity"]]


@both_phases
def test_the_runners_get_and_wait_for_their_variables_image_and_role(preview):
    def settings():
        return {
            "env": {"QUEUE": aws.sqs.Queue("jobs").url, "PORT": later(5432.0), "DEBUG": later(True), "PLAIN": "x"},
            "image": Output.concat(" ", aws.ecr.Repository("runner").repository_url, ":1"),
            "aws": Grants(role_arn=aws.iam.Role("theirs", assume_role_policy="{}").arn),
        }

    graph = pool_graph(settings, preview)
    sources = graph.one("Queue"), graph.one("Repository"), graph.one("Role", "theirs")
    assert all(graph.waits_for(runners(graph), source) for source in sources)
    env = variables(graph)
    assert (env["PORT"], env["DEBUG"], env["PLAIN"]) == ("5432", "true", "x")
    known = (
        "https://sqs.eu-west-1.amazonaws.com/123456789012/jobs",
        "123456789012.dkr.ecr.eu-west-1.amazonaws.com/runner:1",
        "arn:aws:iam::123456789012:role/theirs",
    )
    found = env["QUEUE"], runner_container(graph)["image"], env["AWS_ROLE_ARN"]
    assert found == ((UNKNOWN,) * 3 if preview else known)


@pytest.mark.parametrize("controller", ["community", "scale-set"])
@pytest.mark.parametrize("containers", ["dind", "kubernetes"])
def test_a_whole_stack_is_the_same_with_outputs_as_with_their_values(controller, containers):
    def declared(wrap):
        def settings():
            values = {"env": {"PRICE": wrap("$(five)")}, "image": wrap("ghcr.io/acme/runner:1")}
            return values | {"controller": controller, "containers": containers, "aws": {"s3Read": [wrap("assets")]}}

        return {resource.urn: resource.inputs for resource in platform_graph(settings)}

    assert declared(later) == declared(same)


def test_secrets_stay_secret():
    def settings():
        arn = Output.secret("arn:aws:iam::123456789012:policy/swordfish")
        grants = Grants(s3_read=[Output.secret("swordfish")], policy_arns=[arn])
        return {"aws": grants, "env": {"WORD": Output.secret("swordfish")}, "image": Output.secret("swordfish")}

    graph = pool_graph(settings)
    assert inline_policy(graph).inputs["policy"] == SECRET
    assert "swordfish" not in json.dumps([(resource.urn, resource.inputs) for resource in graph])


BAD = {
    "aws.s3Write[1]": (lambda v: {"aws": {"s3Write": ["logs", v("Swordfish")]}}, "the bucket's name in lower case"),
    "aws.ecrPush": (lambda v: {"aws": {"ecrPush": v(["swordfish:1"])}}, "without a tag"),
    "aws.policyArns": (lambda v: {"aws": {"policyArns": [v("swordfish")]}}, "write a policy's whole ARN"),
    "aws.statements": (lambda v: {"aws": {"statements": [{"Action": "s3:*", "Resource": v("swordfish")}]}}, "an ARN"),
    "aws.roleArn": (lambda v: {"aws": {"roleArn": v("swordfish")}}, "write a role's ARN"),
    "image": (lambda v: {"image": v("https://swordfish")}, "without a scheme"),
    "env.WORD": (lambda v: {"env": {"WORD": v("<swordfish>")}}, "write the real value"),
}


@pytest.mark.parametrize("is_secret", [False, True], ids=["plain", "secret"])
@pytest.mark.parametrize("key", BAD)
def test_a_bad_value_ends_the_run_with_its_setting_and_cure(key, is_secret):
    settings, cure = BAD[key]
    message = refusal(pool_graph, lambda: settings(Output.secret if is_secret else later))
    assert f"pools.build.{key}: " in message
    assert cure in message
    assert ("swordfish" in message.lower()) != is_secret


def test_a_preview_refuses_a_bad_value_beside_one_that_is_unknown():
    message = refusal(pool_graph, lambda: {"aws": {"s3Read": [aws.s3.Bucket("a").arn, later("Bad")]}}, preview=True)
    assert "aws.s3Read[1]" in message


def test_a_refusal_under_mocks_logs_no_traceback(caplog):
    refusal(pool_graph, lambda: {"aws": {"s3Read": [later("Bad")]}})
    gc.collect()  # That is when asyncio logs.
    assert "Traceback" not in caplog.text


def test_an_output_cannot_fall_back_on_a_default():
    assert "image: is an Output that turned out empty" in refusal(pool_graph, lambda: {"image": later(None)})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (lambda: {"aws": {"policyArns": later([f"{READ_ONLY}{n}" for n in range(11)])}}, "has 11 policies"),
        (lambda: {"aws": {"s3Write": later([f"bucket-{n}" for n in range(400)])}}, "over IAM's 10,240 characters"),
        (lambda: {"scope": "acme", "aws": {"s3Read": [later("assets")]}}, "every repository of the organization"),
        (lambda: {"aws": {"roleArn": later(ROLE), "s3Read": later(["assets"])}}, "cannot be added to roleArn"),
        (lambda: {"env": {"AWS_ROLE_ARN": later(ROLE)}}, "env.AWS_ROLE_ARN"),
    ],
)
def test_the_rules_for_a_pool_hold_for_outputs(settings, expected):
    assert expected in refusal(pool_graph, settings)


@pytest.mark.parametrize(
    ("grants", "expected"),
    [
        (lambda: {"secretsRead": [aws.secretsmanager.Secret("github").arn]}, "read the GitHub credential"),
        (lambda: {"roleArn": later(ROLE.replace("aws", "aws-cn"))}, "is in the partition aws-cn"),
    ],
)
def test_the_rules_for_a_stack_hold_for_outputs(grants, expected):
    assert expected in refusal(platform_graph, lambda: {"aws": grants()}, secrets_manager="github")


@pytest.mark.parametrize(
    "settings",
    [
        lambda: {"scope": later("acme/widgets")},
        lambda: {"max": later(3)},
        lambda: {"labels": ["gpu", later("large")]},
        lambda: {"tags": {"team": later("web")}},
        lambda: {"pod": {"spec": {"containers": [{"image": later("a")}]}}},
        lambda: {"docker": {"image": later("docker:dind")}},
        lambda: {"sizes": {"large": later({"cpu": 4})}},
        lambda: {"sizes": {later("large"): {"cpu": 4}}},
        lambda: {"aws": later({})},
        lambda: {"aws": {later("s3Read"): "assets"}},
        lambda: {"aws": {"allowAllRepositories": later(True)}},
        lambda: {"env": later({"A": "b"})},
        lambda: {"env": {later("A"): "b"}},
    ],
)
def test_an_output_anywhere_else_is_refused(settings):
    assert "must be known" in refusal(pool_graph, settings)


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        (lambda: {"image": [later("a")]}, "pass one piece of text, or one Output"),
        (lambda: {"aws": {"s3Read": [[later("a")]]}}, "give each value or Output as its own item"),
    ],
)
def test_an_output_inside_a_list_that_does_not_belong_there_is_refused(settings, cure):
    assert cure in refusal(pool_graph, settings)


def test_a_secret_number_is_withheld_like_secret_text():
    message = refusal(pool_graph, lambda: {"env": {"PIN": Output.secret(4711.25)}})
    assert ("pools.build.env.PIN" in message, "4711" in message) == (True, False)


def test_an_output_in_an_f_string_is_refused_with_the_cure():
    assert "pulumi.Output.format" in refusal(pool_graph, lambda: {"env": {"PATHS": f"{later('a')}/b"}})


ATTACHING = f"""
import json, pulumi, pulumi_aws as aws
from eks_runners import AwsContext, Grants, ServiceAccountRef
from eks_runners.runners.pool_outputs import checked_grants
from eks_runners.runners.pool_role import create_pool_role

statement = dict(Effect="Allow", Action="sqs:SendMessage", Resource="*")
document = json.dumps(dict(Version="2012-10-17", Statement=[statement]))
wanted = pulumi.Config().require("policies").split()
made = dict((name[0], aws.iam.Policy(name[0], name=name[0], policy=document)) for name in wanted if name != "bad")
forms = dict(
    output=lambda policy: policy.arn,
    secret=lambda policy: pulumi.Output.secret(policy.arn),
    typed=lambda policy: "arn:aws:iam::123456789012:policy/" + policy._name,
)
bad = pulumi.Output.secret("swordfish")
arns = [bad if name == "bad" else forms[name[2:] or "output"](made[name[0]]) for name in wanted]
role = create_pool_role(
    "build", pulumi.ComponentResource("example:index:Pool", "build"), AwsContext(), role_name="build",
    grants=checked_grants("build", Grants(policy_arns=arns)), oidc_provider_arn="{PROVIDER}",
    audience="sts.amazonaws.com", accounts=[ServiceAccountRef("runners", "runner")],
)
aws.sqs.Queue("runners", opts=pulumi.ResourceOptions(depends_on=role.ready))
"""


def test_a_policy_stays_attached_while_others_come_go_and_move(empty_servers):
    with Deployment(empty_servers, {"policies": "a b c"}, ATTACHING) as stack:

        def change(policies):
            stack.configure({"policies": policies})
            return stack.up()

        def attached():
            found = stack.aws("iam").list_attached_role_policies(RoleName="build")["AttachedPolicies"]
            return sorted(policy["PolicyName"] for policy in found)

        def attachments(operations):
            return [each for each in operations if each.type.endswith(":RolePolicyAttachment")]

        assert sum(step["urn"].count("RolePolicyAttachment") for step in stack.preview()["steps"]) == 3
        first = stack.up()
        queue = next(each for each in first if each.name == "runners")
        assert [each.finished < queue.started for each in attachments(first)] == [True] * 3

        assert sorted(each.op for each in attachments(change("d c a"))) == ["create", "delete"]
        assert attached() == ["a", "c", "d"]

        assert {each.op for each in attachments(change("a:typed d:secret c"))} <= {"update"}
        assert attached() == ["a", "c", "d"]

        with pytest.raises(PulumiError) as error:
            change("a bad d c")
        assert "pools.build.aws.policyArns[1]: is a secret value; write a policy's whole ARN" in str(error.value)
        assert "Traceback" not in str(error.value)
        assert "swordfish" not in str(error.value)
        assert attached() == ["a", "c", "d"]
