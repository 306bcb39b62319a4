"""`doctor --only account` against moto. What moto lacks is answered here, and checked against botocore's models."""

import json
import shlex
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml
from botocore.parsers import ResponseParserError
from botocore.validate import validate_parameters

from eks_runners.aws import cli_program
from eks_runners.cli import main
from eks_runners.doctor import account_checks
from eks_runners.doctor.account_plan import AccountAws
from eks_runners.doctor.account_quotas import vcpu_quota
from eks_runners.doctor.checks import Unavailable
from eks_runners.errors import UserError
from eks_runners.iam import catalog
from eks_runners.spec import instances
from eks_runners.spec.stack_file import parse_stack
from eks_runners.testing import run_stack
from tests.doctor.diagnosis import one, trouble

REGION, ACCOUNT = "us-west-2", "123456789012"  # No other test uses the region.
STANDARD, SPOT, GPU, ADDRESSES = "L-1216C47A", "L-34B43A08", "L-DB2E81BA", "L-0263D0A3"
POOL = {"scope": "acme/widgets", "controller": "scale-set", "containers": "none"}
VERSIONS = {"1.36": "STANDARD_SUPPORT", "1.35": "STANDARD_SUPPORT"}
_CLIENTS, _GRAPHS, _REMEMBERED = {}, {}, {}


class Refused(Exception):
    """With the error's code and message."""


class Account:
    """A new account. `answers` stands in for operations, by name."""

    current = None

    def __init__(self, servers, folder):
        self.client, self.file = lambda service: servers.aws(service, REGION), folder / "Pulumi.fresh.yaml"
        self.quotas, self.asked = {}, set()
        self.answers = {
            "GetAccountPlanState": Refused("ResourceNotFoundException", ""),
            "GetEbsDefaultKmsKeyId": {"KmsKeyId": "alias/aws/ebs"},
            "GetAWSDefaultServiceQuota": {"Quota": {"Value": 100.0}},
        }
        self.versions(VERSIONS)

    def versions(self, support):
        listed = [{"clusterVersion": number, "versionStatus": status} for number, status in support.items()]
        self.answers["DescribeClusterVersions"] = {"clusterVersions": listed}

    def write(self, **settings):
        settings = {"github": {"appId": 1, "installationId": 2}, "pools": {"build": POOL}, **settings}
        config = {key if ":" in key else f"eks-runners:{key}": value for key, value in settings.items()}
        self.file.write_text(yaml.safe_dump({"config": {"aws:region": REGION, **config}}))
        return parse_stack(self.file.read_bytes(), self.file)

    def check(self, is_new=False, **settings):
        checks = account_checks.check_account(self.write(**settings), is_new=is_new)
        assert not [check for check in checks if "does not know" in check.message]
        return checks

    def answer(self, model, params, context):
        self.asked.add((model.service_model.signing_name, model.name))
        answer = self.answers.get(model.name)
        if model.name == "GetServiceQuota":
            code = json.loads(params["body"])["QuotaCode"]
            if code in self.quotas:
                answer = {"Quota": {"Value": float(self.quotas[code])}}
            elif b'"vpc"' not in params["body"]:  # moto has AWS's list of those.
                answer = Refused("NoSuchResourceException", "")
        if isinstance(answer, Refused):
            return SimpleNamespace(status_code=400), {"Error": dict(zip(("Code", "Message"), answer.args, strict=True))}
        if answer is None:
            context["question"] = model.name, str(params["body"]), params["url"]
            return _REMEMBERED.get(context["question"])
        validate_parameters(answer, model.output_shape)
        return SimpleNamespace(status_code=200), answer


def _remember(http_response, parsed, context, **_):
    if "question" in context:
        _REMEMBERED[context["question"]] = http_response, parsed


@pytest.fixture
def account(servers, tmp_path, monkeypatch):
    """Clients, graphs and most of moto's answers are made once, which takes most of the time."""
    for name, value in servers.env.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)

    def client(_, service):
        if service not in _CLIENTS:
            made = servers.aws(service, REGION)
            made.meta.events.register(
                "before-call", lambda model, params, context, **_: Account.current.answer(model, params, context)
            )
            if service not in ("iam", "kms", "logs"):  # No test changes what moto has of the others.
                made.meta.events.register("after-call", _remember)
            _CLIENTS[service] = made
        return _CLIENTS[service]

    def graph(stack, calls):
        key = stack.path.read_text()
        return _GRAPHS.get(key) or _GRAPHS.setdefault(key, run_stack(stack, calls=calls))

    monkeypatch.setattr(AccountAws, "_client", client)
    monkeypatch.setattr(account_checks, "run_stack", graph)
    Account.current = Account(servers, tmp_path)
    return Account.current


