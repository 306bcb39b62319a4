"""`poolDefaults` gives the pools that a user would have written out, and shows each mistake where it was made."""

import asyncio
import copy
from pathlib import Path

import pulumi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from eks_runners.settings import SettingsError
from eks_runners.settings.model import Grants, Pool, PoolDefaults, Settings, WorkingHours
from eks_runners.spec.siblings import sibling_warnings
from eks_runners.spec.stack_file import parse_stack
from tests.settings.support import APP, ROLE, read, refusals, stack
from tests.settings.test_reference import errors

REPO = {"scope": "acme/widgets"}
SET = {"controller": "scale-set"}
OTHER_APP = {"appId": 7, "installationId": 70, "secret": "otherKey"}
DENY = {"Effect": "Deny", "Action": "s3:*", "Resource": "*"}
HEAD = "config:\n  aws:region: eu-west-1\n"


def with_defaults(defaults, **pools):
    return stack(github=APP, poolDefaults=REPO | defaults, pools=pools)


def by_hand(**keys):
    return Settings(stack="dev", region="eu-west-1", name="ci", **keys)


def spec(**keys):
    return {"pod": {"spec": keys}}


def reported(text):
    with pytest.raises(SettingsError) as caught:
        parse_stack((HEAD + text).encode(), Path("dev.yaml"))
    return [str(problem) for problem in caught.value.problems]


