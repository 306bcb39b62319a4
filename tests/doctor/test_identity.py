import pytest

from tests.doctor.diagnosis import cured, names, one, run, trouble
from tests.doctor.world import HOOK_RULES, ROLE_ARN, arn, document, injected

BUILD = "system:serviceaccount:build:runner"
POD = ("build", "build-abcde-0", "runner-deployment-name")
PLAIN = {"containers": [{"name": "runner", "image": "runner"}], "volumes": None}
DISCOVERY = ".well-known/openid-configuration"


def test_a_private_discovery_bucket_is_reported_apart_from_the_provider_and_the_mount(world):
    del world.github.documents[DISCOVERY]
    checks = run()
    names("fail", "identity.discovery", "403", checks=checks)
    assert one(checks, "identity.keys").status == "skipped"
    assert one(checks, "identity.provider").status == one(checks, "identity.injection", "build/build").status == "ok"


def test_a_discovery_document_of_another_issuer(world):
    world.github.documents[DISCOVERY]["issuer"] = "https://other.example"
    names("fail", "identity.discovery", "other.example")


def test_published_keys_that_are_not_the_clusters(world):
    world.github.documents["keys"]["keys"][0]["kid"] = "of-an-earlier-cluster"
    names("fail", "identity.keys", "/openid/v1/jwks")


def test_a_missing_provider_fails_once_and_skips_the_trust_policies(world):
    world.remove_provider()
    checks = run()
    assert {check.status for check in checks if check.id == "identity.trust"} == {"skipped"}
    cured(world, names("fail", "identity.provider", world.issuer, checks=checks))


def test_a_provider_for_another_audience(world):
    world.remove_provider()
    world.create_provider("sts.amazonaws.com.cn")
    names("fail", "identity.audience", "add-client-id-to-open-id-connect-provider", "sts.amazonaws.com.cn")


def test_the_audience_of_a_self_installed_webhook_counts(world):
    world.remove("Pod", "build/build-abcde-0")
    world.deployment(
        "arc/pod-identity-webhook", {"image": "webhook", "command": ["/webhook", "--token-audience=amazonaws.com"]}
    )
    names("fail", "identity.audience", "tokens are for amazonaws.com")


@pytest.mark.parametrize(
    ("subject", "evidence"),
    [("system:serviceaccount:default:runner", "default:runner"), ("system:serviceaccount:build:*", "StringLike")],
)
def test_a_trust_policy_for_another_subject(world, subject, evidence):
    world.trust("build", world.statement(subject), world.statement("someone-else"))
    check = names("fail", "identity.trust", BUILD, evidence)
    assert "someone-else" in check.fix  # The cure keeps what others rely on.
    cured(world, check)


def test_the_providers_arn_as_the_condition_key(world):
    world.trust("build", world.statement(BUILD, Condition={"StringEquals": {f"{world.provider}:sub": BUILD}}))
    names("fail", "identity.trust", "no such key")


def test_a_deny_outweighs_the_allow(world):
    world.trust(
        "build", world.statement(BUILD), world.statement("*:build:*", "StringLike", Effect="Deny", Sid="Frozen")
    )
    names("fail", "identity.trust", "Frozen denies", "remove that Deny")


def test_lists_patterns_and_several_statements_pass(world):
    service = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    world.trust("build", service, world.statement(["other", "system:serviceaccount:build:run*"], "StringLike"))
    checks = run(only=["identity"])
    assert (one(checks, "identity.trust", "build/build").status, trouble(checks)) == ("ok", [])


def test_a_condition_that_only_aws_can_judge_is_skipped(world):
    world.trust("build", world.statement(BUILD, Condition={"StringEquals": {"aws:SourceVpc": "vpc-1"}}))
    check = one(run(only=["identity"]), "identity.trust", "build/build")
    assert (check.status, "aws:SourceVpc" in check.message) == ("skipped", True)


@pytest.mark.parametrize(("pattern", "status"), [("*", "fail"), ("*:runner", "fail"), ("*:build:*", "warn")])
def test_a_trust_policy_that_admits_strangers(world, pattern, status):
    world.trust("build", world.statement(pattern, "StringLike"))
    cured(world, names(status, "identity.exclusive", "also admits"))


