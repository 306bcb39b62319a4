"""`eks-runners init`. `.ci/adoption` installs the package elsewhere, and tests and deploys what it writes."""

import io
import json
import re
from importlib import metadata
from pathlib import Path

import jsonschema
import pytest
import yaml

from eks_runners.cli import build_parser, main
from eks_runners.spec.stack_file import open_stack

ROOT = Path(__file__).parents[2]
URL = "git+https://git.example.com/acme/eks-runners@v1"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my runners"


@pytest.fixture
def init(folder, monkeypatch):
    def run(*flags, typed=None, source=URL):
        stdin = io.StringIO(typed)
        stdin.isatty = lambda: typed is not None
        monkeypatch.setattr("sys.stdin", stdin)
        return main(["init", str(folder), *flags, *(["--source", source] if source else [])])

    return run


def settings(folder, stack="dev"):
    return open_stack(str(folder / f"stacks/Pulumi.{stack}.yaml")).settings


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_flags_become_valid_stacks_and_prod_is_protected(init, folder, capsys):
    assert init("--scope=acme/widgets", "--region=us-east-2", "--app-id=12", "--installation-id=34") == 0
    dev, prod = settings(folder), settings(folder, "prod")
    assert (dev.region, dev.github.app_id, dev.github.installation_id) == ("us-east-2", "12", "34")
    assert dev.pools["build"].scope.slug == "acme/widgets"
    assert dev.pools["build"].tools is True
    assert (dev.cluster.protect, prod.cluster.protect) == (False, True)
    out, err = capsys.readouterr()
    assert f"cd '{folder}'" in out
    assert "eks-runners setup dev\n  pulumi up" in out
    assert err == ""


@pytest.mark.parametrize("scope", ["acme", "enterprises/acme", "https://github.com/acme/widgets.git", "1234", "no"])
def test_any_scope_gives_a_valid_stack(init, folder, scope):
    assert init("--scope", scope, "--stack", "ci") == 0
    assert settings(folder, "ci").pools["build"].scope.slug in scope
    assert len(list(folder.glob("stacks/*.yaml"))) == 1


def test_with_no_terminal_and_no_flags_it_says_what_to_edit(init, folder, capsys):
    assert init() == 0
    assert f"{settings(folder).pools['build'].scope.slug} is an example" in capsys.readouterr().err


def test_at_a_terminal_it_asks_only_for_what_is_missing(init, folder, capsys):
    assert init("--region", "us-east-2", "--app-id=12", typed="acme/widgets\n34\n") == 0
    dev = settings(folder)
    assert (dev.pools["build"].scope.slug, dev.github.app_id, dev.github.installation_id) == (
        "acme/widgets",
        "12",
        "34",
    )
    assert "region" not in capsys.readouterr().err


def test_empty_answers_take_the_shells_region_and_leave_the_app_to_setup(init, folder, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    assert init(typed="acme/widgets\n\n") == 0
    assert (settings(folder).region, settings(folder).github.app_id) == ("ap-south-1", None)


@pytest.mark.parametrize(
    ("flags", "options", "status", "said"),
    [
        (["--region=moon"], {}, 1, "aws:region"),
        (["--app-id=12"], {}, 1, "installationId"),
        (["--scope=a b"], {}, 1, "owner/repository"),
        (["--scope=https://me:hunter2@github.com/a/b"], {}, 1, "credential"),
        (["--stack=../dev"], {}, 2, "--stack"),
        (["--stack=preview-dev"], {}, 2, "GitHub environment"),
        ([], {"typed": "acme\n"}, 2, "the input ended"),
        ([], {"source": "eks-runners-2"}, 2, "no such file"),
        ([], {"source": "file:///gone/eks_runners-1-py3-none-any.whl"}, 2, "is gone"),
        ([], {"source": "git+https://hunter2@git.example.com/a/b"}, 2, "holds a login"),
        ([], {"source": "https://example.com/a.whl\nhunter2"}, 2, "not a URL"),
    ],
)
def test_a_bad_answer_writes_nothing(init, folder, capsys, flags, options, status, said):
    assert init(*flags, **options) == status
    assert not folder.exists()
    err = capsys.readouterr().err
    assert said in err
    assert "hunter2" not in err


@pytest.mark.parametrize("name", ["tests/test_stacks.py", "stacks"])
@pytest.mark.parametrize("make", [lambda path: path.write_text("mine"), lambda path: path.symlink_to("elsewhere")])
def test_it_overwrites_nothing(init, folder, capsys, name, make):
    (folder / name).parent.mkdir(parents=True)
    make(folder / name)
    before = contents(folder)
    assert init() == 1
    assert contents(folder) == before
    assert str(folder / name) in capsys.readouterr().err


def test_it_joins_an_existing_repository(init, folder, capsys):
    folder.mkdir()
    for name in (".gitignore", "README.md"):
        (folder / name).write_text("mine")
    assert init() == 0
    assert [(folder / name).read_text() for name in (".gitignore", "README.md")] == ["mine", "mine"]
    assert "add .venv/ and *.pem" in capsys.readouterr().err


def test_stack_files_point_to_a_schema_that_accepts_them(init, folder):
    init("--scope=acme", "--app-id=12", "--installation-id=34")
    text = (folder / "stacks/Pulumi.prod.yaml").read_text()
    schema = json.loads((folder / "stacks" / re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]).read_text())
    jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text.replace("scope:", "scoop:")), schema)


