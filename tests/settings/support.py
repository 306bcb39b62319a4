"""Small stacks for the settings tests."""

import pytest

from eks_runners.settings import SettingsError
from eks_runners.spec.reader import config_from, read_settings

APP = {"appId": 123456, "installationId": 12345678}
ROLE = "arn:aws:iam::111122223333:role/deploy"


def stack(pool=None, **keys):
    """A valid stack with one pool, `build`, changed by `pool` and by top-level keys."""
    return {"aws:region": "eu-west-1", "pools": {"build": {"scope": "acme/widgets", **(pool or {})}}, **keys}


def nested(path, value):
    """A stack with `value` at a dotted path. A path that starts with `pool.` is in the pool."""
    first, *rest = path.split(".")
    for key in reversed(rest):
        value = {key: value}
    return stack(**{first: value})


def read(values):
    """The settings and warnings, with secrets left unread."""
    return read_settings("dev", *config_from(values), sealed=True)


def refusals(values, sealed=True):
    """Each refused key with its message."""
    with pytest.raises(SettingsError) as caught:
        read_settings("dev", *config_from(values), sealed=sealed)
    found = {}
    for problem in caught.value.problems:
        found[problem.key] = f"{found.get(problem.key, '')} {problem.message}".strip()
    return found


def assert_only(found, key, words):
    """Exactly one key is reported, with a cause and a cure that hold `words`."""
    assert list(found) == [key.replace("pool.", "pools.build.")]
    (message,) = found.values()
    assert words in message
    assert "; " in message
