"""How `tools` is read, merged with `poolDefaults`, and refused."""

import pytest

from eks_runners.settings import Pool, Settings, SettingsError, Tools
from eks_runners.spec.reader import config_from, read_settings

SCOPE = {"scope": "acme/widgets"}


def read(pool, **top):
    config = {f"eks-runners:{key}": value for key, value in {"pools": {"a": SCOPE | pool}, **top}.items()}
    settings, warnings = read_settings("dev", *config_from({"aws:region": "eu-west-1", **config}), sealed=True)
    return settings.pools["a"], [str(each) for each in warnings if "tools" in each.path]


def test_commands_keep_their_commas_order_repeats_and_variables():
    commands = ["echo b,a", "[ -d x ] || mkdir ${HOME}/x", "echo b,a", "cat <<E\n\t{{ x }}\nE"]
    tools = read({"tools": {"commands": commands, "packages": "g++, bc, bc"}})[0].tools
    assert (list(tools.commands), tools.packages) == (commands, ("bc", "g++"))
    assert read({"tools": {"commands": "echo a,b"}})[0].tools.commands == ("echo a,b",)


@pytest.mark.parametrize("written_as", [dict, Pool])
@pytest.mark.parametrize(
    ("default", "own", "result"),
    [
        (True, {}, True),
        (True, {"tools": False}, False),
        (True, {"tools": True}, True),
        (False, {"tools": True}, True),
        ({"packages": ["bc"]}, {"tools": {"commands": ["id"]}}, Tools(packages=["bc"], commands=["id"])),
    ],
)
def test_a_pool_overrides_or_extends_the_default(written_as, default, own, result):
    pools = {"a": written_as(**SCOPE, **own)}
    settings = Settings(stack="dev", name="dev", region="eu-west-1", pool_defaults={"tools": default}, pools=pools)
    assert settings.pools["a"].tools == result


RUNNER = {"spec": {"containers": [{"name": "runner", "image": "ghcr.io/acme/runner:1"}]}}


@pytest.mark.parametrize(
    ("pool", "said"),
    [
        *(({"tools": {"packages": [name]}}, r"packages\[0\]") for name in ("-oX=y", "sudo-", "a b", "a;id", "./a.deb")),
        ({"tools": {"commands": [{"echo a": "b"}]}}, "put it in quotes"),
        ({"tools": {"commands": ["a\0b"]}}, "invisible"),
        ({"tools": {"commands": ["true", " "]}}, "is empty"),
        ({"tools": {"commands": ["GH_TOKEN=ghp_" + "s" * 36 + " gh"]}}, "secret"),
        ({"tools": {"commands": ["x" * 9000] * 2}}, r"tools\.commands: has 18001 bytes"),
        ({"tools": "all"}, "write true or false"),
        ({"tools": True, "pod": RUNNER}, r"containers\[0\]\.image: would replace"),
    ],
)
def test_what_could_not_work_is_refused(pool, said):
    with pytest.raises(SettingsError, match=said) as refusal:
        read(pool)
    assert "s" * 36 not in str(refusal.value)


@pytest.mark.parametrize(
    ("pool", "top", "said"),
    [
        ({"containers": "kubernetes"}, {}, "gives jobs nothing"),
        ({}, {"egress": {"proxy": "http://proxy.example.com:3128"}}, "outside your VPC"),
        ({}, {"egress": {"mirrors": {"registry": "mirror.example.com"}}}, "outside your VPC"),
        ({}, {"cluster": {"existing": {"issuer": "https://issuer.example.com", "context": "kops"}}}, "cannot pull"),
    ],
)
def test_limits_are_warned_about_only_with_tools(pool, top, said):
    (warning,) = read(pool | {"tools": True}, **top)[1]
    assert said in warning
    assert read(pool, **top)[1] == read({"tools": True})[1] == []
