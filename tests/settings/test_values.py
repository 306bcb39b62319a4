"""A value with one possible meaning is read; one with two, or that has lost something, is refused with its cure."""

import re

import pytest
from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from eks_runners.settings import Grants, Pool, Scope, Settings, read_issuer, throwaway
from eks_runners.settings.values import Quantity
from tests.company import company_ca
from tests.settings.support import APP, ROLE, assert_only, nested, read, refusals, stack

POLICY = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
OTHER_POLICY = "arn:aws:iam::111122223333:policy/team/build"
SSO_ROLE = "arn:aws:iam::111122223333:role/aws-reserved/sso.amazonaws.com/eu-west-1/AWSReservedSSO_Admin_0123"
ISSUER = "oidc.eks.eu-west-1.amazonaws.com/id/ABC"
CERTIFICATE = company_ca()
GET = {"Action": "s3:GetObject", "Resource": "arn:aws:s3:::b/${aws:userid}/*"}

SCOPES = {
    Scope("organization", "acme"): [
        *("acme", "github.com/acme", "https://github.com/acme/", "https://www.github.com/acme"),
        *("https://github.com/orgs/acme", "https://github.com/organizations/acme/settings/actions/runners"),
    ],
    Scope("repository", "acme/api"): [
        *("acme/api", " acme/api\n", "https://github.com/acme/api.git", "git@github.com:acme/api.git"),
        *("ssh://git@github.com/acme/api", "https://github.com/acme/api/tree/main"),
        "https://github.com/acme/api/settings/actions?tab=x",
    ],
    Scope("repository", "acme/acme.github.io"): ["acme/acme.github.io"],
    Scope("repository", "acme/.github"): ["https://github.com/acme/.github.git"],
    Scope("enterprise", "acme"): ["https://github.com/enterprises/acme", "enterprises/acme"],
    Scope("organization", "platform", "ghe.acme.com"): ["https://ghe.acme.com/platform", "GHE.acme.com/platform"],
}
READINGS = [
    ("pool.memory", ["4Gi", "4GiB", "4 Gi"], "4Gi"),
    ("pool.disk", ["4G"], "4G"),
    ("pool.cpu", [2, "2", 2.0], "2"),
    ("pool.cpu", [0.5, ".5"], "0.5"),
    ("pool.cpu", ["500m"], "500m"),
    ("pool.max", [5, "5", 5.0], 5),
    ("pool.max", [0], 0),
    ("pool.max", [None, ""], 10),
    ("pool.labels", ["linux,x64", "linux, x64,", '["linux","x64"]', ["linux", "Linux", "x64"]], ("linux", "x64")),
    ("pool.labels", ["linux"], ("linux",)),
    ("pool.labels", [[2204]], ("2204",)),
    ("pool.paused", [False, "false", "False", "no"], False),
    ("pool.paused", [True, "yes"], True),
    ("pool.containers", ["DinD", "docker-in-docker"], "dind"),
    ("pool.containers", ["k8s"], "kubernetes"),
    ("pool.controller", ["scaleSet", "scale_set"], "scale-set"),
    ("pool.capacity", ["ondemand", "ON_DEMAND"], "on-demand"),
    ("pool.arch", ["x64", "x86_64"], "amd64"),
    ("pool.arch", ["aarch64"], "arm64"),
    ("pool.env", [{"my_Var": 1, "CI": True, "EMPTY": "", "NONE": None}], {"my_Var": "1", "CI": "true", "EMPTY": ""}),
    ("pool.aws.policyArns", [POLICY, [POLICY, POLICY]], (POLICY,)),
    ("pool.aws.policyArns", [f"{POLICY}, {OTHER_POLICY}"], (POLICY, OTHER_POLICY)),
    ("pool.aws.s3Read", ["s3://logs/ci/", "logs/ci/*", "arn:aws:s3:::logs/ci"], ("logs/ci",)),
    (
        "pool.aws.ecrPull",
        ["111122223333.dkr.ecr.us-east-1.amazonaws.com/team/base"],
        ("arn:aws:ecr:us-east-1:111122223333:repository/team/base",),
    ),
    ("pool.aws.statements", [GET, [GET]], ({"Effect": "Allow", **GET},)),
    (
        "pool.aws.revokeSessionsBefore",
        ["2026-01-31T09:00:00Z", "2026-01-31T10:00:00+01:00", "2026-01-31 09:00:00 +0000 UTC"],
        "2026-01-31T09:00:00Z",
    ),
    ("cluster.version", [1.35, "v1.35", "1.35.2", "v1.35.2-eks-7f9249a"], "1.35"),
    ("cluster.admins", [SSO_ROLE], (SSO_ROLE,)),
    ("cluster.publicAccessCidrs", ["203.0.113.7, 198.51.100.0/24"], ("203.0.113.7/32", "198.51.100.0/24")),
    ("versions.scaleSet", ["v0.14.2", "gha-runner-scale-set-0.14.2"], "0.14.2"),
    ("versions.certManager", ["1.21.1"], "v1.21.1"),
    ("network.zones", [3, "3"], 3),
    ("network.zones", ["eu-west-1b, eu-west-1a"], ("eu-west-1a", "eu-west-1b")),
    ("iam.path", ["ci", "/ci", "/ci/"], "/ci/"),
    ("github.server", ["ghe.acme.com", "https://ghe.acme.com/", "https://ghe.acme.com/api/v3"], "ghe.acme.com"),
    ("egress.mirrors.charts", ["oci://mirror.example.com/charts/"], "oci://mirror.example.com/charts"),
    ("egress.mirrors.registry", ["https://mirror.example.com/"], "mirror.example.com"),
    ("egress.caBundle", ["# Root\r\n" + CERTIFICATE.replace("\n", "\r\n")], CERTIFICATE),
    ("logs", [False, "no"], None),
    ("verify", [False, "False"], False),
]
REFUSALS = [
    ("pool.memory", ["4Pi", "4Gig"], "with its unit"),
    ("pool.memory", ["4Mi", "4096k"], "too little"),
    ("pool.image", ["a" * 2049], "2048"),
    ("egress.caBundle", [CERTIFICATE + throwaway(True)], "private key"),
    ("pool.scope", ["https://github.com"], "only a host"),
    ("pool.scope", ["https://api.github.com/repos/acme/api", "https://ghe.acme.com/api/v3"], "API"),
    ("pool.scope", ["acme/a b", "acme/api/extra", "orgs/"], "owner/repository"),
    ("pool.scope", ["http://ghe.acme.com/acme"], "https://"),
    ("pool.scope", ["<YOUR_ORG>/api", "${ORG}"], "placeholder"),
    ("github.appId", [0, -1, 1.5, True], "positive whole number"),
    ("github.appId", ["1.2345678e+07", "1.23457E+07"], "in quotes"),
    ("github.appId", ["${APP_ID}"], "placeholder"),
    ("github.installationId", ["Iv1.0123abcd", "Iv23li0123abcd", "abc"], "settings/installations"),
    ("github.server", ["github.com", "https://github.com/enterprises/acme"], "enterprises/name"),
    ("pool.memory", ["4GB", "4gb", "4g", 4], "4Gi"),
    ("pool.memory", ["512m"], "512Mi"),
    ("pool.memory", [4096], "4096Mi"),
    ("pool.cpu", [500, "500M", "2Gi", "0,5", 0, True, "0.0001"], "500m"),
    ("pool.max", [-1, 2.5, True], "whole number"),
    ("pool.paused", ["maybe", 1], "true or false"),
    ("pool.containers", ["podman", False], "dind, buildkit, kubernetes, none"),
    ("pool.image", ["https://ghcr.io/acme/runner", "ghcr.io/Acme/runner"], "without a scheme"),
    ("pool.env", [{"VERSION": 1.1}], "quotes"),
    ("pool.env", [{"A B": "x"}], "name"),
    ("pool.env", [{"TOKEN": "ghp_" + "a" * 36}], "secret"),
    ("pool.runsOn", ["a,b", "a b"], "one label"),
    ("pool.runsOn", ["a\u200bb", "a\nb"], "one line"),
    ("pool.aws.revokeSessionsBefore", ["2026-01-31T09:00:00", "yesterday"], "zone"),
    ("cluster.version", [1.3], '"1.30"'),
    ("cluster.publicAccessCidrs", [[], "", None, ","], "endpoint: private"),
    ("cluster.logRetentionDays", [10], "14, 30"),
    ("versions.scaleSet", [0.14, "0.14", "latest", "~0.14.0"], "exact"),
    ("ci.deployRole", ["arn:aws:sts::111122223333:assumed-role/Admin/me"], "aws iam get-role"),
    ("ci.deployRole", ["arn:aws:iam::111122223333:role/AWSReservedSSO_Admin_0123"], "/aws-reserved/"),
    ("network.cidr", ["10.0.1.5/16"], "10.0.0.0/16 for the network or 10.0.1.5/32"),
    ("network.cidr", ["10.0.0.0", "10.0.0.0/8"], "/16 and /28"),
    ("network.zones", [1, 5, ["eu-west-1a"]], " 4"),
    ("network.zones", [["eu-west-1a", "euw1-az2"]], "one of these forms"),
    ("tags", [{"aws:x": "1"}, {"kubernetes.io/cluster/a": "owned"}, {"karpenter.sh/nodepool": "a"}], "reserves"),
    ("tags", [{"team": "a&b"}, {"team": "a" * 257}], "IAM"),
    ("egress.caBundle", ["./ca.pem"], "PEM"),
    ("egress.proxy", ["proxy.example.com:3128"], "http://"),
    ("aws:region", ["Ireland", "eu-west-1a"], "eu-west-1"),
    ("aws:allowedAccountIds", [[12345678901], [1402433619]], "quotes"),
]
ITEM_REFUSALS = [
    ("pool.aws.statements", [GET | {"Sid": "read-logs"}, GET | {"Sid": 1}], "letters and digits"),
    ("pool.labels", [22.1, True], "quotes"),
    ("pool.aws.policyArns", ["AmazonS3ReadOnlyAccess", ROLE], "owner and path"),
    ("pool.aws.s3Read", ["logs/*/ci", "logs/${aws:userid}", "*"], "wildcard"),
    ("pool.aws.ecrPush", ["widgets:latest", "${aws:userid}"], "without a tag"),
    ("pool.aws.secretsRead", ["${aws:userid}"], "name or ARN"),
    ("pool.aws.statements", [GET | {"Principal": "*"}], "Principal"),
    ("pool.aws.statements", [{"action": "s3:*", "Resource": "*"}], "did you mean Action"),
    ("pool.aws.statements", [{"Action": "s3:*"}, GET | {"NotResource": "*"}], "Resource and NotResource"),
    ("pool.aws.statements", [GET | {"Effect": "allow"}], "Allow or Deny"),
    ("pool.aws.statements", [GET | {"Action": "s3:GetObject, s3:PutObject"}], "own item"),
    ("pool.aws.statements", [GET | {"Condition": {"Bool": True}}], "Operator"),
    ("pool.aws.statements", [GET | {"Resource": "arn:aws:s3:::<BUCKET>"}], "placeholder"),
]


