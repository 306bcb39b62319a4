"""Jobs still run without `monitoring`, so nothing else would show that its alarms reach nobody."""

import boto3
import pytest

from eks_runners.settings.monitoring import MonitoringSettings
from tests.doctor.diagnosis import names, one, run
from tests.doctor.test_sizes import settings  # noqa: F401

COLLECTOR = "runner-metrics-dev/collector"


@pytest.fixture
def controller():
    return "scale-set"


@pytest.fixture
def examine(world, settings):  # noqa: F811
    world.namespace("runner-metrics-dev")
    return lambda **given: run(settings.replace(monitoring=MonitoringSettings(**given)), only=["runners"])


def test_a_collector_that_is_missing_stopped_or_failing_is_named(world, examine, logs):
    names("warn", "runners.collector", "runner-metrics-dev has no collector", "pulumi up --refresh", checks=examine())
    world.deployment(COLLECTOR, {"image": "python"})
    world.controller_pod(COLLECTOR)
    logs[COLLECTOR] = ["Cannot send the metrics to CloudWatch: Throttling", "Sent 12 values."]
    assert one(examine(), "runners.collector").status == "ok"
    logs[COLLECTOR] = ["Cannot send the metrics to CloudWatch: AccessDenied"] * 2
    names("warn", "runners.collector", "keeps failing", "AccessDenied", checks=examine())
    logs[COLLECTOR] = ["No metrics from web-listener: it has no port named metrics"] * 2
    names("warn", "runners.collector", "web-listener", checks=examine())
    stopped = dict.fromkeys(("readyReplicas", "availableReplicas"), 0)
    world.patch("Deployment", COLLECTOR, spec={"replicas": 0}, status=stopped)
    assert "scaled to 0" in one(examine(), "runners.collector").message


def test_a_topic_that_reaches_nobody_is_named(examine, settings):  # noqa: F811
    def said():
        return one(examine(alarm_topic_arn=topic), "runners.alarm-topic").message

    sns = boto3.client("sns", region_name=settings.region)
    topic = sns.create_topic(Name="on-call")["TopicArn"]
    assert "no confirmed subscription" in said()
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=topic.replace(":sns:", ":sqs:"))
    assert "has a subscriber" in said()
    sns.set_topic_attributes(TopicArn=topic, AttributeName="KmsMasterKeyId", AttributeValue="alias/aws/sns")
    assert "may not use alias/aws/sns" in said()
    sns.delete_topic(TopicArn=topic)
    assert "there is no topic" in said()


def test_a_collector_that_has_only_just_been_made_is_not_judged(world, examine):
    world.deployment(COLLECTOR, {"image": "python"})
    world.patch("Deployment", COLLECTOR, status={"readyReplicas": 0, "availableReplicas": 0})
    assert one(examine(), "runners.collector").status == "skipped"
