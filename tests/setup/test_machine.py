"""The programs and the virtual environment that `setup` looks for."""

import re
from pathlib import Path

import pytest

from eks_runners.errors import UserError
from eks_runners.setup import machine

IN_VENV = "name: eks-runners\nruntime:\n  name: python\n  options: {virtualenv: .venv}\n"


def add_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def check(stack_with, tmp_path, monkeypatch, capsys):
    """Checks a machine whose programs print these versions, and returns the warnings."""

    def run(settings=None, **versions):
        for name, text in versions.items():
            add_program(tmp_path / "bin" / name, f"echo '{text}'")
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        machine.check_programs(stack_with(**settings or {}))
        return re.findall("warning: the (.*?) is version", capsys.readouterr().err)

    return run


@pytest.mark.parametrize(
    ("pulumi", "aws", "old"),
    [
        ("v3.150.0", "aws-cli/2.7.0 Python/3.9.11 Linux/5.15", []),
        ("v3.99.0", "aws-cli/2.31.4 Python/3.13.7", ["Pulumi CLI"]),
        ("v4.0.0", "aws-cli/2.6.9 Python/3.9.11", ["AWS CLI"]),
        ("v3.200.0", "aws-cli/1.24.0 Python/3.9.11", []),
        ("v3.200.0", "aws-cli/1.23.9 Python/3.9.11", ["AWS CLI"]),
    ],
)
def test_an_old_program_gets_a_warning(check, pulumi, aws, old):
    assert check(pulumi=pulumi, aws=aws) == old


def test_a_program_that_prints_no_version_does_not_work(check):
    with pytest.raises(UserError, match="`aws --version` prints no version"):
        check(pulumi="v3.200.0", aws="")


def test_a_cluster_that_is_not_on_eks_needs_no_aws_cli(check):
    existing = {"issuer": "https://oidc.example.com", "context": "ci"}
    assert check({"cluster": {"existing": existing}}, pulumi="v3.200.0") == []


@pytest.fixture
def steps(stack_with):
    stack = stack_with()
    Path("Pulumi.yaml").write_text(IN_VENV)
    return lambda: list(machine.environment_steps(stack, runs_bootstrap=False))


def test_without_requirements_the_user_has_to_install_the_package(steps):
    with pytest.raises(UserError, match=r"needs this version of eks-runners in .*\.venv; install it there"):
        steps()


@pytest.mark.parametrize(
    ("install", "said"),
    [("touch installed", None), ("true", "names an older eks-runners"), ("false", "`python -m pip` failed")],
)
def test_the_requirements_are_installed_and_must_bring_the_package(steps, tmp_path, install, said):
    """The environment's Python is a script, for which the package is there once the file `installed` is."""
    cases = f"*--help) ;; *'--requirement requirements.txt') {install} ;; *) test -e {tmp_path}/installed ;;"
    add_program(tmp_path / ".venv/bin/python", f'case "$*" in {cases} esac')
    Path("requirements.txt").touch()
    (step,) = steps()
    if said:
        with pytest.raises(UserError, match=said):
            step.run()
    else:
        step.run()
    assert [bool(each.run) for each in steps()] == [bool(said)]