def only(checks, status, check_id):
    assert [(check.status, check.id) for check in trouble(checks)] == [(status, f"account.{check_id}")]
    return trouble(checks)[0]


def test_a_sound_account_passes_and_is_only_read(account, capsys):
    account.write(pools={"build": POOL | {"tools": True, "cache": True}})
    assert main(["doctor", str(account.file), "--only", "account", "--json"]) == 0
    checks = json.loads(capsys.readouterr().out)["checks"]
    assert [check for check in checks if check["status"] != "ok"] == []
    assert {check["id"].removeprefix("account.") for check in checks} == {
        *("credentials", "version", "names", "vcpus", "network-quota", "cluster-quota"),
        *("zones", "plan", "offered", "launch", "ebs-key"),
    }
    reads = ("Get", "Describe", "List", "Head", "BatchGet")
    assert [name for _, name in account.asked if not name.startswith(reads)] == ["RunInstances"]
    assert account.client("ec2").describe_instances()["Reservations"] == []
    assert {service for service, _ in account.asked} <= catalog.services()


def test_a_new_accounts_five_vcpus_run_one_job_and_three_run_none(account):
    account.quotas[STANDARD] = 5
    # A t4g.medium, and 11 nodes of 2 vCPUs: one for each of ten runners, and one that drains.
    assert "need up to 24 at max, so jobs would wait" in only(account.check(), "warn", "vcpus").message
    account.quotas[STANDARD] = 3
    found = only(account.check(), "fail", "vcpus")
    assert "need 4 to run one job" in found.message
    assert f"--quota-code {STANDARD} --desired-value 24 --region {REGION}" in found.fix


def test_others_instances_use_the_quota_and_the_stacks_own_do_not(account):
    def instance(kind, tag, **more):
        return {"InstanceType": kind, "Tags": [{"Key": tag[0], "Value": tag[1]}], **more}

    running = [
        instance("m5.xlarge", ("Name", "database")),
        instance("m5.8xlarge", ("Name", "batch"), InstanceLifecycle="spot"),
        instance("g5.8xlarge", ("Name", "training")),
        instance("t4g.medium", ("kubernetes.io/cluster/eks-runners-fresh", "owned")),
        instance("c5.large", ("karpenter.sh/nodepool", "runners-fresh-build")),
    ]
    account.answers["DescribeInstances"] = {"Reservations": [{"Instances": running}]}
    account.quotas[STANDARD] = 28
    assert trouble(account.check()) == []
    account.quotas[STANDARD] = 27
    assert "others use 4" in only(account.check(), "warn", "vcpus").message


def test_gpus_and_spot_have_quotas_of_their_own_and_spot_needs_its_role(account):
    account.quotas |= {GPU: 0, SPOT: 0}
    checks = account.check(pools={"gpu": POOL | {"gpus": 1, "max": 1}, "cheap": POOL | {"capacity": "spot"}})
    assert one(checks, "account.vcpus", GPU).status == "fail"
    assert one(checks, "account.vcpus", SPOT).status == "warn"  # Karpenter falls back to on-demand.
    role = one(checks, "account.spot-role")
    assert (role.status, shlex.split(role.fix)[:3]) == ("fail", ["aws", "iam", "create-service-linked-role"])


def test_managed_groups_need_all_their_nodes_at_once_and_every_zone(account):
    managed = {
        "cluster": {"nodes": "managed"},
        "pools": {"build": POOL | {"instanceTypes": ["m5.large"], "nodeCount": 4}},
    }
    account.quotas[STANDARD] = 9
    assert "need 10 " in only(account.check(**managed), "fail", "vcpus").message
    account.quotas[STANDARD] = 10
    offers = [("t4g.medium", "a"), ("t4g.medium", "b"), ("m5.large", "a"), ("m5.large", "c")]
    listed = [{"InstanceType": kind, "Location": REGION + zone} for kind, zone in offers]
    account.answers["DescribeInstanceTypeOfferings"] = {"InstanceTypeOfferings": listed}
    found = only(account.check(**managed), "fail", "offered")
    assert (found.subject, found.fix) == ("build", "Change pools.build.instanceTypes or the zones")
    assert f"not offered in {REGION}b" in found.message
    account.answers["DescribeInstanceTypeOfferings"] = {"InstanceTypeOfferings": listed[2:]}
    assert "does not offer t4g.medium" in one(account.check(**managed), "account.offered", "controllers").message