def test_the_program_and_the_policy_pack_are_the_repositorys_own(init, folder):
    init()
    for name in ("Pulumi.yaml", "infra/__main__.py", "infra/policy/__main__.py", "infra/policy/PulumiPolicy.yaml"):
        assert (folder / name).read_text() == (ROOT / name).read_text(), f"copy {name} to scaffold/templates"


def test_the_bootstrap_is_the_one_that_a_clone_has(init, folder):
    init()
    for name in ("Pulumi.yaml", "__main__.py"):
        assert (folder / "infra/bootstrap" / name).read_text() == (ROOT / "examples/bootstrap" / name).read_text()


def test_the_readme_names_the_projects_own_stack_and_label_in_commands_that_exist(init, folder):
    init("--stack=ci")
    readme = (folder / "README.md").read_text()
    assert f"`runs-on: {settings(folder, 'ci').pools['build'].runs_on}`" in readme
    commands = [line.split() for line in re.findall(r"(?m)(?:^|`)eks-runners ([^`\n]+)", readme)]
    assert ["setup", "ci"] in commands
    assert {build_parser(words).parse_args(words).stack for words in commands} == {"ci"}


@pytest.fixture
def recorded(monkeypatch, tmp_path):
    """Makes this the `direct_url.json` of the installed package."""
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.Distribution.at(tmp_path))
    return lambda record: record and (tmp_path / "direct_url.json").write_text(json.dumps(record))


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}}


@pytest.mark.parametrize(
    ("record", "url", "is_local"),
    [
        ({"url": "https://example.com/r.git", **GIT}, "git+https://example.com/r.git@abc123", False),
        ({"url": "https://${TOKEN}@example.com/r", **GIT}, "git+https://${TOKEN}@example.com/r@abc123", False),
        ({"url": "ssh://git@h/r", "subdirectory": "py", **GIT}, "git+ssh://git@h/r@abc123#subdirectory=py", False),
        ({"url": "https://h/r.whl", "archive_info": {"hashes": {"sha256": "ff"}}}, "https://h/r.whl#sha256=ff", False),
        ({"url": "file:///src/r", **GIT}, "git+file://localhost/src/r@abc123", True),
        ({"url": "file:///src/r", "dir_info": {"editable": True}}, "file:///src/r", True),
    ],
)
def test_requirements_name_where_the_package_came_from(init, folder, recorded, capsys, record, url, is_local):
    recorded(record)
    assert init(source=None) == 0
    assert (folder / "requirements.txt").read_text() == f"eks-runners[doctor,policy] @ {url}\n"
    assert ("the workflows cannot reach" in capsys.readouterr().err) == is_local


def test_a_local_wheel_travels_with_the_project(init, folder, recorded, tmp_path):
    wheel = tmp_path / "down loads/eks_runners-1.0-py3-none-any.whl"
    wheel.parent.mkdir()
    wheel.write_bytes(b"PK")
    recorded({"url": wheel.as_uri(), "archive_info": {"hashes": {"sha256": "ff"}}})
    assert init(source=None) == 0
    path, _, extras = (folder / "requirements.txt").read_text().partition("[")
    assert ((folder / path).read_bytes(), path[:2], extras) == (b"PK", "./", "doctor,policy]\n")


def test_an_unknown_origin_is_asked_for_rather_than_left_to_an_index(init, folder, recorded, capsys):
    assert init(source=None) == 2
    assert "--source" in capsys.readouterr().err
    assert not folder.exists()


def test_a_source_may_be_a_path(init, folder, tmp_path):
    (wheel := tmp_path / "eks_runners-1.0-py3-none-any.whl").write_bytes(b"PK")
    assert init(source=str(wheel)) == 0
    assert (folder / (folder / "requirements.txt").read_text().partition("[")[0]).read_bytes() == b"PK"


def test_a_folder_that_cannot_be_made_is_named(tmp_path, capsys):
    assert main(["init", str(tmp_path / ("a" * 300)), "--source", URL]) == 1
    assert "File name too long; choose another folder" in capsys.readouterr().err
