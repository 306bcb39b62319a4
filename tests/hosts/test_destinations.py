"""The hosts that a pool gets without listing them, and the rules that no test may send a request to prove."""

import base64
import ipaddress
from urllib.parse import urlsplit

import botocore.session
import pytest

from eks_runners.features import destinations, endpoints, squid
from eks_runners.features.destinations import Destination
from eks_runners.runners.refusals import Refusals
from eks_runners.settings import Egress, Pool

ACCOUNT = "111122223333"


def of_pool(region="eu-west-1", egress=None, **pool):
    pool = Pool.model_validate({"scope": "acme/widgets", "allowedHosts": [], **pool})
    return destinations.of_pool(pool, Egress.model_validate(egress or {}), [], region, ACCOUNT)


def gained(**pool):
    return {str(each) for each in of_pool(**pool)} - {str(each) for each in of_pool()}


def test_an_empty_list_covers_what_github_documents_and_sts():
    documented = """
        github.com api.github.com codeload.github.com *.actions.githubusercontent.com *.blob.core.windows.net
        results-receiver.actions.githubusercontent.com objects.githubusercontent.com *.pkg.github.com ghcr.io
        objects-origin.githubusercontent.com github-releases.githubusercontent.com pkg-containers.githubusercontent.com
        github-registry-files.githubusercontent.com github-cloud.githubusercontent.com github-cloud.s3.amazonaws.com
        dependabot-actions.githubapp.com release-assets.githubusercontent.com
    """
    allowed = of_pool()
    assert [host for host in documented.split() if not any(each.covers(Destination(host)) for each in allowed)] == []
    assert [str(each) for each in allowed if each.may_be_private] == ["sts.eu-west-1.amazonaws.com"]


def test_an_enterprise_gets_its_own_hosts():
    assert gained(scope="https://acme.ghe.com/a") == {
        "acme.ghe.com",
        "*.acme.ghe.com",
        "auth.ghe.com",
        "*.githubassets.com",
    }
    server = [(str(each), each.may_be_private) for each in of_pool(scope="https://git.example.com:8443/a")]
    assert server[:-1] == [("*.git.example.com:8443", True), ("git.example.com:8443", True)]


@pytest.mark.parametrize(
    ("aws", "hosts"),
    [
        ({"s3Read": ["fixtures/a"]}, "fixtures.s3.eu-west-1"),
        ({"s3Write": ["with.dots"]}, "s3.eu-west-1"),
        ({"secretsRead": [f"arn:aws:secretsmanager:us-east-2:{ACCOUNT}:secret:a-AbCdEf"]}, "secretsmanager.us-east-2"),
        (
            {"ecrPull": ["app"]},
            f"api.ecr.eu-west-1 {ACCOUNT}.dkr.ecr.eu-west-1 prod-eu-west-1-starport-layer-bucket.s3.eu-west-1",
        ),
        ({"statements": [{"Action": "s3:GetObject", "Resource": "*"}]}, "s3.eu-west-1 *.s3.eu-west-1"),
        ({"statements": [{"Action": "s3:*", "Resource": "*", "Effect": "Deny"}]}, ""),
        (
            {"statements": [{"Action": "dynamodb:GetItem", "Resource": "*"}]},
            f"dynamodb.eu-west-1 {ACCOUNT}.ddb.eu-west-1",
        ),
        (
            {
                "statements": [
                    {"Action": ["s3:GetObject", "sqs:*"], "Resource": ["arn:aws:s3:::a-b/*", "arn:aws:sqs:*:*:q"]}
                ]
            },
            "a-b.s3.eu-west-1 sqs.eu-west-1",
        ),
        ({"policyArns": ["arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess"]}, "sqs.eu-west-1"),
    ],
)
def test_a_grant_opens_its_own_endpoints(aws, hosts):
    assert gained(aws=aws) == {f"{host}.amazonaws.com" for host in hosts.split()}