def test_full_network_quotas_fail(account):
    account.answers["DescribeVpcs"] = {"Vpcs": [{"OwnerId": ACCOUNT}] * 5}
    assert "the quota is 5 VPCs and others use 5" in only(account.check(), "fail", "network-quota").message
    own, shared = {"Tags": [{"Key": "Name", "Value": "eks-runners-fresh"}]}, {"OwnerId": "999999999999"}
    account.answers["DescribeVpcs"] = {"Vpcs": [*[{"OwnerId": ACCOUNT}] * 4, own, shared]}
    account.answers["DescribeAddresses"] = {"Addresses": [{"PublicIpv4Pool": "amazon"}] * 5}
    account.quotas[ADDRESSES] = 5
    assert only(account.check(), "fail", "network-quota").subject == ADDRESSES


def test_existing_subnets_are_judged_by_their_free_addresses(account):
    ids = ["subnet-0123456789abcdef0", "subnet-0123456789abcdef1"]
    network = {"existing": {"vpcId": "vpc-0123456789abcdef0", "subnetIds": ids}}
    assert "have no subnet" in only(account.check(network=network), "fail", "addresses").message
    subnets = [
        {"SubnetId": name, "AvailabilityZone": REGION + zone, "AvailableIpAddressCount": 20}
        for name, zone in zip(ids, "ab", strict=True)
    ]
    account.answers["DescribeSubnets"] = {"Subnets": subnets}
    assert "40 free addresses" in only(account.check(network=network), "warn", "addresses").message


def test_a_zone_name_is_judged_by_its_id_in_this_account(account):
    ids = {"a": "usw2-az1", "b": "use1-az3"}
    zones = [{"ZoneName": REGION + z, "ZoneId": ids[z], "ZoneType": "availability-zone"} for z in ids]
    account.answers["DescribeAvailabilityZones"] = {"AvailabilityZones": zones}
    assert "EKS can use only 1" in only(account.check(), "fail", "zones").message
    named = account.check(network={"zones": [REGION + "a", REGION + "b"]})
    assert f"{REGION}b is use1-az3" in only(named, "fail", "zones").message


def test_the_free_plan_and_other_refusals_of_a_launch(account):
    account.answers["RunInstances"] = Refused("PendingVerification", "Your request is being validated.")
    assert "PendingVerification" in only(account.check(), "fail", "launch").message
    denied = "You are not authorized to perform this operation. User: x is not authorized to perform: ec2:RunInstances"
    account.answers["RunInstances"] = Refused("UnauthorizedOperation", denied)
    assert one(account.check(), "account.launch").status == "skipped"  # The caller launches no node.
    denied += " with an explicit deny in a service control policy."
    account.answers["RunInstances"] = Refused("UnauthorizedOperation", denied)
    only(account.check(), "warn", "launch")
    plan = {"accountId": ACCOUNT, "accountPlanType": "FREE", "accountPlanStatus": "ACTIVE"}
    account.answers["GetAccountPlanState"] = plan
    account.answers["DescribeInstanceTypes"] = {"InstanceTypes": [{"InstanceType": "c7i-flex.large"}]}
    assert "cluster.systemInstanceType, pools.build.instanceTypes" in only(account.check(), "fail", "plan").fix


def test_versions_that_eks_lacks_or_charges_more_for(account):
    account.versions(VERSIONS | {"1.36": "EXTENDED_SUPPORT"})
    only(account.check(), "warn", "version")
    account.versions({"1.35": "STANDARD_SUPPORT"})
    assert only(account.check(), "fail", "version").fix == "Set cluster.version to one of 1.35"


