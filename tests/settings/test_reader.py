"""Keys, the values that follow from others, and every problem at once."""

import pytest

from eks_runners.settings import GitHub, Scope
from tests.settings.support import APP, ROLE, assert_only, read, refusals, stack


@pytest.mark.parametrize("key", ["maxJobMinutes", "max_job_minutes", "max-job-minutes"])
def test_a_key_is_read_in_any_style(key):
    assert read(stack({key: 5}))[0].pools["build"].max_job_minutes == 5


def test_a_top_level_key_is_read_in_any_style_and_the_users_own_keys_are_kept():
    settings, _ = read(stack(helm_values={"cert-manager": {"podLabels": {"a_b": "c"}}}, tags={"cost_center": "a"}))
    assert settings.helm_values.cert_manager == {"podLabels": {"a_b": "c"}}
    assert settings.tags == {"cost_center": "a"}


@pytest.mark.parametrize(
    ("values", "key", "words"),
    [
        (stack({"maxRuners": 5}), "pool.maxRuners", "did you mean max?"),
        (stack({"aws": {"ecrPsuh": ["x"]}}), "pool.aws.ecrPsuh", "did you mean ecrPush?"),
        (stack({"zzz": 5}), "pool.zzz", "scope, controller"),
        (stack({"runsOn": "a", "runs_on": "a"}), "pool.runs_on", "same setting as runsOn"),
        (stack(helmValues={}, helm_values={}), "helm_values", "same setting as helmValues"),
        (stack(clustr={"version": "1.36"}), "clustr", "did you mean cluster?"),
        (stack(region="eu-west-1"), "region", "aws:region"),
        (stack(secrets={"githubToken": "x"}), "secrets", "not a setting"),
        (stack(**{"eks_runners:logs": True}), "eks_runners:logs", "eks-runners:"),
        (stack(**{"aws:region": None}), "aws:region", "pulumi config set aws:region"),
        (stack(pools=None), "pools", "missing"),
        (stack(pools={}), "pools", "empty"),
        (stack(pools=[{"scope": "a/b"}]), "pools", "map"),
        (stack(pools={"build": None}), "pool.scope", "missing"),
        (stack(network="10.0.0.0/16"), "network", "cidr"),
    ],
)
def test_a_wrong_key_is_refused(values, key, words):
    assert_only(refusals(values), key, words)


def test_field_errors_cross_checks_and_secrets_are_reported_together():
    pools = {"a": {"scope": "acme/a", "memory": "4GB", "min": 5, "max": 2}, "B": {"scope": "acme/b"}, "c": 3}
    found = refusals(stack(pools=pools, network={"cidr": "nope"}, ci={"previewRole": ROLE, "deployRole": ROLE}))
    assert found.keys() == {"pools.a.memory", "pools.a.min", "pools.B", "pools.c", "network.cidr", "ci.previewRole"}
    found = refusals(stack({"memory": "4GB"}, githubToken="ghs_abcdefghij"), sealed=False)
    assert found.keys() == {"pools.build.memory", "githubToken"}


@pytest.mark.parametrize(
    ("pool", "key"),
    [
        ({"min": 20, "max": "many"}, "max"),
        ({"scope": "acme/widgets", "containers": "kube", "job": {"cpu": 1}}, "containers"),
        ({"min": 20, "maxRunners": 30}, "maxRunners"),
    ],
)
def test_a_refused_value_is_not_judged_again_by_its_default(pool, key):
    assert list(refusals(stack(pool))) == [f"pools.build.{key}"]


def test_names_are_filled_in_from_the_stack():
    settings, warnings = read(stack())
    assert (settings.name, settings.pools["build"].runs_on, warnings) == ("eks-runners-dev", "dev-build", [])


def test_a_scope_without_a_host_is_on_the_server():
    settings, _ = read(stack(github={"server": "ghe.acme.com"}))
    assert settings.pools["build"].scope == Scope("repository", "acme/widgets", "ghe.acme.com")


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({}, None),
        ({"installationId": 9}, {"appId": 123456, "installationId": 9, "secretsManager": "github"}),
        ({"installationId": 9, "secret": "key"}, {"appId": 123456, "installationId": 9, "secret": "key"}),
        ({"appId": 7, "installationId": 9}, {"appId": 7, "installationId": 9}),
        ({"secret": "token"}, {"secret": "token"}),
    ],
)
def test_a_pools_credential_is_complete(own, expected):
    found = read(stack({"github": own}, github=APP | {"secretsManager": "github"}))[0].pools["build"].github
    assert (found and found.model_dump()) == (expected and GitHub(**expected).model_dump())


def test_the_aws_providers_keys_are_followed():
    aws = {
        "aws:profile": "ci",
        "aws:assumeRoles": [{"roleArn": ROLE, "sessionName": "pulumi"}],
        "aws:defaultTags": {"tags": {"team": "platform", "env": "any"}},
    }
    settings, _ = read(stack(tags={"env": "dev"}, **aws))
    assert (settings.profile, settings.assume_role) == ("ci", ROLE)
    assert settings.tags == {"env": "dev", "team": "platform"}


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("aws:assumeRoles", [{"roleArn": ROLE}, {"roleArn": ROLE}], "chain"),
        ("aws:assumeRoles", [{"roleArn": ROLE, "externalId": "x"}], "externalId"),
        ("aws:assumeRoles", [{"roleArn": ROLE, "tags": {"a": "b"}}], "tags"),
        ("aws:assumeRoles", {"roleArn": ROLE}, "list"),
        ("aws:assumeRoles", [{"sessionName": "ci"}], "no roleArn"),
        ("aws:assumeRole", {"roleArn": ROLE}, "aws:assumeRoles"),
        ("aws:defaultTags", {"team": "platform"}, "{tags:"),
        ("aws:defaultTags", {"tags": {"eks:eks-cluster-name": "a"}}, "reserves"),
    ],
)
def test_what_the_stack_cannot_follow_is_refused(key, value, words):
    assert_only(refusals(stack(**{key: value})), key, words)