def each(table):
    return [(path, typed, expected) for path, forms, expected in table for typed in forms]


@pytest.mark.parametrize(("typed", "scope"), [(typed, scope) for scope, forms in SCOPES.items() for typed in forms])
def test_a_scope_is_read(typed, scope):
    assert Pool(scope=typed).scope == scope


@pytest.mark.parametrize(
    ("typed", "api"),
    [
        ("acme", "https://api.github.com"),
        ("https://ghe.acme.com/platform", "https://ghe.acme.com/api/v3"),
        ("https://acme.ghe.com/platform", "https://api.acme.ghe.com"),
    ],
)
def test_only_an_enterprise_server_has_its_api_under_a_path(typed, api):
    assert Pool(scope=typed).scope.api_url == api


@pytest.mark.parametrize(("path", "typed", "expected"), each(READINGS))
def test_a_value_is_read(path, typed, expected):
    value, _ = read(nested(path, typed))
    for key in path.split("."):
        value = value.pools["build"] if key == "pool" else getattr(value, to_snake(key).replace("s_3", "s3"))
    assert value == expected


@pytest.mark.parametrize(("path", "typed", "words"), each(REFUSALS))
def test_a_value_is_refused(path, typed, words):
    assert_only(refusals(nested(path, typed)), path, words)


