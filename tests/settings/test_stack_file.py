"""Stack files as people save them, through `eks-runners validate`."""

import subprocess
import sys
from pathlib import Path

import pytest

from eks_runners.cli import main
from eks_runners.settings import SettingsError, limits
from eks_runners.spec.reader import read_settings
from eks_runners.spec.stack_file import find_project, open_stack, parse_stack
from eks_runners.testing import run_stack
from tests.settings.support import refusals, stack

ROOT = Path(__file__).resolve().parents[2]
HEAD = "config:\n  aws:region: eu-west-1\n"
CLEAN = f"""{HEAD}\
  eks-runners:github: {{appId: 123456, installationId: 12345678}}
  eks-runners:pools:
    build:
      scope: acme/widgets
      max: 4
    test:
      scope: acme/widgets
      max: 4
"""
REWRITTEN = """\
# Ours.
encryptionsalt: v1:abc
config:
  eks-runners:pools:
    test: &pool {max: "4", scope: "https://github.com/acme/widgets", min: }  # Small.
    build: {<<: *pool}
  eks-runners:githubPrivateKey:
    secure: v1:not:decrypted
  eks-runners:github: '{"installation_id": "12345678", "app-id": 123456.0}'
  aws:region: "eu-west-1"
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "Pulumi.yaml").write_text("name: team\nruntime: python\nmain: infra/\nstackConfigDir: stacks\n")
    (tmp_path / "stacks").mkdir()
    (tmp_path / "stacks" / "Pulumi.dev.yaml").write_text(CLEAN)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def parse(data):
    return parse_stack(data if isinstance(data, bytes) else data.encode(), Path("/nowhere/Pulumi.dev.yaml"))


def problems(data):
    with pytest.raises(SettingsError) as caught:
        parse(data)
    return [str(problem).removeprefix("/nowhere/Pulumi.dev.yaml:") for problem in caught.value.problems]


@pytest.mark.parametrize(
    "data",
    [CLEAN.encode("utf-8-sig"), CLEAN.replace("\n", "\r\n").encode("utf-16"), f"---\n{CLEAN}...\n", REWRITTEN],
    ids=["byte-order mark", "UTF-16 and CRLF", "document markers", "comments, anchors and another order"],
)
def test_another_way_of_saving_gives_the_same_settings(data):
    assert parse(data).settings.model_dump_json() == parse(CLEAN).settings.model_dump_json()


def test_the_config_has_throwaways_and_no_ciphertext():
    file = parse(REWRITTEN + "  other:password: {secure: v1:also:sealed}\n")
    assert "v1:" not in str(file.config)
    assert file.secret_keys == {"eks-runners:githubPrivateKey"}
    assert read_settings(file.stack, file.config, file.secret_keys)[0].pools == file.settings.pools


def test_problems_come_in_the_files_order_with_their_lines():
    text = CLEAN.replace("max: 4", "max_job_minutes: x", 1).replace("appId", "appID: 1, colour") + "      min: 9\n"
    assert [line.split(": ")[:2] for line in problems(text)] == [
        ["3", "github.colour"],
        ["7", "pools.build.maxJobMinutes"],
        ["11", "pools.test.min"],
    ]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (CLEAN + "      max: 5\n", "11: pools.test.max: is given twice, here and on line 10"),
        (CLEAN + "  aws:region: us-east-1\n", "11: aws:region: is given twice"),
        (CLEAN + "eks-runners:logs: true\n", "11: eks-runners:logs: is outside config:"),
        (CLEAN + "  eks-runners:cluster: {version: 1.30}\n", "11: cluster.version: is 1.3, as YAML reads"),
        (CLEAN + "  aws:allowedAccountIds: [012345670123]\n", "11: aws:allowedAccountIds: is 1402433619"),
        (CLEAN + "      labels: [22.10]\n", "11: pools.test.labels[0]: was read by YAML as 22.1"),
        (CLEAN + "      labels: [22.0]\n", '11: pools.test.labels[0]: is typed "22.0"'),
        (CLEAN + "      env: {SINCE: 2026-01-31}\n", "11: pools.test.env.SINCE: is typed"),
        (CLEAN + "      maxJobMinutes: 060\n", '11: pools.test.maxJobMinutes: is typed "060", which YAML reads as 48'),
        (CLEAN + "  eks-runners:githubPrivateKey: hunter2\n", "11: githubPrivateKey: is stored in clear"),
        (CLEAN + "      image: {secure: v1:a:b}\n", "4: pools: holds an encrypted value"),
        (CLEAN + "\tghp_hunter2: 1\n", "11: is not valid YAML"),
        (CLEAN + "      image: !!python/object:os.system x\n", "11: has a YAML tag"),
        (CLEAN + "      pod: &a {spec: *a}\n", "11: has an alias with no finished anchor"),
        (CLEAN + "---\nconfig: {}\n", "12: starts a second document"),
        (CLEAN.encode() + "# café\n".encode("cp1252"), "11: is not UTF-8"),
        (CLEAN + "\0", "1: holds control characters"),
        ("- a\n", "1: is not a stack file"),
        (CLEAN + "      image: {{ image }}\n", "11: has a key that is not text"),
        (CLEAN + "      <<: defaults\n", "11: merges something that is not a map"),
        (CLEAN + "      cpu: .inf\n", "11: has .inf, a number that Pulumi cannot deliver"),
        (CLEAN + "  eks-runners:verify: true\n  verify: false\n", "12: verify: is given twice, here and on line 11"),
    ],
    ids=range(22),
)
def test_a_file_is_refused(data, expected):
    (problem,) = problems(data)
    assert problem.startswith(expected)
    assert "hunter2" not in problem


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        (CLEAN + "\tmin: 1\n", "not tabs"),
        (CLEAN.replace("scope: ", "scope:\u00a0"), "no-break"),
        (f"```\n{CLEAN}", "```"),
    ],
    ids=range(3),
)
def test_what_pasting_leaves_behind_is_named(text, cure):
    (problem,) = problems(text)
    assert cure in problem


def pools(count):
    lines = (
        f"    p{index}: {{scope: acme/r{index}, aws: {{ecrPush: [r{index}]}}, max: 2}}\n" for index in range(count)
    )
    return f"{HEAD}  eks-runners:pools:\n{''.join(lines)}"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (CLEAN + "#" * limits.FILE_BYTES, "1 MiB"),
        (CLEAN + "  a:b: " + "[" * 100_000, "32 levels"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)), "32 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "50,000 values"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]\n", "aliases expanded"),
        (pools(limits.POOLS + 1), "limit of 500"),
    ],
    ids=["size", "nesting", "nesting by alias", "alias expansion", "a long text repeated", "pools"],
)
def test_a_file_past_a_limit_is_refused(data, words):
    (problem,) = problems(data)
    assert words in problem


def test_the_most_pools_are_accepted():
    assert len(parse(pools(limits.POOLS)).settings.pools) == 500


def test_a_stack_is_found_from_anywhere_in_its_project(project, monkeypatch):
    monkeypatch.chdir(project / "stacks")
    found = find_project(Path())
    assert (found.root, found.name, found.main) == (project, "team", project / "infra")
    assert open_stack("dev").path.samefile(found.stacks_dir / "Pulumi.dev.yaml")
    assert open_stack("Pulumi.dev.yaml").stack == "dev"


def test_validate_accepts_a_stack_without_its_secret(project, capsys):
    assert main(["validate", "dev"]) == 0
    assert capsys.readouterr() == ("stacks/Pulumi.dev.yaml is valid: 2 pools in eu-west-1.\n", "")


@pytest.mark.parametrize(
    ("ref", "words"),
    [
        ("prod", "use one of dev"),
        ("gone.yaml", "gone.yaml: cannot be read"),
        ("bad.yaml", "bad.yaml:11: pools.test.min"),
    ],
)
def test_validate_says_what_is_wrong(project, capsys, ref, words):
    (project / "bad.yaml").write_text(CLEAN + "      min: 9\n")
    assert main(["validate", ref]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert words in err


def test_validate_warns_when_a_sibling_stack_takes_the_same_jobs(project, capsys):
    (project / "stacks" / "Pulumi.broken.yaml").write_text("{")
    (project / "stacks" / "Pulumi.prod.yaml").write_text(CLEAN + "      runsOn: dev-build\n")
    assert main(["validate", "dev"]) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("warning: stacks/Pulumi.dev.yaml:5: pools.build.runsOn")
    assert "pool test in Pulumi.prod.yaml" in warning


def test_validate_loads_no_sdk_and_no_cryptography():
    code = "import sys; from eks_runners.cli import main; main(['validate', 'dev']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "is valid" in out
    assert not [module for module in out.split() if module.startswith(("pulumi", "boto", "cryptography", "rich"))]


def test_a_setting_under_the_projects_own_name_gets_a_warning_here_and_in_the_program(project):
    (project / "stacks/Pulumi.dev.yaml").write_text(f"{CLEAN}  team:cluster: {{protect: true}}\n  team:bucket: x\n")
    opened = open_stack("dev")
    (found,) = opened.warnings
    assert (found.place, found.path) == ("stacks/Pulumi.dev.yaml:11", ("team:cluster",))
    assert "eks-runners:cluster" in found.message
    (project / "infra").mkdir()
    (project / "infra/__main__.py").write_text("import eks_runners\neks_runners.load_settings()\n")
    assert [found.message in text for text in run_stack(opened).warnings] == [True]


def test_a_missing_key_that_may_come_from_esc_says_so():
    (problem,) = problems("environment: [aws]\nconfig:\n  eks-runners:pools: {build: {scope: acme/widgets}}\n")
    assert "aws:region: is missing" in problem
    assert "ESC" in problem


def test_a_file_mode_in_a_pod_stays_octal():
    pod = "      pod: {spec: {volumes: [{name: a, secret: {secretName: a, defaultMode: 0440}}]}}\n"
    (volume,) = parse(CLEAN + pod).settings.pools["test"].pod["spec"]["volumes"]
    assert volume["secret"]["defaultMode"] == 0o440


def test_a_broken_project_file_is_named_with_its_line(project, capsys):
    (project / "Pulumi.yaml").write_text("name: team\n\truntime: python\n")
    assert (main(["validate", "dev"]), "Pulumi.yaml:2: is not valid YAML" in capsys.readouterr().err) == (1, True)


@pytest.mark.parametrize(
    ("value", "words"), [("a" * (4 * limits.FILE_BYTES + 1), "MiB"), (["a"] * 50_001, "50,000 values")], ids=range(2)
)
def test_a_value_that_the_engine_delivers_has_limits_too(value, words):
    assert words in refusals(stack(tags=value))["tags"]