def test_a_customers_ebs_key_fails_until_the_cure_is_in_its_policy(account):
    kms = account.client("kms")
    default = {
        "Effect": "Allow",
        "Principal": {"AWS": f"arn:aws:iam::{ACCOUNT}:root"},
        "Action": "kms:*",
        "Resource": "*",
    }
    arn = kms.create_key(Policy=json.dumps({"Statement": [default]}))["KeyMetadata"]["Arn"]
    account.answers["GetEbsDefaultKmsKeyId"] = {"KmsKeyId": arn}
    found = only(account.check(), "fail", "ebs-key")
    assert "does not admit AWSServiceRoleForAutoScaling, eks-runners-fresh-karpenter," in found.message
    cured = {"Statement": [default, json.loads(found.fix.splitlines()[1])]}
    kms.put_key_policy(KeyId=arn, PolicyName="default", Policy=json.dumps(cured))
    assert one(account.check(), "account.ebs-key").status == "ok"
    kms.disable_key(KeyId=arn)
    assert "is Disabled" in only(account.check(), "fail", "ebs-key").message


def test_taken_names_fail_unless_a_stack_of_that_name_made_them(account, request):
    iam, logs, group = account.client("iam"), account.client("logs"), "/aws/eks/eks-runners-fresh/cluster"
    logs.create_log_group(logGroupName=f"{group}-other")
    assert trouble(account.check()) == []
    logs.create_log_group(logGroupName=group)
    request.addfinalizer(lambda: logs.delete_log_group(logGroupName=group))
    assert f"already has log group {group}," in only(account.check(), "fail", "names").message
    role = next(iter(_GRAPHS.values())).one("Role", "control-plane-role").inputs
    iam.create_role(RoleName=role["name"], Description=role["description"], AssumeRolePolicyDocument="{}")
    request.addfinalizer(lambda: iam.delete_role(RoleName=role["name"]))
    only(account.check(), "warn", "names")
    only(account.check(is_new=True), "fail", "names")


def test_another_account_stops_the_checks_and_a_denied_question_skips_one(account):
    (found,) = account.check(**{"aws:allowedAccountIds": ["111122223333"]})
    assert (found.id, found.status) == ("account.credentials", "fail")
    account.answers["GetRole"] = Refused("AccessDenied", "")
    checks = account.check()
    assert [check.id for check in checks if check.status != "ok"] == ["account.names"]
    assert one(checks, "account.names").status == "skipped"


def test_the_account_group_needs_a_stack(capsys):
    assert main(["doctor", "--cluster", "ci", "--only", "account"]) == 2
    assert "name the stack" in capsys.readouterr().err


def test_every_known_type_has_a_quota():
    types = [line.partition(",")[0] for line in instances._table().splitlines()[2:]]
    assert [name for name in types if not vcpu_quota(name, False)] == []
    codes = [vcpu_quota(name, False).code for name in ("im4gn.large", "inf2.xlarge", "gr6.4xlarge")]
    assert codes == [STANDARD, "L-1945791B", GPU]


def test_a_real_preview_needs_the_aws_cli(monkeypatch, tmp_path):
    monkeypatch.setattr(cli_program.runtime, "get_monitor", object)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="The AWS CLI is not on the PATH"):
        cli_program.require_aws_cli()
    (tmp_path / "aws").touch(mode=0o755)
    cli_program.require_aws_cli()


def test_a_forbidden_account_stops_the_checks(account):
    (found,) = account.check(**{"aws:forbiddenAccountIds": [ACCOUNT]})
    assert (found.status, "is in aws:forbiddenAccountIds" in found.message) == ("fail", True)


@pytest.mark.parametrize(
    ("operation", "check_id"), [("DescribeAvailabilityZones", "zones"), ("GetServiceQuota", "network-quota")]
)
def test_a_denied_question_is_never_taken_for_an_answer(account, operation, check_id):
    account.answers[operation] = Refused("AccessDenied", "")
    checks = account.check()
    assert trouble(checks) == []
    assert "skipped" in {check.status for check in checks if check.id == f"account.{check_id}"}


def test_a_dry_run_that_launches_or_a_zone_that_the_account_lacks(account):
    assert (
        f"has no zone {REGION}z"
        in only(account.check(network={"zones": [REGION + z for z in "az"]}), "fail", "zones").message
    )
    account.answers["RunInstances"] = {}
    assert one(account.check(), "account.launch").status == "skipped"


