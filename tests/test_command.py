"""What every command has in common, and the calls that it refuses before it does anything."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from eks_runners.cli import COMMANDS, main
from eks_runners.sandbox import programs

ROOT = Path(__file__).parents[1]
DEV = str(ROOT / "stacks" / "Pulumi.dev.yaml")


def test_the_version_is_the_projects(capsys):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (main(["--version"]), capsys.readouterr().out) == (0, f"eks-runners {version}\n")


def test_no_command_is_a_wrong_call_that_lists_them(capsys):
    assert main([]) == 2
    assert set(COMMANDS) <= set(capsys.readouterr().err.split())


def test_a_reader_that_leaves_causes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "eks_runners", "schema"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")  # As a shell reports SIGPIPE.


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        (["plan", DEV, "--fail-on", "any"], "add --against"),
        (["report"], "Give a FILE, or pipe"),
        (["sandbox", DEV, "--charts", "absent"], "add --pull-charts"),
    ],
)
def test_a_wrong_call_names_its_cure(monkeypatch, capsys, words, cure):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    assert (main(words), cure in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize("minutes", ["soon", "-1", "nan", "1441"])
def test_setup_waits_for_a_day_at_most(capsys, minutes):
    with pytest.raises(SystemExit, match="2"):
        main(["setup", DEV, f"--wait-minutes={minutes}"])
    assert "from 0 to 1440" in capsys.readouterr().err


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["kubernetes", "jwt", "flask", "grpc_reflection", "msgpack", "rattler"]))
from eks_runners.cli import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize(
    ("words", "extra"),
    [(["adopt", "--context", "a"], "doctor"), (["doctor", DEV], "doctor"), (["sandbox", DEV, "--", "true"], "sandbox")],
)
def test_a_missing_extra_is_named(words, extra):
    if extra == "sandbox" and (reason := programs.unsupported()):
        pytest.skip(reason)
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, *words], capture_output=True, text=True)
    assert (done.returncode, f"eks-runners[{extra}]" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.parametrize("words", [["doctor", DEV, "--only", "account"], ["cost", DEV, "--live-prices"]])
def test_questions_to_aws_alone_need_no_extra(words):
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, *words], capture_output=True, text=True)
    assert "no AWS credentials" in done.stdout + done.stderr
