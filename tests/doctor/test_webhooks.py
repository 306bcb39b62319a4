import pytest

from tests.doctor.diagnosis import cured, names, one, run, trouble
from tests.doctor.world import self_signed, webhook

DOWN = {"availableReplicas": 0, "readyReplicas": 0}


def test_a_configuration_that_outlived_its_install(world):
    hook = webhook("mutate.runner.actions.summerwind.dev", "arc/webhook-service", "actions.summerwind.dev", "runners")
    world.put("MutatingWebhookConfiguration", "earlier", webhooks=[hook])
    cured(world, names("fail", "webhooks.service", "webhook-service", "delete mutatingwebhookconfiguration/earlier"))


def test_a_controller_that_is_down_fails_once(world):
    world.service("arc/arc-webhook", "community", 9443, ready=False)
    world.patch("Deployment", "arc/community", status=DOWN)
    checks = run()
    names("fail", "webhooks.endpoints", "no ready endpoint", checks=checks)
    assert one(checks, "webhooks.security-group", "arc/arc-webhook").status == "skipped"


def test_opening_the_services_port_does_not_open_the_pods(world):
    world.ingress(9443, allow=False)
    names(
        "fail",
        "webhooks.security-group",
        f"--group-id {world.nodes} --protocol tcp --port 9443 --source-group {world.control_plane}",
    )


def test_a_rule_on_a_group_that_the_node_does_not_have_counts_for_nothing(world):
    other = world.ec2.create_security_group(GroupName="other", Description="other", VpcId=world.vpc)["GroupId"]
    world.node(groups=[other])
    names("fail", "webhooks.security-group", other)


@pytest.mark.parametrize(
    ("cidr", "status"), [("10.0.0.0/16", "ok"), ("10.0.0.0/24", "skipped"), ("10.1.0.0/16", "fail")]
)
def test_an_address_range_must_cover_the_control_planes_subnets(world, cidr, status):
    world.ingress(9443, allow=False)
    world.ingress(9443, IpRanges=[{"CidrIp": cidr}])
    assert one(run(only=["webhooks"]), "webhooks.security-group", "arc/arc-webhook").status == status


def test_a_self_managed_control_plane_is_found_among_the_nodes(world):
    labels = {"node-role.kubernetes.io/control-plane": ""}
    world.node("master", groups=[world.control_plane], metadata={"labels": labels})
    assert trouble(run(context="sandbox")) == []
    world.ingress(9443, allow=False)
    names("fail", "webhooks.security-group", "9443", checks=run(context="sandbox"))


def test_a_pod_on_an_overlay_network(world):
    world.service("arc/arc-webhook", "community", 9443, address="192.168.7.7")
    names("fail", "webhooks.security-group", "outside the VPC", "hostNetwork")


def test_a_service_that_forwards_to_another_port(world):
    world.patch("Service", "arc/arc-webhook", spec={"ports": [{"name": "https", "port": 443, "targetPort": 8443}]})
    cured(world, names("fail", "webhooks.port", "8443", "9443"))


@pytest.mark.parametrize(
    ("served", "trusted", "status", "evidence"),
    [
        (self_signed("controller-abc12"), None, "fail", "valid for controller-abc12, not arc-webhook.arc.svc"),
        (self_signed(until=-1), None, "fail", "expired"),
        (self_signed(), self_signed(), "fail", "did not sign"),
        (self_signed(until=3), None, "warn", "has not been renewed"),
    ],
    ids=["name", "expired", "authority", "expiring"],
)
def test_certificates(world, served, trusted, status, evidence):
    world.certificate(served, trusted)
    names(status, "webhooks.certificate", evidence)


def test_an_unissued_certificate_explains_the_controller_that_cannot_start(world):
    condition = {"type": "Ready", "status": "False", "message": "Issuing certificate as Secret does not exist"}
    world.patch("Certificate", "arc/arc-serving-cert", status={"conditions": [condition]})
    world.remove("Secret", "arc/arc-serving-cert")
    world.patch("Deployment", "arc/community", status=DOWN)
    names("fail", "webhooks.cert-manager", "Secret does not exist")


def test_cert_manager_being_down_fails_once(world):
    world.service("cert-manager/cert-manager-webhook", "webhook", 10250, ready=False)
    world.patch("Deployment", "cert-manager/cainjector", status=DOWN)
    names("fail", "webhooks.cert-manager", "cainjector")


def test_a_fail_closed_pod_webhook_without_an_endpoint(world):
    world.service("arc/pod-identity-webhook", "identity", 443, ready=False)
    hook = webhook("pod-identity-webhook.amazonaws.com", "arc/pod-identity-webhook", "", "pods")
    world.put("MutatingWebhookConfiguration", "pod-identity-webhook", webhooks=[hook])
    cured(world, names("fail", "webhooks.pod-admission", "pod-identity-webhook.amazonaws.com"))


def test_without_eks_an_unknown_control_plane_and_an_overlay_are_not_judged(world):
    def found():
        check = one(run(context="sandbox", only=["webhooks"]), "webhooks.security-group", "arc/arc-webhook")
        return f"{check.status}: {check.message}"

    assert found().startswith("skipped: the control plane is neither known")
    world.node(
        "master", groups=[world.control_plane], metadata={"labels": {"node-role.kubernetes.io/control-plane": ""}}
    )
    world.service("arc/arc-webhook", "community", 9443, address="192.168.7.7")
    assert found().startswith("skipped: the pod's address 192.168.7.7 is on an overlay")
