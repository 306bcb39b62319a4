"""Expected answers follow the IAM User Guide's pages on policy evaluation and on condition operators."""

import fnmatch
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eks_runners.iam.evaluate import evaluate, from_role, like, web_identity

ISSUER = "oidc.eks.eu-west-1.amazonaws.com/id/ABC123"
PROVIDER = f"arn:aws:iam::111122223333:oidc-provider/{ISSUER}"
SUB, AUD = f"{ISSUER}:sub", f"{ISSUER}:aud"
RUNNER = "system:serviceaccount:build:runner"
TOKEN = web_identity(PROVIDER, RUNNER, "sts.amazonaws.com")
ROLE = "arn:aws:iam::111122223333:role/ci/build"


def allow(condition=None, **changes):
    base = {"Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity", "Principal": {"Federated": PROVIDER}}
    return {key: value for key, value in (base | {"Condition": condition} | changes).items() if value is not None}


def deny(condition=None, **changes):
    return allow(condition, Effect="Deny", **changes)


@pytest.mark.parametrize(
    ("condition", "decision"),
    [
        (None, "allow"),
        ({"StringEquals": {SUB: RUNNER, AUD: "sts.amazonaws.com"}}, "allow"),
        ({"StringEquals": {SUB: RUNNER, AUD: "sts.amazonaws.com.cn"}}, "deny"),
        ({"StringEquals": {SUB: ["other", RUNNER]}}, "allow"),
        ({"StringEquals": {SUB.upper(): RUNNER}}, "allow"),
        ({"StringEquals": {SUB: RUNNER.upper()}}, "deny"),
        ({"StringEqualsIgnoreCase": {SUB: RUNNER.upper()}}, "allow"),
        ({"StringEquals": {SUB: "system:serviceaccount:build:*"}}, "deny"),
        ({"StringLike": {SUB: "system:serviceaccount:b?ild:*"}}, "allow"),
        ({"StringLike": {SUB: "system:serviceaccount:[b]uild:*"}}, "deny"),
        ({"StringNotEquals": {SUB: ["other", RUNNER]}}, "deny"),
        ({"StringNotLike": {SUB: "*:kube-system:*"}}, "allow"),
        ({"StringEquals": {f"{PROVIDER}:sub": RUNNER}}, "deny"),
        ({"StringEquals": {f"https://{SUB}": RUNNER}}, "deny"),
        ({"StringNotEquals": {"other.example:sub": RUNNER}}, "allow"),
        ({"StringEqualsIfExists": {"other.example:sub": "x"}}, "allow"),
        ({"StringEqualsIfExists": {SUB: "x"}}, "deny"),
        ({"ForAllValues:StringEquals": {"other.example:sub": "x"}}, "allow"),
        ({"ForAllValues:StringEquals": {SUB: "x"}}, "deny"),
        ({"ForAnyValue:StringNotEquals": {"other.example:sub": "x"}}, "deny"),
        ({"ForAnyValue:StringLike": {SUB: ["x", "*:runner"]}}, "allow"),
        ({"ForAnyValue:StringEqualsIfExists": {"other.example:sub": "x"}}, "unknown"),
        ({"ArnLike": {SUB: "arn:aws:iam::*:role/*"}}, "unknown"),
        ({"Null": {SUB: False}}, "allow"),
        ({"Null": {SUB: "true"}}, "deny"),
        ({"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}}, "unknown"),
        ({"NumericEquals": {SUB: 1}}, "unknown"),
        ({"StringEquals": {SUB: "${aws:PrincipalTag/team}"}}, "unknown"),
        ({"StringEquals": {SUB: "other", "aws:SourceVpc": "vpc-1"}}, "deny"),
    ],
)
def test_conditions(condition, decision):
    assert evaluate({"Statement": allow(condition)}, TOKEN).decision == decision


@pytest.mark.parametrize(
    ("statements", "decision"),
    [
        ([], "deny"),
        ([allow(Action=["sts:TagSession", "STS:assumerole*"])], "allow"),
        ([allow(Action="sts:AssumeRole")], "deny"),
        ([allow(Action=None, NotAction="sts:AssumeRole")], "allow"),
        ([allow(Principal={"Federated": [PROVIDER + "X", PROVIDER]})], "allow"),
        ([allow(Principal={"Federated": PROVIDER + "X"})], "deny"),
        ([allow(Principal={"AWS": "111122223333"})], "deny"),
        ([allow(Principal={"AWS": "*"})], "unknown"),
        ([allow(Principal=None, NotPrincipal={"AWS": ROLE})], "unknown"),
        ([allow(Principal={"Service": "ec2.amazonaws.com"}), allow()], "allow"),
        ([allow(), deny({"StringLike": {SUB: "*:build:*"}})], "deny"),
        ([allow(), deny({"StringNotLike": {SUB: "*:build:*"}})], "allow"),
        ([allow(), deny(Principal="*")], "deny"),
        ([allow(), deny({"Bool": {"aws:SecureTransport": False}})], "unknown"),
        ([deny({"Bool": {"aws:SecureTransport": False}})], "deny"),
        ([allow({"Bool": {"aws:SecureTransport": True}}), allow()], "allow"),
    ],
)
def test_statements(statements, decision):
    assert evaluate(json.dumps({"Statement": statements}), TOKEN).decision == decision


@pytest.mark.parametrize(
    ("principal", "condition", "decision"),
    [
        (ROLE, None, "allow"),
        ("111122223333", None, "allow"),
        ("arn:aws:iam::111122223333:root", None, "allow"),
        ("arn:aws:iam::444455556666:root", None, "deny"),
        ("arn:aws:iam::111122223333:role/build", None, "deny"),
        ("arn:aws:sts::111122223333:assumed-role/build/job", None, "unknown"),
        ("*", {"ArnEquals": {"aws:PrincipalArn": "arn:aws:iam::*:role/ci/*"}}, "allow"),
        ("*", {"ArnLike": {"aws:PrincipalArn": "arn:aws:iam::*:role/cd/*"}}, "deny"),
        (ROLE, {"StringEquals": {"sts:ExternalId": "x"}}, "unknown"),
    ],
)
def test_chaining(principal, condition, decision):
    policy = {"Statement": allow(condition, Action="sts:AssumeRole", Principal={"AWS": principal})}
    assert evaluate(policy, from_role(ROLE)).decision == decision


def test_a_refusal_quotes_the_statement_that_came_nearest():
    nearest = allow({"StringEquals": {SUB: "system:serviceaccount:default:runner"}}, Sid="Irsa")
    reason = evaluate({"Statement": [allow(Action="sts:AssumeRole"), nearest]}, TOKEN).reason
    assert all(part in reason for part in ("Irsa", "system:serviceaccount:default:runner", RUNNER))


@pytest.mark.parametrize("policy", ["", "[]", {}, {"Statement": [1]}, {"Statement": allow(Effect="allow")}])
def test_a_malformed_policy_is_unknown(policy):
    assert evaluate(policy, TOKEN).decision == "unknown"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab.*?", max_size=7), st.text("ab.", max_size=7))
def test_wildcards_agree_with_the_standard_library(pattern, text):
    assert like(pattern, text) == fnmatch.fnmatchcase(text, pattern)
