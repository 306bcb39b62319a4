"""`validate` reads a file without Pulumi, so it has to see exactly what Pulumi hands to the program."""

import json
import os
import subprocess

import pytest

from eks_runners.sandbox import environment, programs
from eks_runners.settings import throwaway
from eks_runners.spec.reader import read_settings
from eks_runners.spec.stack_file import Document, find_project, parse_stack

PROJECT = """\
name: team
runtime: python
stackConfigDir: stacks
config:
  aws:region: {value: eu-west-1}
  eks-runners:verify: false
  size: {type: integer, default: 3}
"""
PROGRAM = """\
import os, pathlib
pathlib.Path("delivered.json").write_text(f"[{os.environ['PULUMI_CONFIG']}, {os.environ['PULUMI_CONFIG_SECRET_KEYS']}]")
"""
WORDS = """
    on off yes No y True FALSE tRue ~ null Null nUll 0 -0 +7 007 010 089 0o17 0x1F 0b11 -0x1f 1_000 1__0 _1 0x 1. .5
    -.5 1.30 1.0 22.10 1e3 1E+3 1.5e-7 1e21 1e400 1.2345678e+07 12345678.0 012345678901 012345670123 08:00 1:30:00
    9223372036854775807 18446744073709551616 2026-01-31 2026-1-3 2026-13-01 2026-01-31T09:00:00Z 2026-01-31t09:00:00.50Z
    2026-01-31T09:00:00+01:00 2026-01-31T09:00:00-00:00 2026-01-31T09:00:00 1.2.3 500m 4Gi = é <b>&amp; '010' "true" ''
"""
SCALARS = [*WORDS.split(), "", "2026-01-31 09:00:00", "!!str 1.30", "two  words", '"tab\\there"']
STACK = """\
# A comment.
config:
  eks-runners:github: {appId: 123456.0, installationId: "12345678"}
  eks-runners:pools:
    build: &build
      scope: acme/widgets
      labels: [on, linux]
      min:
      env: {EMPTY: "", NOTHING: null}
      aws: {revokeSessionsBefore: 2026-01-31T10:00:00+01:00}
    test:
      max: 4
      <<: [*build, {max: 3, cpu: 0.50, scope: other/one}]
  bare: in the project's namespace
  other:config:old: style
  other:empty: {map: {}, list: []}
  other:block: |
    two
    lines
"""
ANCHORS = """\
  other:first: &first {a: 1, b: 1, c: 1}
  other:merged: {a: own, <<: [{b: 2}, *first], again: *first}
  other:keys: {1: a, true: b, 1.50: c, 0x10: d, on: e}
"""
SET = {
    "eks-runners:pools.deploy.scope": "acme/widgets",
    "eks-runners:pools.deploy.paused": "true",
    "eks-runners:pools.deploy.labels[0]": "2204",
    "eks-runners:cluster.version": "1.35",
}
SECRET = "eks-runners:githubPrivateKey"


def meaning(value):
    """Two texts of one JSON value may differ in their escapes. Dumped again, 1 still differs from 1.0 and true."""
    return json.dumps(json.loads(value), sort_keys=True) if value.startswith(("{", "[")) else value


@pytest.mark.sandbox
def test_the_file_reader_and_the_engine_agree(tmp_path):
    env = environment.isolated(os.environ, tmp_path, programs.install(), "http://127.0.0.1:1")
    env["PULUMI_BACKEND_URL"] = tmp_path.as_uri()
    env["TZ"] = "UTC"
    path = tmp_path / "stacks" / "Pulumi.dev.yaml"
    path.parent.mkdir()
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    (tmp_path / "__main__.py").write_text(PROGRAM)

    def pulumi(*words):
        done = subprocess.run(["pulumi", *words], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr

    pulumi("stack", "init", "dev")
    path.write_text(path.read_text() + STACK)
    pairs = [word for key, value in SET.items() for word in ("--plaintext", f"{key}={value}")]
    pulumi("config", "set-all", "--path", *pairs)
    pulumi("config", "set", "--secret", SECRET, "--", throwaway(is_app=True))
    # Added after Pulumi has rewritten the file, so that they stay as typed.
    awkward = "".join(f"  top:k{i}: {word}\n  nested:k{i}:\n    value: {word}\n" for i, word in enumerate(SCALARS))
    awkward += ANCHORS
    text = path.read_text().replace("\nconfig:\n", f"\nconfig:\n{awkward}", 1)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    pulumi("preview")

    delivered, secret_keys = json.loads((tmp_path / "delivered.json").read_text())
    ours = Document(path.read_bytes(), path, find_project(tmp_path))
    assert ours.secret_keys == set(secret_keys) == {SECRET}
    assert {key: meaning(value) for key, value in ours.config.items() if key != SECRET} == {
        key: meaning(value) for key, value in delivered.items() if key != SECRET
    }
    settings, _ = read_settings("dev", delivered, secret_keys)
    assert settings.replace(secrets={}) == parse_stack(path.read_bytes(), path).settings
    assert settings.pools["test"].aws.revoke_sessions_before == "2026-01-31T09:00:00Z"
    assert (settings.pools["deploy"].labels, settings.verify) == (("2204",), False)