@pytest.mark.parametrize(
    ("defaults", "own", "written_out"),
    [
        ({"cpu": 2}, None, {"cpu": 2}),
        ({"cpu": 2, "min": 1}, {"cpu": None, "min": 0}, {"cpu": 2, "min": 0}),
        ({"max_job_minutes": 5}, {"max-job-minutes": 9}, {"maxJobMinutes": 9}),
        ({"labels": ["a"]}, {"labels": "b"}, {"labels": ["b"]}),
        ({"labels": ["a"]}, {"labels": []}, {}),
        ({"env": {"A_B": 1, "C": 1}}, {"env": {"AB": 2, "C": None}}, {"env": {"A_B": 1, "AB": 2, "C": 1}}),
        ({"env": {"A": 1}}, {"env": '{"B": 2}'}, {"env": {"A": 1, "B": 2}}),
        (
            {"aws": {"ecrPull": ["base"], "s3Read": ["shared"]}},
            {"aws": {"s3_read": ["mine"]}},
            {"aws": {"ecrPull": ["base"], "s3Read": ["mine"]}},
        ),
        ({"aws": {"ecrPull": ["base"]}, "workingHours": {"min": 1}}, {"aws": {}, "workingHours": {}}, {}),
        (
            {"sizes": {"big": {"cpu": 8, "docker": {"cpu": 2}}, "arm": {"arch": "arm64"}}},
            {"sizes": {"big": {"docker": {"memory": "4Gi"}}, "arm": {}}},
            {"sizes": {"big": {"cpu": 8, "docker": {"cpu": 2, "memory": "4Gi"}}, "arm": {"arch": "arm64"}}},
        ),
        (
            spec(tolerations=[{"key": "a"}]),
            spec(tolerations=[{"key": "b"}]),
            spec(tolerations=[{"key": "a"}, {"key": "b"}]),
        ),
        (
            {"fsGroup": 5, "tags": {"a.b": "1", "a": "2"}, "sizes": {"x": {"cpu": 2, "max": 1}, "y": {}}},
            {"without_defaults": ["fs_group", "tags.a.b", "sizes.x.cpu", "sizes.y"]},
            {"tags": {"a": "2"}, "sizes": {"x": {"max": 1}}},
        ),
        (SET | {"workingHours": {"min": 1}}, {"withoutDefaults": "controller"}, {"workingHours": {"min": 1}}),
        # Defaults that the pool cannot use.
        (
            {"docker": {"cpu": 2}, "job": {"cpu": 2}, "sizes": {"big": {"cpu": 4, "docker": {"cpu": 4}}}},
            {"containers": "None"},
            {"containers": "none", "sizes": {"big": {"cpu": 4}}},
        ),
        ({"helmValues": {"a": 1}, "group": "team", "watchRepositories": ["api"]}, {}, {}),
        ({"watchRepositories": ["api"]}, SET | {"scope": "acme"}, SET | {"scope": "acme"}),
        ({"workingHours": {"spare": 1}, "spare": 1}, SET, SET | {"workingHours": {"spare": 1}, "spare": 1}),
        (
            {"workingHours": {"min": 1, "utcOffset": "+01:00"}},
            {"workingHours": {"timeZone": "Asia/Tokyo"}},
            {"workingHours": {"min": 1, "timeZone": "Asia/Tokyo"}},
        ),
        (
            {"sizes": {"big": {"workingHours": {"min": 1, "timeZone": "Asia/Tokyo"}}}},
            {"sizes": {"big": {"workingHours": {"utcOffset": "+01:00"}}}},
            {"sizes": {"big": {"workingHours": {"min": 1, "utcOffset": "+01:00"}}}},
        ),
        ({"workingHours": {"utcOffset": "+01:00"}}, {}, {}),
        (
            {"workingHours": {"utcOffset": "+01:00"}},
            {"workingHours": {"min": 2}},
            {"workingHours": {"min": 2, "utcOffset": "+01:00"}},
        ),
        ({"arch": "x64", "instanceTypes": ["m7i.large"]}, {"arch": "arm64"}, {"arch": "arm64"}),
        (
            {"aws": {"ecrPull": ["base"], "statements": [{"Action": "s3:GetObject", "Resource": "*"}]}},
            {"aws": {"roleArn": ROLE}},
            {"aws": {"roleArn": ROLE}},
        ),
        ({"aws": {"roleArn": ROLE}}, {"aws": {"ecrPull": ["base"]}}, {"aws": {"ecrPull": ["base"]}}),
        # The keys of two credentials never mix.
        ({"github": OTHER_APP}, {"github": {"secret": "token"}}, {"github": {"secret": "token"}}),
        ({"github": OTHER_APP}, {"github": {"installationId": 71}}, {"github": OTHER_APP | {"installationId": 71}}),
        ({"github": OTHER_APP}, {"github": APP}, {"github": APP}),
        (
            {"github": OTHER_APP | {"server": "ghe.acme.com"}},
            {"github": {"server": "ghe.acme.com"}},
            {"github": OTHER_APP | {"server": "ghe.acme.com"}},
        ),
        ({"github": OTHER_APP}, {"github": {}}, {}),
        ({"github": {"secret": "token"}}, {"github": {"installationId": 71}}, {"github": {"installationId": 71}}),
        (
            {"github": {"secret": "token"}},
            {"github": {"server": "ghe.acme.com"}},
            {"github": {"server": "ghe.acme.com"}},
        ),
    ],
)
def test_a_pool_is_what_its_user_would_have_written_out(defaults, own, written_out):
    found, _ = read(with_defaults(defaults, build=own))
    assert found.pools["build"].model_dump() == read(stack(written_out, github=APP))[0].pools["build"].model_dump()


LEAVES = {
    ("cpu",): [1, "500m"],
    ("max",): [3, 20],
    ("controller",): ["community", "scale-set"],
    ("scope",): ["acme/api", "acme/site"],
    ("labels",): [[], ["a"], ["b", "c"]],
    ("env", "A"): ["", "x"],
    ("env", "a"): ["y", 1],
    ("tags", "team"): ["web", "data"],
    ("docker", "mtu"): [1400, 1450],
    ("docker", "cpu"): [1, 2],
    ("aws", "ecrPull"): [[], ["base"], ["one", "two"]],
    ("aws", "s3Write"): [["bucket/a"], ["bucket/b"]],
    ("sizes", "big", "cpu"): [4, 8],
    ("sizes", "big", "docker", "memory"): ["2Gi", "4Gi"],
    ("sizes", "arm", "arch"): ["arm64"],
    ("pod", "metadata", "labels", "tier"): ["a", "b"],
}
leaves = st.fixed_dictionaries({}, optional={path: st.sampled_from(values) for path, values in LEAVES.items()})