@pytest.mark.parametrize(("path", "typed", "words"), each(ITEM_REFUSALS))
def test_an_item_is_refused(path, typed, words):
    assert_only(refusals(nested(path, [typed])), f"{path}[0]", words)


@pytest.mark.parametrize(
    "typed",
    [
        *(12345678, "12345678", " 12345678\n", 12345678.0),
        "https://github.com/organizations/acme/settings/installations/12345678",
    ],
)
def test_an_id_is_read_as_its_digits(typed):
    assert read(stack(github=APP | {"installationId": typed}))[0].github.installation_id == "12345678"


@pytest.mark.parametrize("typed", [["012345678901"], [111122223333]])
def test_an_account_id_of_twelve_digits_is_accepted(typed):
    assert read(nested("aws:allowedAccountIds", typed))[1] == []


@pytest.mark.parametrize(
    "typed", [f"https://{ISSUER}", ISSUER, f"https://{ISSUER}/", f"arn:aws:iam::111122223333:oidc-provider/{ISSUER}"]
)
def test_an_issuer_is_read(typed):
    assert read_issuer(typed) == f"https://{ISSUER}"


@pytest.mark.parametrize(
    ("typed", "words"), [(f"http://{ISSUER}", "https://"), ("https://ABC.gr7.eu-west-1.eks.amazonaws.com", "endpoint")]
)
def test_an_issuer_is_refused(typed, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        read_issuer(typed)


@pytest.mark.parametrize(
    ("typed", "hours", "offset"),
    [
        ({"hours": "8:00 - 18:30", "utcOffset": "UTC+1"}, "08:00-18:30", "+01:00"),
        ({"hours": "9-17", "utcOffset": -5}, "09:00-17:00", "-05:00"),
        ({"hours": "22:00-06:00", "utcOffset": "+0530"}, "22:00-06:00", "+05:30"),
        ({"hours": "18:00-24:00", "utcOffset": "Z"}, "18:00-00:00", "+00:00"),
    ],
)
def test_working_hours_are_canonical(typed, hours, offset):
    found = Pool(scope="a/b", working_hours={"min": 1, "days": "Monday, tue", **typed}).working_hours
    assert (found.hours, found.utc_offset, found.days) == (hours, offset, ("mon", "tue"))


@pytest.mark.parametrize(("key", "typed"), [("hours", "9-5"), ("hours", "08:00-08:00"), ("utcOffset", "Europe/Paris")])
def test_unclear_working_hours_are_refused(key, typed):
    assert_only(refusals(stack({"workingHours": {"min": 1, key: typed}})), f"pool.workingHours.{key}", "write")


@pytest.mark.parametrize("typed", [True, {}, {"retentionDays": 30}])
def test_logs_are_turned_on(typed):
    assert read(stack(logs=typed))[0].logs.retention_days == 30


def test_library_users_get_the_same_readers():
    pool = Pool(scope="acme/widgets", aws=Grants(ecr_push=["x"]), runs_on="x", memory="4GiB")
    assert (pool.aws.ecr_push, pool.runs_on, pool.memory.amount) == (("x",), "x", 4 * 2**30)
    with pytest.raises(ValidationError, match="write 4Gi"):
        Pool(scope="acme/widgets", memory="4GB")


def test_a_set_is_read_in_one_order():
    assert Pool(scope="acme/widgets", labels={*"fedcba"}).labels == tuple("abcdef")


def test_text_that_only_starts_like_json_stays_text():
    assert_only(refusals(nested("pool.labels", '["a"')), "pool.labels[0]", "one label")


def test_settings_that_are_no_map_and_a_quantity_that_is_none_say_so():
    with pytest.raises(ValidationError, match="write a map"):
        Settings.model_validate("pools")
    with pytest.raises(ValueError, match="not a quantity"):
        Quantity("lots").amount  # noqa: B018
