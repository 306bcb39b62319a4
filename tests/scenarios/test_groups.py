"""A stack with a group under the real engine, and the Terraform GitHub provider applying it to the sandbox's GitHub."""

import json
from pathlib import Path

import pytest

from eks_runners.review.preview import read_preview
from eks_runners.sandbox import programs
from eks_runners.sandbox.deployment import Deployment, PulumiError
from eks_runners.spec.groups import GROUP as TYPE
from eks_runners.testing.github import repository_id
from tests.changes.rows import as_config
from tests.groups.support import RELEASE, settings
from tests.review.support import said


def test_a_groups_life(empty_servers, charts, tmp_path):
    try:
        programs.install(programs.GITHUB)
    except programs.Unavailable as reason:
        pytest.skip(str(reason).splitlines()[0])

    def order(steps):
        (group,), (runners,) = (
            [s for s in steps if s.type == TYPE],
            [s for s in steps if s.name.endswith("deploy-runners")],
        )
        return group, runners

    (tmp_path / "__main__.py").write_text((Path(__file__).parents[2] / "infra/policy/__main__.py").read_text())
    (tmp_path / "PulumiPolicy.yaml").write_text("runtime: python\n")
    with Deployment(empty_servers, as_config(settings()), charts=charts) as stack:
        stack.env["GITHUB_TOKEN"] = "of-the-workflow"
        groups = stack.github.groups("acme")
        groups.append({"id": 7, "name": "Test-Deploy"})
        with pytest.raises(PulumiError, match="did not make; choose another name") as refusal:
            stack.up()
        assert [step.type for step in refusal.value.operations if not step.type.startswith("pulumi:")] == []
        groups.pop()

        group, runners = order(stack.up("--policy-pack", tmp_path))
        assert group.finished < runners.started
        assert groups[1] == {
            "id": 2,
            "name": "test-deploy",
            "default": False,
            "visibility": "selected",
            "selected_repository_ids": [repository_id("acme/site")],
            "allows_public_repositories": False,
            "restricted_to_workflows": True,
            "selected_workflows": [RELEASE],
        }
        state = stack.pulumi("stack", "export").stdout
        assert "PRIVATE KEY" not in state
        assert "of-the-workflow" not in stack.pulumi("stack", "export", "--show-secrets").stdout

        stack.configure(as_config({"pools": settings({"repositories": ["site", "api"]})["pools"]}))
        change = read_preview(json.dumps(stack.preview(), indent=1))
        assert [step.resource.type for step in change.steps.values()] == [TYPE]
        assert "the repository `acme/api`\nevery workflow" in said(change)["trust-widened"]
        stack.up()
        assert (len(groups[1]["selected_repository_ids"]), groups[1]["restricted_to_workflows"]) == (2, False)
        assert set(stack.preview()["changeSummary"]) == {"same"}

        group, runners = order(stack.destroy())
        assert runners.finished < group.started
        assert [each["name"] for each in groups] == ["Default"]
