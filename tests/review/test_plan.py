"""`eks-runners plan`, alone and against a git ref."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from eks_runners.cli import main
from tests.graphs import APP, BUILD, both_controllers

CONFIG = {
    "aws:region": "eu-west-1",
    "eks-runners:github": APP,
    "eks-runners:githubPrivateKey": {"secure": "v1:first"},
    "eks-runners:cluster": {"existing": {"issuer": "https://issuer.example.com", "context": "home"}},
    "eks-runners:pools": {"build": BUILD},
}
REFUSED = {"eks-runners:pools": {"build": BUILD | {"min": 5, "max": 2}}}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stacks").mkdir()

    def run(changes=None, name="dev"):
        path = f"stacks/Pulumi.{name}.yaml"
        (tmp_path / path).write_text(yaml.safe_dump({"config": CONFIG | (changes or {})}))
        return path

    return run


def commit():
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "test"]):
        subprocess.run(["git", *words], check=True)


def test_the_table_leads_from_scope_to_rights(write, capsys):
    assert main(["plan", write()]) == 0
    text = capsys.readouterr().out
    row = next(line for line in text.splitlines() if "acme/widgets" in line)
    assert row.split()[:4] == ["acme/widgets", "build", "dev-build", "eks-runners-dev-pool-build"]
    assert "ecr:PutImage" in text


def test_the_idle_sum_is_one_line_and_in_the_json(write, capsys):
    path = write({"eks-runners:cluster": {}})
    assert main(["plan", path, "--json"]) == 0
    monthly = json.loads(capsys.readouterr().out)["idleMonthly"]
    assert monthly > 730 * 0.10  # The control plane alone.
    assert main(["plan", path]) == 0
    assert capsys.readouterr().out.splitlines()[-1].startswith(f"Idle, it costs ${monthly:,.2f} a month in eu-west-1")


@both_controllers
def test_twenty_pools_of_four_labels_stay_short_and_show_every_label_and_right(write, capsys, controller):
    sizes = {"small": {"cpu": 1}, "large": {"cpu": 8, "memory": "16Gi", "max": 4}, "arm": {"arch": "arm64"}}
    teams = [f"team-{number:02}" for number in range(20)]
    common = {"controller": controller, "sizes": sizes}
    pools = {team: common | {"scope": f"acme/{team}", "aws": {"ecrPush": [team]}} for team in teams}
    assert main(["plan", write({"eks-runners:cluster": {}, "eks-runners:pools": pools})]) == 0
    text = capsys.readouterr().out
    assert len(text.splitlines()) < 120
    assert int(re.search(r"would hold (\d+) resources", text)[1]) < 600
    for team in teams:
        assert {f"dev-{team}", *(f"dev-{team}-{size}" for size in sizes)} <= set(text.split())
        assert f"dev-{team}-large (0 to 4)" in text
    assert (text.count("actions [1] on"), text.count("ecr:PutImage")) == (20, 1)


def test_a_finding_fails_the_plan_and_leaves_the_json_whole(write, capsys):
    admin = BUILD | {"aws": {"statements": [{"Action": "*", "Resource": "*"}]}}
    assert main(["plan", write({"eks-runners:pools": {"build": admin}}), "--json"]) == 1
    out, err = capsys.readouterr()
    assert "no-admin-runner" in err
    assert list(json.loads(out)["resources"][0]) == ["urn", "type", "name", "parent", "dependencies", "inputs"]


def test_the_json_is_the_same_on_every_run_and_has_no_secret(write):
    command = [sys.executable, "-m", "eks_runners", "plan", write(), "--json"]
    runs = [
        subprocess.Popen(command, env=os.environ | {"PYTHONHASHSEED": seed}, stdout=subprocess.PIPE) for seed in "12"
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert first == second
    (secret,) = [r for r in json.loads(first)["resources"] if r["type"] == "kubernetes:core/v1:Secret"]
    assert secret["inputs"]["data"] == "[secret]"


def test_refused_settings_fail_before_any_sdk_loads(write):
    program = f"""
import sys
from eks_runners.cli import main
print(main(["plan", {write(REFUSED)!r}]), [name for name in sys.modules if name.startswith(("pulumi", "grpc"))])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout == "1 []\n"
    assert "pools.build.min" in done.stderr


def against(path, capsys, *options):
    return main(["plan", path, "--against", "HEAD", *options]), capsys.readouterr().out


def test_against_reports_what_the_file_changes(write, capsys):
    write()
    commit()
    path = write({"eks-runners:pools": {"build": BUILD | {"aws": {"ecrPush": ["widgets"], "s3Read": ["prod"]}}}})
    status, text = against(path, capsys, "--fail-on", "rights-gained")
    assert status == 1
    assert "`s3:GetObject` on `arn:aws:s3:::prod/*`" in text
    assert (text.count("\n### "), "1 to update" in text) == (1, True)