def test_minted_tokens_are_admitted_for_the_pool_and_refused_for_others(world):
    options = {"only": ["identity"], "offline": True, "mint_tokens": True}
    checks = run(**options)
    assert one(checks, "identity.trust", "build/build").message.endswith(f"admits a minted token of {BUILD}")
    assert "refuses a minted token" in one(checks, "identity.exclusive", "build/build").message
    world.trust("build", world.statement("system:serviceaccount:build:other"))
    names("fail", "identity.trust", checks=run(**options))


def test_a_namespace_that_is_being_deleted_does_not_hide_a_wide_trust_policy(world):
    """Kubernetes mints no token there, and its name sorts first."""
    world.namespace("abandoned")
    world.put("ServiceAccount", "abandoned/runner", metadata={"finalizers": ["example.com/stuck"]})
    world.call("DELETE", "/api/v1/namespaces/abandoned")
    world.trust("build", world.statement("*", "StringLike"))
    names("fail", "identity.exclusive", "also admits", checks=run(only=["identity"], offline=True, mint_tokens=True))


def test_a_missing_service_account(world):
    world.remove("ServiceAccount", "build/runner")
    names("fail", "identity.service-account", "create serviceaccount runner")


def test_a_misspelt_annotation(world):
    world.put("ServiceAccount", "build/runner", metadata={"annotations": {"eks.amazonaws.com/role_arn": arn("build")}})
    cured(world, names("fail", "identity.annotation", "role_arn"))


def test_a_pool_without_a_role_is_only_a_warning(world):
    world.put("ServiceAccount", "build/runner")
    names("warn", "identity.annotation", ROLE_ARN)


@pytest.mark.parametrize(("role", "evidence"), [("gone", "create-role"), ("path/build", "full ARN")])
def test_an_annotation_that_names_no_role(world, role, evidence):
    world.remove("Pod", "build/build-abcde-0")
    world.put("ServiceAccount", "build/runner", metadata={"annotations": {ROLE_ARN: arn(role)}})
    names("fail", "identity.role", evidence)


def test_a_namesake_in_this_account_does_not_stand_in_for_another_accounts_role(world):
    world.remove("Pod", "build/build-abcde-0")
    elsewhere = "arn:aws:iam::444455556666:role/build"
    world.put("ServiceAccount", "build/runner", metadata={"annotations": {ROLE_ARN: elsewhere}})
    check = one(run(only=["identity"]), "identity.role", "build/build")
    assert (check.status, "another account" in check.message) == ("skipped", True)


@pytest.mark.parametrize(
    ("change", "evidence"),
    [
        ({"spec": PLAIN}, "no pod-identity webhook"),
        (
            {"spec": PLAIN, "metadata": {"annotations": {"eks.amazonaws.com/skip-containers": "runner"}}},
            "skip-containers",
        ),
        ({"spec": injected("an-earlier-role")}, "an-earlier-role"),
        ({"spec": {"volumes": [{"name": "aws-iam-token", "emptyDir": {}}]}}, "no token mounted"),
    ],
)
def test_pods_that_lack_the_role(world, change, evidence):
    world.pod(*POD, **change)
    names("fail", "identity.injection", evidence, "delete pod build-abcde-0")


def test_a_controller_too_old_for_irsa_explains_the_pod_loop(world):
    world.container("arc/community", image="summerwind/actions-runner-controller:v0.14.0")
    runner = {"kind": "Runner", "namespace": "build", "name": "build-abcde-0"}
    world.put("Event", "build/loop", involvedObject=runner, reason="PodCreated", count=40)
    names("fail", "identity.controller-version", "v0.15.0")


def test_a_work_volume_without_fs_group(world):
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
    world.template(
        "AutoscalingRunnerSet", "deploy/deploy", volumes=[{"name": "work", "ephemeral": {"volumeClaimTemplate": claim}}]
    )
    cured(world, names("fail", "identity.fs-group", "1001"))


def test_only_a_community_image_on_ubuntu_20_04_has_another_user(world):
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
    volumes = [{"name": "work", "ephemeral": {"volumeClaimTemplate": claim}}]
    containers = [{"name": "runner", "image": "registry.example/runner:ubuntu-20.04"}]
    world.template("AutoscalingRunnerSet", "deploy/deploy", volumes=volumes, containers=containers)
    world.template("RunnerDeployment", "build/build", volumes=volumes, containers=containers)
    checks = run(only=["identity"])
    assert "1001" in one(checks, "identity.fs-group", "deploy/deploy").fix
    assert "1000" in one(checks, "identity.fs-group", "build/build").fix


