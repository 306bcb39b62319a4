"""Each policy rule stops what it names, and lets through whatever the settings can make."""

import json
from pathlib import Path

import pytest

from eks_runners.graph import UNKNOWN, Graph, Resource
from eks_runners.review import violations
from eks_runners.testing import run_stack
from tests.graphs import BUILD, both_phases, every_mode_stack, iam_role, runners, stack, with_pool
from tests.review.support import edited, in_statement, without

STACKS = sorted((Path(__file__).parents[2] / "stacks").glob("Pulumi.*.yaml"))
EXISTING_EKS = {"cluster": {"existing": {"name": "shared", "nodeSecurityGroupIds": ["sg-0123456789abcdef0"]}}}
VARIANTS = {
    "existing": EXISTING_EKS,
    "not-eks": {"cluster": {"existing": {"issuer": "https://issuer.example.com", "context": "home"}}},
    "managed": {"cluster": {"nodes": "managed"}},
    "company": {
        "logs": True,
        "network": {"endpoints": ["sts"]},
        "cluster": {"endpoint": "private", "privateAccessCidrs": ["10.0.0.0/8"]},
    },
}


def broken(graph):
    return [finding.rule for finding in violations(graph)]


@pytest.mark.parametrize("path", STACKS, ids=lambda path: path.stem)
def test_the_shipped_stacks_pass(path):
    assert violations(run_stack(path)) == []


@pytest.mark.parametrize("variant", VARIANTS)
def test_other_kinds_of_stack_pass(variant):
    assert violations(stack(VARIANTS[variant])) == []


@both_phases
def test_every_container_mode_passes(preview):
    assert violations(every_mode_stack(preview)) == []


def claim(statement, name):
    return next(key for key in statement["Condition"]["StringEquals"] if key.endswith(name))


def move(name, operator, value=None):
    def change(statement):
        key = claim(statement, name)
        old = statement["Condition"]["StringEquals"].pop(key)
        statement["Condition"].setdefault(operator, {})[key] = value or old

    return change


LOOSE_TRUST = {
    "no conditions": lambda s: s.pop("Condition"),
    "no subject": lambda s: s["Condition"]["StringEquals"].pop(claim(s, ":sub")),
    "no audience": lambda s: s["Condition"]["StringEquals"].pop(claim(s, ":aud")),
    "a whole namespace": move(":sub", "StringLike", "system:serviceaccount:build:*"),
    "one wildcard among names": move(":sub", "StringLike", ["system:serviceaccount:a:b", "system:serviceaccount:a:?"]),
    "negated": move(":sub", "StringNotEquals"),
    "true when the key is absent": move(":sub", "ForAllValues:StringEquals"),
    "anyone": lambda s: s.update(Principal="*"),
    "a whole account": lambda s: (s.pop("Condition"), s.update(Principal={"AWS": "arn:aws:iam::111122223333:root"})),
}


@pytest.mark.parametrize("how", LOOSE_TRUST)
def test_loose_trust_is_a_finding(how):
    role = iam_role(stack(), "pool-build-iam")
    found = violations(edited(stack(), role, in_statement("assumeRolePolicy", LOOSE_TRUST[how])))
    assert {(finding.rule, finding.urn) for finding in found} == {("exact-trust", role.urn)}


def own(type_, **inputs):
    """A resource of the user's own program."""
    return Resource(urn=f"urn:pulumi:dev::p::{type_}::mine", type=type_, name="mine", inputs=inputs)


@pytest.mark.parametrize(
    ("issuer", "rules"),
    [("token.actions.githubusercontent.com", set()), ("oidc.eks.eu-west-1.amazonaws.com/id/AB", {"exact-trust"})],
)
def test_a_users_own_role_is_judged_only_if_it_trusts_a_cluster(issuer, rules):
    principal = {"Federated": f"arn:aws:iam::111122223333:oidc-provider/{issuer}"}
    trust = {"Statement": {"Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity", "Principal": principal}}
    admin = ["arn:aws:iam::aws:policy/AdministratorAccess"]
    role = own("aws:iam/role:Role", assumeRolePolicy=json.dumps(trust), managedPolicyArns=admin)
    assert set(broken(Graph((role,)))) == rules


@pytest.mark.parametrize(
    ("statement", "is_admin"),
    [
        ({"Action": "*", "Resource": "*"}, True),
        ({"Action": "IAM:*", "Resource": "arn:aws:iam::123456789012:role/*"}, True),
        ({"Action": "iam:Put*", "Resource": "*"}, True),
        ({"NotAction": "iam:*", "Resource": "*"}, True),
        ({"Action": "*", "NotResource": "arn:aws:s3:::secrets"}, True),
        ({"Action": "*", "Resource": "*", "Effect": "Deny"}, False),
        ({"Action": "iam:Get*", "Resource": "*"}, False),
        ({"Action": "s3:*", "Resource": "arn:aws:s3:::cache/*"}, False),
    ],
)
def test_administrator_rights_on_a_pool(statement, is_admin):
    policy = json.dumps({"Statement": [{"Effect": "Allow"} | statement]})
    graph = edited(stack(), stack().one("RolePolicy", "build-iam-policy"), lambda inputs: inputs.update(policy=policy))
    assert broken(graph) == ["no-admin-runner"] * is_admin


