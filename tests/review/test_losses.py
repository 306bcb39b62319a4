"""`data-lost` and `cost-increased`."""

import json

import pytest

from eks_runners.graph import UNKNOWN, Graph, Resource
from tests.graphs import BUILD, stack, with_pool
from tests.review.support import between, edited, without


def one(type_, **inputs):
    return Graph((Resource(urn=f"urn:pulumi:dev::own::{type_}::own", type=type_, name="own", inputs=inputs),))


@pytest.mark.parametrize(
    "type_",
    [
        "aws:cloudwatch/logGroup:LogGroup",
        "aws:s3/bucket:Bucket",
        "aws:ecr/repository:Repository",
        "aws:ebs/volume:Volume",
        "aws:kms/key:Key",
        "aws:secretsmanager/secret:Secret",
        "kubernetes:core/v1:PersistentVolumeClaim",
    ],
)
def test_a_store_that_goes_loses_its_data(type_):
    assert "`kept` is deleted" in between(one(type_, name="kept"), Graph(()))["data-lost"]
    assert between(Graph(()), one(type_, name="kept")) == {}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (365, 30, "for 30 days instead of 365 days"),
        (None, 30, "for 30 days instead of for ever"),
        (30, UNKNOWN, "unknown"),
        (30, 365, None),
        (30, 0, None),  # CloudWatch's way to say for ever.
    ],
)
def test_only_a_shorter_retention_loses_logs(old, new, words):
    texts = between(*(one("aws:cloudwatch/logGroup:LogGroup", retentionInDays=days) for days in (old, new)))
    assert words in texts["data-lost"] if words else texts == {}


def cached():
    return with_pool(cache={"days": 14}, tools=True)


def test_the_cache_and_the_tools_go_with_their_settings_and_lose_nothing_as_they_come():
    texts = between(cached(), stack())
    assert [line.split(" `")[0] for line in sorted(texts["data-lost"].strip().splitlines())] == [
        "The bucket",
        "The log group",
        "The repository",
    ]
    assert "isolation-weakened" not in texts
    assert not between(stack(), cached()).keys() & {"data-lost", "isolation-weakened", "cost-increased"}


@pytest.mark.parametrize(("days", "loses"), [(7, True), (30, False)])
def test_a_bucket_that_expires_sooner_loses_objects(days, loses):
    rules = cached().one("BucketLifecycleConfiguration")
    texts = between(
        cached(), edited(cached(), rules, lambda inputs: inputs["rules"][0]["expiration"].update(days=days))
    )
    assert ("keeps objects for 7 days instead of 14 days" in texts.get("data-lost", "")) == bool(texts) == loses


def test_a_first_or_wider_lifecycle_rule_loses_what_was_kept():
    policy = cached().one("LifecyclePolicy")
    assert "keeps only the newest 1 images" in between(without(cached(), policy), cached())["data-lost"]
    assert between(cached(), without(cached(), policy)) == {}
    wider = edited(cached(), policy, lambda inputs: inputs.update(policy=inputs["policy"].replace("untagged", "any")))
    assert "data-lost" in between(cached(), wider)
    assert between(wider, cached()) == {}


def test_suspended_versioning_loses_earlier_versions():
    on, off = (
        one("aws:s3/bucketVersioning:BucketVersioning", versioningConfiguration={"status": status})
        for status in ("Enabled", "Suspended")
    )
    assert "earlier versions" in between(on, off)["data-lost"]
    assert between(off, on) == {}


def test_a_bucket_that_loses_a_guard_or_admits_another_is_named():
    policy, block = cached().one("BucketPolicy"), cached().one("BucketPublicAccessBlock")
    assert "no longer refuses `s3:GetObject`" in between(cached(), without(cached(), policy))["isolation-weakened"]
    assert "can now be made public" in between(cached(), without(cached(), block))["isolation-weakened"]
    statements = json.loads(policy.inputs["policy"])["Statement"]
    shared = json.dumps({"Statement": [*statements, {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}]})
    texts = between(cached(), edited(cached(), policy, lambda inputs: inputs.update(policy=shared)))
    assert (list(texts), "allows `*` `s3:GetObject`" in texts["trust-widened"]) == (["trust-widened"], True)


def test_runners_that_never_stop_cost_at_least_their_cores():
    cold, warm = (with_pool(controller="scale-set", cpu=8, memory="16Gi", max=200, min=count) for count in (0, 50))
    text = between(cold, warm)["cost-increased"]
    dollars = float(text.partition("$")[2].split()[0].replace(",", ""))
    assert 0.03 < dollars / 730 / 400 < 0.08  # What EC2 asks for an hour of one vCPU, in the c, m and r families.
    assert between(warm, cold) == {}


def test_more_of_what_has_no_price_may_cost_more_and_less_of_it_does_not():
    cold, warm = (stack({"aws:region": "cn-north-1"}, pools={"build": BUILD | {"min": count}}) for count in (0, 2))
    assert "may cost more" in between(cold, warm)["cost-increased"]
    assert between(warm, cold) == {}


def test_a_lifecycle_rule_that_is_unknown_may_lose_objects():
    rules = cached().one("BucketLifecycleConfiguration")
    unknown = edited(cached(), rules, lambda inputs: inputs["rules"][0]["expiration"].update(days=UNKNOWN))
    assert "its new lifecycle rules are unknown" in between(cached(), unknown)["data-lost"]


def test_a_bucket_policy_that_is_unknown_may_admit_others():
    unknown = edited(cached(), cached().one("BucketPolicy"), lambda inputs: inputs.update(policy=UNKNOWN))
    assert list(between(cached(), unknown)) == ["trust-widened", "isolation-weakened"]