def test_a_repository_elsewhere_opens_its_own_registry():
    hosts = gained(aws={"ecrPull": ["arn:aws:ecr:us-east-2:444455556666:repository/base"]})
    assert {"444455556666.dkr.ecr.us-east-2.amazonaws.com", "api.ecr.us-east-2.amazonaws.com"} <= hosts


@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1", "us-gov-west-1"])
def test_endpoints_are_where_a_client_sends_its_requests(region, monkeypatch):
    class Sent(Exception):
        pass

    def stop(request, **_):
        raise Sent(urlsplit(request.url).hostname)

    monkeypatch.setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
    calls = {"sts": ("sts", "get_caller_identity"), "states": ("stepfunctions", "list_state_machines")}
    calls |= {"cloudwatch": ("cloudwatch", "list_metrics"), "ecr": ("ecr", "get_authorization_token")}
    session = botocore.session.get_session()
    session.register("before-send", stop)
    for prefix, (service, call) in calls.items():
        with pytest.raises(Sent) as sent:
            getattr(session.create_client(service, region, aws_access_key_id="a", aws_secret_access_key="b"), call)()
        assert endpoints.of_service(prefix, region) == sent.value.args


def test_only_a_daemon_needs_the_docker_mirror():
    egress = {"mirrors": {"docker": "http://mirror.example.com:5000/hub"}}
    assert [gained(egress=egress), gained(egress=egress, containers="none")] == [{"mirror.example.com:5000"}, set()]


def test_every_rule_of_the_proxy_excludes_link_local_addresses():
    lines = [
        line.split() for line in squid.configuration(of_pool(allowedHosts=["a.com", "*.b.com"]), Egress()).splitlines()
    ]
    (never,) = [[*map(ipaddress.ip_network, words[3:])] for words in lines if words[:3] == ["acl", "never", "dst"]]
    assert {*map(ipaddress.ip_network, ("169.254.0.0/16", "fe80::/10", "fd00:ec2::/32"))} <= {*never}
    rules = [words[1:] for words in lines if words[0] == "http_access"]
    assert {"!never" in words for words in rules if words[0] == "allow"} == {True}
    assert rules[-1] == ["deny", "all"]


def test_a_port_in_no_proxy_limits_what_goes_around_the_companys_proxy():
    egress = Egress(proxy="http://proxy.example.com:3128", no_proxy=["git.example.com:8443"])
    lines = [line.split() for line in squid.configuration(of_pool(allowedHosts=["a.com"]), egress).splitlines()]
    tests = {words[1]: words[2:] for words in lines if words[0] == "acl"}
    direct = [[tests[name] for name in words[2:]] for words in lines if words[:2] == ["always_direct", "allow"]]
    assert [["dstdom_regex", "-n", r"(^|\.)git\.example\.com$"], ["port", "8443"]] in direct


def test_refusals_are_told_only_to_the_runner_that_had_them():
    refusals, runner = Refusals(most=5), "r" * 60
    of_job = "Basic%20" + base64.b64encode(f"{runner[:54]}-workflow:x".encode()).decode()
    lines = [
        "TCP_DENIED 10.0.0.1 forgotten.com:443 -",
        "TCP_DENIED 10.0.0.1 earlier-pod.com:443 -",
        "TCP_TUNNEL 10.0.0.1 allowed.com:443 -",
        "TCP_DENIED 10.0.0.1 a%0A::error::b.com:443 -",
        "TCP_DENIED 10.0.0.1 own.com:443 -",
        "TCP_DENIED 10.0.0.2 neighbour.com:443 Basic%20!",
        "TCP_DENIED 10.0.0.2 neighbour.com:80 Basic%20a",
        f"TCP_DENIED 10.0.0.3 job.com:80 {of_job}",
    ]
    for moment, line in enumerate(lines):
        refusals.note(line, moment)
    assert refusals.of("10.0.0.1", runner, since=2) == ["own.com", "job.com:80"]
    assert refusals.of("10.0.0.1", "other", since=0) == ["earlier-pod.com", "own.com"]
