"""What doctor says about the built images. The answers are checked against botocore's models."""

from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.stub import Stubber

from eks_runners.doctor import GROUPS, images
from eks_runners.doctor.aws import Aws
from eks_runners.doctor.site import Site
from eks_runners.settings import Settings

POOLS = {name: {"scope": "acme/widgets", "tools": name != "bare"} for name in ("api", "bare", "web")}
SETTINGS = Settings(stack="dev", name="ci", region="eu-west-1", pools=POOLS)


@pytest.fixture(scope="module")
def clients():
    return {name: boto3.Session("x", "x", region_name="eu-west-1").client(name) for name in ("codebuild", "ecr")}


def ago(days):
    return datetime.now(UTC) - timedelta(days=days, minutes=1)


def ask(clients, check_id, *answers):
    aws = Aws("eu-west-1")
    aws._client = clients.get
    site = Site(kube=None, aws=aws, cluster_name=None, settings=SETTINGS, offline=True, mint_tokens=False)
    with Stubber(clients["codebuild"]) as codebuild, Stubber(clients["ecr"]) as ecr:
        for operation, answer in answers:
            (ecr if operation == "describe_images" else codebuild).add_response(operation, answer)
        (chain,) = (each for each in images.chains(site) if check_id in each.links)
        (check,) = chain.walk()
    assert "images" in GROUPS["runners"]
    assert check.subject == "api, web"
    return check


@pytest.mark.parametrize(
    ("days", "status", "said"),
    [(7, "ok", "7 days ago"), (8, "warn", "weekly build"), (30, "fail", "GitHub refuses"), (None, "fail", "no image")],
)
def test_the_images_age(clients, days, status, said):
    found = [{"imageTags": ["latest"], "imagePushedAt": ago(days)}] if days else []
    answers = ("batch_get_projects", {"projects": [{}]}), ("describe_images", {"imageDetails": found})
    check = ask(clients, "runners.tools-image", *answers)
    assert (check.status, said in check.message) == (status, True)
    assert status == "ok" or check.fix.startswith("aws codebuild start-build --project-name ci-tools-")


def test_a_recipe_that_is_not_deployed(clients):
    check = ask(clients, "runners.tools-image", ("batch_get_projects", {"projects": []}))
    assert (check.status, check.fix) == ("fail", "pulumi up --refresh --stack dev")


@pytest.mark.parametrize(
    ("statuses", "status"),
    [(["IN_PROGRESS", "FAILED", "SUCCEEDED"], "warn"), (["SUCCEEDED", "FAILED"], "ok"), (["IN_PROGRESS"], "ok")],
)
def test_the_last_build_that_has_ended(clients, statuses, status):
    phases = [{"contexts": [{"message": ""}]}, {"contexts": [{"message": "exit status 100"}]}]
    builds = [
        {"id": f"ci:{week}", "buildStatus": each, "startTime": ago(7 * week), "phases": phases}
        for week, each in enumerate(statuses)
    ]
    ids = {"ids": [build["id"] for build in builds]}
    answers = ("list_builds_for_project", ids), ("batch_get_builds", {"builds": builds[::-1]})
    check = ask(clients, "runners.tools-build", *answers)
    assert check.status == status
    if status == "warn":
        assert check.message.endswith("ended as FAILED: exit status 100")
        assert "--log-stream-names 1 --since 8d" in check.fix