@pytest.mark.parametrize("role", ["pool-build-iam", "karpenter-node", "cluster-node"])
def test_an_attachment_from_outside_the_components_counts(role):
    name, admin = iam_role(stack(), role).inputs["name"], "arn:aws-cn:iam::aws:policy/AdministratorAccess"
    attachment = own("aws:iam/rolePolicyAttachment:RolePolicyAttachment", role=name, policyArn=admin)
    assert broken(Graph((*stack(), attachment))) == ["no-admin-runner"]


@pytest.mark.parametrize("kind", ["LaunchTemplate", "EC2NodeClass"])
@pytest.mark.parametrize(
    ("options", "is_open"),
    [
        ({"httpPutResponseHopLimit": 2}, True),
        ({"httpTokens": "optional"}, True),
        ({"httpTokens": "optional", "httpEndpoint": "disabled"}, False),
        ({"httpPutResponseHopLimit": UNKNOWN}, False),
    ],
)
def test_the_metadata_service_stays_closed(kind, options, is_open):
    graph = edited(stack(), stack().one(kind), lambda i: i.get("spec", i)["metadataOptions"].update(options))
    assert broken(graph) == ["imds-closed"] * is_open


def test_nodes_without_metadata_options_are_open():
    for kind, key in (("LaunchTemplate", "metadataOptions"), ("aws:eks/nodeGroup:NodeGroup", "launchTemplate")):
        assert broken(edited(stack(), stack().one(kind), lambda inputs, key=key: inputs.pop(key))) == ["imds-closed"]


@pytest.mark.parametrize("controller", ["community", "scale-set"])
def test_a_runner_on_the_nodes_network_reaches_the_metadata_service(controller):
    graph = with_pool(controller=controller)
    on_host = edited(
        graph, runners(graph), lambda i: i.get("spec", i.get("values"))["template"]["spec"].update(hostNetwork=True)
    )
    assert broken(on_host) == ["imds-closed"]


def test_a_webhook_needs_its_rule():
    graph = stack()
    rule = graph.one("SecurityGroupIngressRule", "webhook-nodes-rule")
    release = graph.one("Release", "community-release")
    faults = [
        without(graph, rule),  # The rule between nodes covers the port, but not the control plane.
        edited(graph, rule, lambda inputs: inputs.update(fromPort=443, toPort=443)),
        edited(graph, rule, lambda inputs: inputs.update(ipProtocol="udp")),
        edited(graph, rule, lambda inputs: inputs.update(securityGroupId="sg-other")),
        edited(graph, release, lambda inputs: inputs["values"].update(webhookPort=9444)),
    ]
    assert [broken(fault) for fault in faults] == [["webhook-reachable"]] * len(faults)


def test_an_override_of_cert_managers_port_is_a_finding():
    (finding,) = violations(stack(helmValues={"certManager": {"webhook": {"securePort": 10260}}}))
    assert "cert-manager-release serves its webhook on port 10260" in str(finding)


def test_on_an_existing_cluster_the_port_must_match_our_rule():
    graph = stack(EXISTING_EKS, pools={"build": BUILD})
    moved = edited(graph, graph.one("Release", "community-release"), lambda i: i["values"].update(webhookPort=9444))
    assert broken(moved) == ["webhook-reachable"]


@pytest.mark.parametrize("source", [{"cidrIpv4": "0.0.0.0/0"}, {"cidrIpv4": "128.0.0.0/1"}, {"cidrIpv6": "::/0"}])
def test_a_node_rule_open_to_the_world_is_a_finding(source):
    rule = stack().one("SecurityGroupIngressRule", "webhook-nodes-rule")
    assert broken(edited(stack(), rule, lambda inputs: inputs.update(source))) == ["no-open-ingress"]


def test_a_users_open_rule_counts_only_on_our_groups():
    def with_rule(group):
        ssh = {"type": "ingress", "protocol": "tcp", "fromPort": 22, "toPort": 22, "cidrBlocks": ["0.0.0.0/0"]}
        return Graph((*stack(), own("aws:ec2/securityGroupRule:SecurityGroupRule", securityGroupId=group, **ssh)))

    assert broken(with_rule(stack().one("SecurityGroup").outputs["id"])) == ["no-open-ingress"]
    assert broken(with_rule("sg-of-a-load-balancer")) == []


def test_a_range_that_is_not_known_yet_is_no_finding():
    rule = stack().one("SecurityGroupIngressRule", "webhook-nodes-rule")
    assert broken(edited(stack(), rule, lambda inputs: inputs.update(cidrIpv4=UNKNOWN))) == []
