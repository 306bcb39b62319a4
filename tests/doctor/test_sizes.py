"""A stack's pool with sizes: each size is examined, and what they share is examined once."""

from fnmatch import fnmatchcase

import pytest
import yaml

from eks_runners.settings import Pool
from eks_runners.settings.names import SIZE_LABEL
from eks_runners.spec.stack_file import open_stack
from tests.doctor.diagnosis import names, one, run, trouble
from tests.doctor.test_nodes import vpc_cni
from tests.doctor.world import CLUSTER, ROLE_ARN, arn, injected, merged
from tests.graphs import APP, both_controllers, stack

NAMESPACE, ROLE = "runners-dev-web", f"{CLUSTER}-pool-web"
WEB = {"scope": "acme/widgets", "sizes": {"large": {"cpu": 8}, "arm": {"arch": "arm64"}}}
SUBJECTS = {"web", "web/arm", "web/large"}
KINDS = {"community": "RunnerDeployment", "scale-set": "AutoscalingRunnerSet"}


@pytest.fixture
def settings(world, tmp_path, controller):
    """Of a stack whose pool `web` is deployed and healthy."""
    world.namespace(NAMESPACE)
    world.role(ROLE, world.statement(f"system:serviceaccount:{NAMESPACE}:runner"))
    world.put("ServiceAccount", f"{NAMESPACE}/runner", metadata={"annotations": {ROLE_ARN: arn(ROLE)}})
    world.credential(f"{NAMESPACE}/github", **world.app())
    for size in (None, *WEB["sizes"]):
        name = f"dev-web-{size}" if size else "dev-web"
        change = {
            "metadata": {"labels": {SIZE_LABEL: size} if size else {}},
            "spec": {"template": {"spec": injected(ROLE)}},
        }
        if controller == "community":
            change["spec"]["template"]["spec"]["labels"] = [name]
            healthy = world.objects["RunnerDeployment", "build/build"]
        else:
            healthy = world.objects["AutoscalingRunnerSet", "deploy/deploy"]
            labels = {"actions.github.com/scale-set-name": name, "actions.github.com/scale-set-namespace": NAMESPACE}
            listener = merged(world.objects["Pod", "arc/deploy-listener"], {"metadata": {"labels": labels}})
            world.put("Pod", f"arc/{name}-listener", **listener)
        world.put(KINDS[controller], f"{NAMESPACE}/{name}", **merged(healthy, change))
    config = {"name": CLUSTER, "github": APP, "pools": {"web": WEB | {"controller": controller}}}
    config = {"aws:region": "eu-west-1"} | {f"eks-runners:{key}": value for key, value in config.items()}
    (tmp_path / "Pulumi.dev.yaml").write_text(yaml.safe_dump({"config": config}))
    return open_stack(str(tmp_path / "Pulumi.dev.yaml")).settings


@both_controllers
def test_every_size_is_examined_and_what_they_share_only_once(settings):
    checks = run(settings)
    assert trouble(checks) == []
    for check_id in ("identity.injection", "identity.node-role", "github.runs-on", "runners.pending"):
        assert {check.subject for check in checks if check.id == check_id} == SUBJECTS
    assert '"dev-web-large"' in one(checks, "github.runs-on", "web/large").message
    for check_id in ("identity.trust", "identity.exclusive", "github.credential", "github.exposure"):
        assert (one(checks, check_id).subject, one(checks, check_id).status) == ("web", "ok")


@both_controllers
@pytest.mark.parametrize(("name", "subject"), [("dev-web-large", "web/large"), ("dev-web", "web")])
def test_a_missing_label_is_named_and_no_other_stands_in_for_it(world, settings, controller, name, subject):
    world.remove(KINDS[controller], f"{NAMESPACE}/{name}")
    checks = run(settings)
    assert [(check.id, check.subject) for check in trouble(checks)] == [("runners.pool", subject)]
    assert one(checks, "github.credential", "web").status == "ok"


