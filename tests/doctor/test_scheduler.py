"""Jobs still run without the scheduler, so nothing else would show that a pool's working hours are not followed."""

import pytest

from eks_runners.settings import WorkingHours
from tests.doctor.diagnosis import names, one, run, trouble
from tests.doctor.test_sizes import settings  # noqa: F401

SCHEDULER = "runner-hours-dev/scheduler"


@pytest.fixture
def controller():
    return "scale-set"


@pytest.fixture
def examine(world, settings):  # noqa: F811
    web = settings.pools["web"].replace(working_hours=WorkingHours(min=1))
    world.namespace("runner-hours-dev")
    return lambda: run(settings.replace(pools={"web": web}), only=["runners"])


def test_a_scheduler_that_is_missing_stopped_or_failing_is_named(world, examine, logs, an_hour_later):
    names("warn", "runners.scheduler", "runner-hours-dev has no scheduler", "pulumi up --refresh", checks=examine())

    world.deployment(SCHEDULER, {"image": "python"})
    world.controller_pod(SCHEDULER)
    logs[SCHEDULER] = ['Set /apis/actions.github.com/v1alpha1/dev-web to {"minRunners": 1}.']
    assert one(examine(), "runners.scheduler").status == "ok"

    logs[SCHEDULER] = ["Cannot adjust runners-dev-web: <HTTPError 403: 'Forbidden'>"] * 2
    names("warn", "runners.scheduler", "keeps failing", "403", checks=examine())

    world.patch(
        "Deployment", SCHEDULER, spec={"replicas": 0}, status=dict.fromkeys(("readyReplicas", "availableReplicas"), 0)
    )
    (found,) = trouble(examine())
    assert "scaled to 0" in found.message


def test_a_scheduler_that_has_only_just_been_made_is_not_judged(world, examine):
    world.deployment(SCHEDULER, {"image": "python"})
    world.patch("Deployment", SCHEDULER, status={"readyReplicas": 0, "availableReplicas": 0})
    assert one(examine(), "runners.scheduler").status == "skipped"
