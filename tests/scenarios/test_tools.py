"""The AWS resources of the images and of monitoring, made by the real provider."""

import json

from eks_runners.sandbox.deployment import Deployment
from tests.graphs import BUILD

MANIFEST = {"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "layers": []}


def config(issuer, tools, **more):
    pool = BUILD | {"controller": "scale-set"}
    pools = {"changing": pool | {"tools": tools}, "steady": pool | {"tools": True, "arch": "arm64"}}
    existing = {"context": "sandbox", "issuer": issuer}
    settings = {"cluster": {"existing": existing}, "pools": pools, "verify": False, "monitoring": True, **more}
    return {"aws:region": "eu-west-1"} | {f"eks-runners:{key}": value for key, value in settings.items()}


def test_runners_move_to_a_new_image_between_its_build_and_the_old_ones_removal(empty_servers, charts):
    with Deployment(empty_servers, config(empty_servers.issuer, True), charts=charts) as stack:
        ecr, codebuild, logs, events, iam = map(stack.aws, ("ecr", "codebuild", "logs", "events", "iam"))
        stack.up()
        old, steady = sorted(each["repositoryName"] for each in ecr.describe_repositories()["repositories"])
        for name in (old, steady):
            ecr.put_image(repositoryName=name, imageManifest=json.dumps(MANIFEST), imageTag="latest")

        stack.configure(config(empty_servers.issuer, {"packages": ["libpq-dev"]}, tags={"team": "ci"}))
        done = stack.up("--refresh")

        def only(op, kind):
            (found,) = [each for each in done if (each.op, each.type.rpartition(":")[2]) == (op, kind)]
            return found

        moved = only("update", "Release")
        assert only("create", "Job").finished < moved.started
        assert moved.finished < only("delete", "Repository").started
        assert len(projects := codebuild.list_projects()["projects"]) == 2
        assert old not in projects
        assert codebuild.batch_get_projects(names=[steady])["projects"][0]["tags"] == [{"key": "team", "value": "ci"}]

        cloudwatch = stack.aws("cloudwatch")
        alarms = cloudwatch.describe_alarms()["MetricAlarms"]
        assert len(alarms) == 2 * 4 + 3
        assert cloudwatch.list_tags_for_resource(ResourceARN=alarms[0]["AlarmArn"])["Tags"][0]["Value"] == "ci"
        assert not [each for each in done if each.op == "update" and each.type.endswith(":Dashboard")]

        stack.destroy()
        assert cloudwatch.describe_alarms()["MetricAlarms"] == cloudwatch.list_dashboards()["DashboardEntries"] == []
        assert ecr.describe_repositories()["repositories"] == codebuild.list_projects()["projects"] == []
        assert logs.describe_log_groups()["logGroups"] == events.list_rules()["Rules"] == []
        assert [role["RoleName"] for role in iam.list_roles()["Roles"] if "tools" in role["RoleName"]] == []