def tree(values):
    root = {}
    for (*parents, last), value in values.items():
        level = root
        for key in parents:
            level = level.setdefault(key, {})
        level[last] = value
    return root


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(leaves, st.dictionaries(st.sampled_from(["a", "b", "c"]), leaves, min_size=1))
def test_a_stack_with_defaults_equals_the_same_stack_written_out(defaults, pools):
    short = with_defaults(tree(defaults), **{name: tree(own) for name, own in pools.items()})
    long = stack(github=APP, pools={name: REPO | tree(defaults | own) for name, own in pools.items()})
    assert read(short)[0].pools == read(long)[0].pools


def test_a_program_gets_the_same_merging_and_its_arguments_stay_as_they_were():
    defaults = {"scope": "acme/api", "cpu": 4, "aws": {"ecr_pull": ["base"]}, "working_hours": WorkingHours(min=1)}
    pools = {"plain": {}, "typed": Pool(scope="acme/site", aws=Grants(s3_read=["bucket"]))}
    before = copy.deepcopy((defaults, pools))
    for form in (defaults, PoolDefaults(**defaults), Pool(**defaults)):
        assert by_hand(pool_defaults=form, pools=pools).pools == {
            "plain": Pool(**defaults),
            "typed": Pool(**defaults | {"scope": "acme/site", "aws": Grants(ecr_pull=["base"], s3_read=["bucket"])}),
        }
    assert (defaults, pools) == before


def test_outputs_in_defaults_reach_the_pools_that_can_use_them():
    async def check():
        arn = pulumi.Output.from_input(ROLE)
        grants = {"assume_roles": [arn], "statements": [{"Action": "iam:GetRole", "Resource": arn}]}
        pools = {"a": {"env": {"B": "1"}}, "b": {"aws": {"role_arn": arn}}}
        found = by_hand(pool_defaults=REPO | {"env": {"A": arn}, "aws": grants}, pools=pools).pools
        assert (found["a"].env, found["a"].aws) == ({"A": arn, "B": "1"}, Grants(**grants))
        assert found["b"].aws == Grants(role_arn=arn)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # Leaves the thread's own loop to other tests.
        runner.run(check())


def test_a_program_hears_of_a_bad_default_once():
    with pytest.raises(ValidationError) as caught:
        by_hand(pool_defaults={"scope": "a/b/c", "cpu": "lots"}, pools={"a": {}, "b": {"cpu": 1}})
    assert [error["loc"] for error in caught.value.errors()] == [("poolDefaults", "scope"), ("poolDefaults", "cpu")]