def test_a_new_ciphertext_is_a_rotation_and_naming_the_account_is_nothing(write, capsys):
    write()
    commit()
    path = write({"eks-runners:githubPrivateKey": {"secure": "v1:second"}, "aws:allowedAccountIds": ["111122223333"]})
    status, text = against(path, capsys)
    assert (status, text.count("\n### ")) == (0, 1)
    assert "credential-rotated" in text
    assert "**update** `runners-community-release`" in text
    assert "v1:" not in text


def test_a_new_key_reaches_a_pools_own_secret_and_every_size_but_no_pool_with_another_key(write, capsys):
    build = BUILD | {"controller": "scale-set", "sizes": {"large": {"cpu": 8}}}
    other = build | {"github": {"secret": "otherToken"}}
    config = {"eks-runners:pools": {"build": build, "other": other}, "eks-runners:otherToken": {"secure": "v1:other"}}
    write(config)
    commit()
    path = write(config | {"eks-runners:githubPrivateKey": {"secure": "v1:second"}})
    status, text = against(path, capsys, "--fail-on", "credential-rotated")
    assert (status, "The credential in `runners-dev-build`" in text, "-other" in text) == (1, True, False)
    assert "**update** `runners-pool-build.large-runners`" in text


def test_a_change_that_the_preview_would_refuse_fails_and_says_why(write, capsys):
    write({"eks-runners:cluster": {"protect": True}})
    commit()
    status, text = against(write({"eks-runners:cluster": {"protect": True}, "eks-runners:name": "other"}), capsys)
    assert (status, "The preview refuses this change" in text, "protect" in text) == (1, True, True)
    assert "cluster-replaced" in text


def test_a_file_that_the_ref_lacks_or_refuses_is_a_new_stack(write, capsys):
    write(REFUSED)
    commit()
    for path, why in ((write(name="new"), "this is a new stack"), (write(), "is refused, so everything")):
        status, text = against(path, capsys)
        assert (status, why in text, "0 unchanged" in text) == (0, True, True)


def test_a_refused_file_gives_a_report_that_says_why(write, capsys):
    status, text = against(write(REFUSED), capsys)
    assert (status, "The stack is refused" in text, "pools.build.min" in text) == (1, True, True)


@pytest.mark.parametrize("ref", ["no-such-branch", "--output=x", ""])
def test_a_ref_that_git_lacks_is_a_wrong_call_and_not_a_new_stack(write, capsys, ref):
    path = write()
    commit()
    assert main(["plan", path, f"--against={ref}"]) == 2
    assert "git finds no commit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "account"),
    [("111122223333", "111122223333"), ("111122223333, 444455556666", "111122223333"), ("", "123456789012")],
)
def test_accounts_that_are_not_a_list_are_planned_as_validate_reads_them(write, capsys, typed, account):
    path = write({"aws:allowedAccountIds": typed})
    commit()
    assert (main(["plan", path, "--json"]), f"arn:aws:iam::{account}:" in capsys.readouterr().out) == (0, True)
    assert against(path, capsys)[0] == 0


def test_another_account_is_another_stack(write, capsys):
    write({"aws:allowedAccountIds": ["111122223333"]})
    commit()
    assert "arn:aws:iam::111122223333:" in against(write({"aws:allowedAccountIds": ["444455556666"]}), capsys)[1]


def test_against_without_git_says_so(write, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert (main(["plan", write(), "--against", "HEAD"]), "needs git" in capsys.readouterr().err) == (2, True)


def test_a_file_that_git_cannot_read_is_not_a_new_stack(write, capsys, tmp_path):
    path = write()
    commit()
    blob = subprocess.run(["git", "hash-object", path], capture_output=True, text=True, check=True).stdout.strip()
    (tmp_path / ".git/objects" / blob[:2] / blob[2:]).unlink()  # As in a partial clone with no network.
    assert (main(["plan", path, "--against", "HEAD"]), "git cannot read" in capsys.readouterr().err) == (2, True)


def test_the_critical_path_is_numbered_and_the_table_is_followed_by_allowed_hosts(write, capsys):
    closed = BUILD | {"controller": "scale-set", "allowedHosts": ["pypi.org"]}
    path = write({"eks-runners:cluster": {}, "eks-runners:pools": {"build": closed}})
    assert main(["plan", path, "--critical-path"]) == 0
    assert re.match(r" 1\. .*cluster.*\n 2\. ", capsys.readouterr().out)
    assert (main(["plan", path]), "pypi.org" in capsys.readouterr().out) == (0, True)
