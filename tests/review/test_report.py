"""`eks-runners report`: a comment that fits, holds no secret, and renders no one's text as markup."""

import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from eks_runners.cli import main
from eks_runners.review.consequences import CLASSES
from eks_runners.review.markdown import block, code, prose
from eks_runners.settings.pem import throwaway

GITHUB_LIMIT = 65_536
MARKDOWN = MarkdownIt("commonmark").enable(["strikethrough", "table"])


def update(name, old, new, type_="aws:iam/rolePolicy:RolePolicy"):
    urn = f"urn:pulumi:dev::eks-runners::{type_}::{name}"
    states = ({"urn": urn, "type": type_, "custom": True, "inputs": inputs} for inputs in (old, new))
    return {"op": "update", "urn": urn, "oldState": next(states), "newState": next(states)}


def grant(role, bucket):
    def policy(name):
        statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{name}"}
        return {"role": role, "policy": json.dumps({"Statement": [statement]})}

    return update(role, policy("old"), policy(bucket))


@pytest.fixture
def report(monkeypatch, capsys):
    def run(preview, *options, encoding="utf-8"):
        text = preview if isinstance(preview, str) else json.dumps(preview, indent=2)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))
        return main(["report", *options]), capsys.readouterr().out

    return run


def test_consequences_come_first_then_counts_then_folded_detail(report):
    status, text = report({"steps": [grant("ci", "prod")]}, "--title", "staging", encoding="utf-16")
    marks = ["## staging", "`s3:GetObject` on `arn:aws:s3:::prod`", "1 to update", "<details>"]
    assert (status, sorted(marks, key=text.index)) == (0, marks)


@pytest.mark.parametrize(("classes", "status"), [("pool-paused,rights-gained", 1), ("any", 1), ("pool-paused", 0)])
def test_fail_on_fails_only_on_its_classes(report, classes, status):
    found, text = report({"steps": [grant("ci", "prod")]}, "--fail-on", classes)
    assert (found, "This check fails" in text) == (status, bool(status))


def test_a_misspelt_class_or_missing_file_is_a_wrong_call(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["report", "--fail-on", "rights-gain"])
    assert "rights-gained" in capsys.readouterr().err
    assert main(["report", str(tmp_path / "absent.json")]) == 2


def test_a_huge_change_fits_and_keeps_every_class(report):
    cluster = update("c", {"version": "1.35"}, {"version": "1.36"}, "aws:eks/cluster:Cluster")
    steps = [grant(f"role-{n}", "ü" * 200) for n in range(400)]
    _, text = report({"steps": [*steps, cluster]})
    assert GITHUB_LIMIT - 5_000 < len(text.encode()) <= GITHUB_LIMIT - 1_000
    for kept in ("rights-gained", "rights-lost", "`1.35` to `1.36`", "401 to update", "left out", "</details>"):
        assert kept in text


@pytest.mark.parametrize(
    "output",
    [
        "",
        "error: no stack named 'dev' found",
        "error: long\n" * 20_000,
        '{\n "config": {"a": "b"}, "steps": [',
        "{}",
        '{"steps": [1]}',
        '{"steps": [], "diagnostics": [{"severity": "error", "message": "preview failed"}]}',
        '{"steps": []}\nerror: the stack is locked',
    ],
    ids=range(8),
)
def test_a_failed_preview_says_so(report, output):
    status, text = report(output)
    assert (status, "The preview failed" in text) == (1, True)
    assert len(text) <= GITHUB_LIMIT - 1_000


def test_no_secret_is_shown(report):
    key, token = throwaway(True), "ghp_" + "a1" * 18
    wrapped = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "value": "hidden-1"}
    values = {
        "wrapped": wrapped,
        "note": "uses hidden-2-in-clear",
        "env": [{"name": "NPM_TOKEN", "value": "hidden-3"}],
        "proxy": "http://me:hidden-4@proxy.example.com",
        "pem": key,
    }
    steps = [
        update("release", {}, {"values": values}, "kubernetes:helm.sh/v3:Release"),
        update("secret", {}, {"data": {"a": "hidden-5"}}, "kubernetes:core/v1:Secret"),
    ]
    config = {"eks-runners:githubToken": "hidden-2-in-clear"}
    error = {"severity": "error", "message": f"bad: hidden-2-in-clear {token} password=hidden-6 {key}"}
    texts = [
        report({"config": config, "steps": steps})[1],
        report({"config": config, "diagnostics": [error]})[1],
        report(f"error: {token} {key[:500]}")[1],
    ]
    for text in texts:
        assert "[secret]" in text
        assert [secret for secret in ("hidden", token, key.splitlines()[1][:40]) if secret in text] == []


HOSTILE = st.lists(st.sampled_from([*"`*_[]()<>|~&!#\\\n\r a@", "```", "````", "</details>", "<!--", "&lt;"])).map(
    "".join
)


@settings(derandomize=True, deadline=None, database=None)
@given(HOSTILE)
def test_any_text_stays_text(text):
    def kinds(markdown):
        return [part.type for token in MARKDOWN.parse(markdown) for part in token.children or [token]]

    assert kinds(f"x {code(text)} y") == ["paragraph_open", "text", "code_inline", "text", "paragraph_close"]
    assert kinds(f"## x{prose(text)}") == ["heading_open", "text", "heading_close"]
    assert kinds(block(text, 1000)) == ["fence"]


def test_names_reach_the_comment_only_as_code(report):
    name = "`\n</details><img src=x> @acme/everyone"
    _, text = report({"steps": [grant(name, name)], "diagnostics": [{"severity": "warning", "message": name}]})
    parts = [part for token in MARKDOWN.parse(text) for part in token.children or [token]]
    assert {part.type for part in parts if "@acme" in part.content} == {"code_inline"}


def test_the_manual_lists_every_class():
    manual = (Path(__file__).parents[2] / "docs" / "review.md").read_text()
    assert [name for name in CLASSES if f"| `{name}` |" not in manual] == []


def test_a_read_is_no_change_and_the_rest_of_an_earlier_replacement_is_a_deletion(report):
    read, left = (update(name, {}, {}, "aws:sqs/queue:Queue") for name in ("looked-up", "left"))
    left = {"op": "delete", "urn": left["urn"], "oldState": left["oldState"] | {"delete": True}}
    _, text = report({"steps": [read | {"op": "read"}, left]})
    assert ("1 to delete" in text, "looked-up" in text) == (True, False)


def test_a_negated_action_is_not_taken_to_cover_what_it_leaves_out(report):
    def policy(**actions):
        return {"role": "ci", "policy": json.dumps({"Statement": [{"Effect": "Allow", "Resource": "*", **actions}]})}

    step = update("ci", policy(NotAction="iam:*"), policy(NotAction="iam:PassRole"))
    assert report({"steps": [step]}, "--fail-on", "rights-gained")[0] == 1