def test_a_role_that_only_the_pod_template_names_is_examined(world):
    world.put("ServiceAccount", "build/runner")
    world.template("RunnerDeployment", "build/build", env=[{"name": "AWS_ROLE_ARN", "value": arn("build")}])
    assert one(run(only=["identity"]), "identity.trust", "build/build").status == "ok"


def test_dind_is_told_what_nested_containers_need(world):
    world.template("RunnerDeployment", "build/build", dockerEnabled=None, securityContext={"fsGroup": 1001})
    names(
        "warn",
        "identity.nested-containers",
        "-e AWS_ROLE_ARN",
        "-v /var/run/secrets/eks.amazonaws.com/",
        "--group-add 1001",
    )
    world.template(
        "RunnerDeployment", "build/build", env=[{"name": "EKS_RUNNERS_CONTAINER_ENV", "value": "AWS_ROLE_ARN"}]
    )
    assert trouble(run(only=["identity"])) == []


def test_job_pods_are_followed_through_the_hook_template(world):
    world.template("RunnerDeployment", "build/build", containerMode="kubernetes")
    world.allow("build/runner", HOOK_RULES)
    names("warn", "identity.job-pods", "default")
    world.put("ServiceAccount", "build/job", metadata={"annotations": {ROLE_ARN: arn("build")}})
    world.put("ConfigMap", "build/hook", data={"pod.yaml": "spec: {serviceAccountName: job}"})
    world.template(
        "RunnerDeployment",
        "build/build",
        env=[{"name": "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE", "value": "/hook/pod.yaml"}],
        volumeMounts=[{"name": "hook", "mountPath": "/hook"}],
        volumes=[{"name": "hook", "configMap": {"name": "hook"}}],
    )
    assert names("fail", "identity.trust", "build:job").subject == "build/build (job pods)"


def test_a_role_that_job_pods_get_from_the_default_account_must_trust_it(world):
    world.template("RunnerDeployment", "build/build", containerMode="kubernetes")
    annotate = ("annotate", "--namespace=build", "serviceaccount", "default")
    world.servers.kubectl(*annotate, f"{ROLE_ARN}={arn('build')}")
    world.undo.callback(world.servers.kubectl, *annotate, f"{ROLE_ARN}-")
    found = names("fail", "identity.trust", "build:default", checks=run(only=["identity"]))
    assert found.subject == "build/build (job pods)"


@pytest.mark.parametrize(("options", "evidence"), [({"hops": 2}, "hop limit of 2"), ({"tokens": "optional"}, "IMDSv1")])
def test_nodes_that_let_pods_reach_their_role(world, options, evidence):
    instance = world.node("open", **options)
    cured(world, names("fail", "identity.node-role", instance, evidence))


def test_an_open_node_that_runners_cannot_land_on_passes(world):
    world.node("system", hops=2, spec={"taints": [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]})
    assert trouble(run(only=["identity"])) == []


def test_the_host_network_reaches_the_node_role(world):
    world.template("AutoscalingRunnerSet", "deploy/deploy", hostNetwork=True)
    cured(world, names("fail", "identity.node-role", "host's network"))


def test_with_no_node_the_karpenter_node_class_is_judged(world):
    world.template("RunnerDeployment", "build/build", nodeSelector={"pool": "build"})
    assert one(run(only=["identity"]), "identity.node-role", "build/build").status == "skipped"
    world.node_pool("build", metadataOptions={"httpPutResponseHopLimit": 2})
    cured(world, names("fail", "identity.node-role", "EC2NodeClass build"))


def test_a_chained_role_must_trust_the_pools_role(world):
    world.role("release", {"Effect": "Allow", "Principal": {"AWS": arn("deploy")}, "Action": "sts:AssumeRole"})
    grant = document([{"Effect": "Allow", "Action": "sts:AssumeRole", "Resource": arn("release")}])
    policy = world.iam.create_policy(PolicyName="chain", PolicyDocument=grant)["Policy"]["Arn"]
    world.undo.callback(world.iam.delete_policy, PolicyArn=policy)
    world.iam.attach_role_policy(RoleName="build", PolicyArn=policy)
    world.undo.callback(world.iam.detach_role_policy, RoleName="build", PolicyArn=policy)
    cured(world, names("fail", "identity.chained", arn("release")))
    world.iam.put_role_policy(RoleName="deploy", PolicyName="chain", PolicyDocument=grant)
    world.undo.callback(world.iam.delete_role_policy, RoleName="deploy", PolicyName="chain")
    cured(world, names("warn", "identity.chained", "sts:TagSession"))