def test_the_free_plan_launches_the_types_that_it_lists(account):
    account.answers["GetAccountPlanState"] = {
        "accountId": ACCOUNT,
        "accountPlanType": "FREE",
        "accountPlanStatus": "ACTIVE",
    }
    account.answers["DescribeInstanceTypes"] = {"InstanceTypes": [{"InstanceType": "m5.large"}]}
    settings = {
        "cluster": {"systemInstanceType": "m5.large"},
        "pools": {"build": POOL | {"instanceTypes": ["m5.large"]}},
    }
    assert "launches each of the stack's types" in one(account.check(**settings), "account.plan").message
    said = "The specified instance type is not eligible for Free Tier."
    account.answers["RunInstances"] = Refused("InvalidParameterCombination", said)
    found = one(account.check(**settings), "account.launch", "build")
    assert (found.status, found.fix) == ("fail", "Move to a paid plan or change pools.build.instanceTypes")


def test_the_spot_role_passes_once_it_exists(account, request):
    iam = account.client("iam")
    iam.create_role(RoleName="AWSServiceRoleForEC2Spot", AssumeRolePolicyDocument="{}")
    request.addfinalizer(lambda: iam.delete_role(RoleName="AWSServiceRoleForEC2Spot"))
    assert one(account.check(pools={"cheap": POOL | {"capacity": "spot"}}), "account.spot-role").status == "ok"


def test_an_existing_cluster_must_exist_and_takes_none_of_the_quotas(account):
    cluster = {"existing": {"name": "theirs"}}
    account.answers["DescribeCluster"] = Refused("ResourceNotFoundException", "")
    assert "no EKS cluster named theirs" in only(account.check(cluster=cluster), "fail", "version").message
    account.answers["DescribeCluster"] = {"cluster": {"version": "1.35"}}
    checks = account.check(cluster=cluster)
    assert (trouble(checks), "runs Kubernetes 1.35" in one(checks, "account.version").message) == ([], True)
    assert not {check.id for check in checks} & {"account.zones", "account.cluster-quota", "account.network-quota"}


@pytest.mark.parametrize(("stack", "status"), [("fresh", "warn"), ("other", "fail")])
def test_on_an_existing_cluster_a_roles_trust_tells_which_stack_made_it(account, request, stack, status):
    iam, name = account.client("iam"), "eks-runners-fresh-pool-build"
    subject = {"StringEquals": {"issuer.example.com:sub": f"system:serviceaccount:runners-{stack}-build:runner"}}
    iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps({"Statement": [{"Condition": subject}]}))
    request.addfinalizer(lambda: iam.delete_role(RoleName=name))
    only(account.check(cluster={"existing": {"issuer": "https://issuer.example.com", "context": "a"}}), status, "names")


def test_an_ebs_key_that_only_aws_can_judge_is_skipped(account):
    key = {
        "KeyId": "k",
        "Arn": f"arn:aws:kms:{REGION}:{ACCOUNT}:key/k",
        "KeyManager": "CUSTOMER",
        "KeyState": "Enabled",
    }
    condition = {"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}}
    statement = {"Effect": "Allow", "Principal": "*", "Action": "kms:*", "Resource": "*", "Condition": condition}
    account.answers["GetEbsDefaultKmsKeyId"] = {"KmsKeyId": key["Arn"]}
    account.answers["GetKeyPolicy"] = {"Policy": json.dumps({"Statement": [statement]})}
    for owner, words in (("444455556666", "is another account's"), (ACCOUNT, "only AWS can judge")):
        account.answers["DescribeKey"] = {"KeyMetadata": key | {"AWSAccountId": owner}}
        found = one(account.check(), "account.ebs-key")
        assert (found.status, words in found.message) == ("skipped", True)


def test_an_answer_that_is_not_awss_is_no_verdict(monkeypatch):
    broken = mock.Mock(side_effect=ResponseParserError())
    monkeypatch.setattr(
        AccountAws,
        "_client",
        lambda *_: mock.Mock(run_instances=broken, list_roles=broken, can_paginate=lambda _: False),
    )
    with pytest.raises(Unavailable, match="not in AWS's format"):
        AccountAws(REGION).call("iam", "list_roles")
    with pytest.raises(Unavailable, match="cannot ask AWS"):
        AccountAws(REGION).dry_run("run_instances")