@pytest.mark.parametrize(
    ("defaults", "own", "key", "words"),
    [
        ({"cpu": "lots"}, {"cpu": 1}, "poolDefaults.cpu", "number of cores"),
        ({"memroy": "4Gi"}, {}, "poolDefaults.memroy", "did you mean memory"),
        ({"aws": 5}, {"aws": {"ecrPull": ["base"]}}, "poolDefaults.aws", "write a map"),
        ({"sizes": {"big": {"cpu": 0}}}, {}, "poolDefaults.sizes.big.cpu", "number of cores"),
        ({"withoutDefaults": ["cpu"]}, {}, "poolDefaults.withoutDefaults", "move it"),
        ({"min": 5}, {"max": 2}, "poolDefaults.min", '(in pool "a")'),
        ({"max": 2}, {"min": 5}, "pools.a.min", "(poolDefaults sets max)"),
        ({"env": {"AWS_ROLE_ARN": "x"}}, {"env": {"A": 1}}, "poolDefaults.env.AWS_ROLE_ARN", '(in pools "a", "b")'),
        ({"aws": {"statements": [DENY]}}, {"aws": {"roleArn": ROLE}}, "poolDefaults.aws.statements", "roleArn"),
        (
            {"aws": {"revokeSessionsBefore": "2026-01-31T09:00:00Z"}},
            {"aws": {"roleArn": ROLE}},
            "poolDefaults.aws.revokeSessionsBefore",
            '(in pool "a")',
        ),
        ({"containers": "none"}, {"docker": {"cpu": 1}}, "pools.a.docker", "(poolDefaults sets containers)"),
        ({"aws": {"s3Write": ["logs"]}}, {"withoutDefaults": "aws.s3Wrte"}, "pools.a.withoutDefaults[0]", "s3Write"),
        ({"cpu": 1}, {"runs_on": "x", "runsOn": "y"}, "pools.a.runs_on", "is the same setting"),
        ({"cpu": 1}, 5, "pools.a", "write a map"),
        (
            spec(containers=[{"name": "one", "image": "one"}]),
            spec(containers=[{"name": "two"}]),
            "pools.a.pod.spec.containers[0].name",
            "no image",
        ),
        (
            spec(containers=[{"name": "one", "image": "one", "securityContext": {"privileged": True}}]),
            spec(containers=[{"name": "two", "image": "two"}, {"name": "one", "tty": True}]) | {"containers": "none"},
            "poolDefaults.pod.spec.containers[0].securityContext.privileged",
            '(in pool "a")',
        ),
    ],
)
def test_a_mistake_is_reported_once_where_it_was_written(defaults, own, key, words):
    found = refusals(with_defaults(defaults, a=own, b={}))
    assert list(found) == [key]
    assert found[key].count(words) == 1


def test_a_problem_has_the_line_of_the_default():
    pools = "".join(f"    p{number}:\n" for number in range(5))
    (line,) = reported(f"  eks-runners:pool_defaults:\n    scope: a/b\n    min: 11\n  eks-runners:pools:\n{pools}")
    assert line.startswith("dev.yaml:5: poolDefaults.min: is 11 but max is 10; ")
    assert line.endswith('(in pools "p0", "p1", "p2" and 2 more)')


@pytest.mark.parametrize("defaults", ["poolDefault: {scope: a/b}", "poolDefaults: {scpoe: a/b}", "poolDefaults: a/b"])
def test_pools_are_not_blamed_for_the_scope_of_unreadable_defaults(defaults):
    (line,) = reported(f"  eks-runners:{defaults}\n  eks-runners:pools: {{a: {{}}, b: {{}}}}\n")
    assert line.startswith("dev.yaml:3: poolDefault")


def test_a_default_that_no_pool_can_use_gets_a_warning():
    _, warnings = read(with_defaults({"job": {"cpu": 2}, "docker": {"cpu": 2}}, a={}, b={"containers": "none"}))
    assert [problem.key for problem in warnings] == ["poolDefaults.job"]


def test_a_default_label_that_another_stack_has_is_shown_at_the_default(tmp_path):
    text = f"{HEAD}  eks-runners:poolDefaults: {{runsOn: ci}}\n  eks-runners:pools: {{a: {{scope: a/b}}}}\n"
    for name in ("dev", "prod"):
        (path := tmp_path / f"Pulumi.{name}.yaml").write_text(text)
    assert [problem.key for problem in sibling_warnings(parse_stack(text.encode(), path))] == ["poolDefaults.runsOn"]


@pytest.mark.parametrize(
    ("defaults", "pool", "count"),
    [
        (REPO, None, 0),
        ({"cpu": 2}, {}, 1),
        ({"cpu": 2}, None, 1),
        (REPO | {"cpus": 2}, {}, 1),
        (REPO, {"workingHours": {"spare": 1}}, 0),
        (REPO | {"workingHours": {"min": 1}}, {"workingHours": {"hours": "09:00-17:00"}}, 0),
        (REPO | {"workingHours": {"days": ["mon"]}}, {"workingHours": {"hours": "09:00-17:00"}}, 1),
    ],
)
def test_the_schema_requires_of_a_pool_only_what_the_defaults_lack(defaults, pool, count):
    config = {"aws:region": "eu-west-1", "eks-runners:poolDefaults": defaults, "eks-runners:pools": {"a": pool}}
    assert len(errors({"config": config})) == count