@pytest.mark.parametrize("controller", ["scale-set"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [("ServiceAccount", f"{NAMESPACE}/runner"), ("Secret", f"{NAMESPACE}/github"), ("Deployment", "arc/scale-set")],
)
def test_a_fault_in_what_sizes_share_fails_once(world, settings, kind, name):
    world.remove(kind, name)
    assert [check.subject for check in trouble(run(settings))] == ["web"]


@pytest.mark.parametrize("controller", ["community"])
def test_a_size_that_runs_as_another_account(world, settings):
    world.template("RunnerDeployment", f"{NAMESPACE}/dev-web-arm", serviceAccountName="default")
    assert names("fail", "identity.service-account", checks=run(settings)).subject == "web/arm"


@pytest.mark.parametrize("controller", ["scale-set"])
@pytest.mark.parametrize(("name", "size"), [("dev-web", None), ("dev-web-large", "large")])
def test_the_cure_for_an_outdated_scale_set_replaces_its_release_alone(world, settings, name, size):
    world.patch("AutoscalingRunnerSet", f"{NAMESPACE}/{name}", status={"phase": "Outdated"})
    check = names("fail", "runners.outdated", "\npulumi up --stack dev --replace ", checks=run(settings))
    releases = stack(pools={"web": WEB | {"controller": "scale-set"}}).all("Release")
    (release,) = (each for each in releases if fnmatchcase(each.urn, check.fix.split()[-1].strip("'")))
    assert release.inputs["values"].get("labels", {}).get(SIZE_LABEL) == size
    assert release.inputs["values"]["runnerScaleSetName"] == name


@pytest.mark.parametrize("controller", ["community"])
def test_a_queued_job_may_ask_for_a_sizes_architecture(world, settings):
    world.github.jobs = [["self-hosted", "arm64", "dev-web-arm"], ["dev-web-large"]]
    assert one(run(settings, only=["github"]), "github.queued-jobs").status == "ok"


@pytest.mark.parametrize("controller", ["scale-set"])
def test_a_paused_size_is_a_warning_and_one_that_a_newer_controller_deleted_says_so(world, settings, tmp_path):
    file = tmp_path / "Pulumi.dev.yaml"
    file.write_text(file.read_text().replace("cpu: 8", "paused: true"))
    world.patch("AutoscalingRunnerSet", f"{NAMESPACE}/dev-web-large", spec={"maxRunners": 0})
    names("warn", "runners.scaling", "paused", checks=run(open_stack(str(file)).settings, only=["runners"]))
    world.remove("AutoscalingRunnerSet", f"{NAMESPACE}/dev-web-arm")
    world.container("arc/scale-set", image="controller:0.99.0")
    assert "0.99.0 deletes scale sets" in one(run(settings, only=["runners"]), "runners.pool").message


@pytest.mark.parametrize("controller", ["community"])
def test_the_cure_for_a_stacks_own_cni_is_its_setting(world, settings):
    vpc_cni(world, "v1.21.1", "true")
    names("warn", "runners.network-policy", "cluster.cniVersion", checks=run(settings, only=["runners"]))


@pytest.mark.parametrize("controller", ["scale-set"])
def test_a_group_that_the_stack_makes_is_compared_and_mended_in_the_settings(world, settings):
    made = Pool(scope="acme", controller="scale-set", group={"name": "deploy", "repositories": ["gears"]})
    grouped = settings.replace(pools={"web": settings.pools["web"].replace(scope=made.scope, group=made.group)})
    world.github.selected = ["acme/gears"]
    assert one(run(grouped, only=["github"]), "github.group-settings").status == "ok"
    world.credential(f"{NAMESPACE}/github", **world.app(github_app_id="1 2"))
    assert one(run(grouped, only=["github"]), "github.credential", "web").fix.endswith("pulumi up --stack dev")
