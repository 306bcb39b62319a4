"""The JSON Schema and the manual say what the model does."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from eks_runners.cli import main
from eks_runners.settings import limits
from eks_runners.spec.stack_file import parse_stack
from tests.settings.reference import DOCS, ROOT, SCHEMA, generated

STACKS = sorted(ROOT.glob("stacks/Pulumi.*.yaml"))


def errors(document):
    schema = json.loads(SCHEMA.read_text())
    return [error.message for error in jsonschema.Draft202012Validator(schema).iter_errors(document)]


def test_the_generated_files_are_current():
    for file, text in generated().items():
        assert file.read_text("utf-8") == text, "run: python -m tests.settings.reference"


def test_the_command_prints_a_valid_schema(capsys):
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert "eks-runners:pools" in schema["properties"]["config"]["properties"]


@pytest.mark.parametrize("path", STACKS, ids=lambda path: path.name)
def test_the_schema_accepts_a_shipped_stack(path):
    assert errors(yaml.safe_load(path.read_text())) == []


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ({"githubToken": {"secure": "v1:a:b"}, "otherToken": {"secure": "v1:a:b"}, "logs": True}, 0),
        ({"githubToken": "in clear"}, 1),
        ({"clustr": {"version": "1.36"}}, 1),
        ({"pools": {"build": {"scope": "a/b", "maxRunners": 1, "arch": "sparc"}}}, 2),
        ({"pools": {"Build": {}}}, 2),
    ],
)
def test_the_schema_finds_mistakes(keys, count):
    keys = {"pools": {"build": {"scope": "a/b"}}} | keys
    config = {"aws:region": "eu-west-1"} | {f"eks-runners:{key}": value for key, value in keys.items()}
    assert len(errors({"config": config})) == count


def test_the_manuals_stack_is_valid_and_its_limits_are_the_real_ones():
    text = DOCS.read_text("utf-8")
    examples = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert examples
    for example in examples:
        assert parse_stack(example.encode(), Path("/nowhere/Pulumi.dev.yaml")).warnings == []
        assert errors(yaml.safe_load(example)) == []
    for limit in (f"{limits.FILE_BYTES // 2**20} MiB", f"{limits.DEPTH} levels", f"{limits.VALUES:,}", limits.POOLS):
        assert f"| {limit} |" in text
