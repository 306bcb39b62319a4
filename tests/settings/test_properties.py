"""What holds for any input: names fit and differ, and nothing ends in a traceback."""

import re
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eks_runners.settings import SettingsError, names, read_private_key, read_token
from eks_runners.spec.reader import config_from, read_settings
from eks_runners.spec.stack_file import parse_stack
from tests.settings.reference import paths
from tests.settings.support import APP, ROLE, read, stack

quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"

stack_names = st.text("abAB01._-", min_size=1, max_size=100)  # What Pulumi allows.
pool_names = st.from_regex(r"[a-c]([a-c0-9-]{0,11}[a-c0-9])?", fullmatch=True)
words = st.sampled_from(
    [
        *("", "*", "0", "-1", "1e999", "9" * 5000, "²", "٣", "[", "{}", "a/b", "https://", "https://[", "arn:", ROLE),
        *("1.36", "10.0.0.0/16", "500m", "192", "4Gi", "999999999999999Ti", "9999-12-31T23:59:59-23:00", "scale-set"),
    ]
)
keys = st.sampled_from(["name", "spec", "containers", "env", "tolerations", "key", "Action", "Resource", "image"])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys | st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
PATHS = [
    *(path.replace("<name>", "build") for path, _, _ in paths()),
    *("aws:assumeRoles", "aws:defaultTags", "aws:allowedAccountIds", "githubToken", "pools.build.github.appId"),
    *(f"pools.build.pod.spec.{key}" for key in ("containers", "tolerations", "volumes", "nodeSelector")),
]


@settings(quick, max_examples=150)
@given(stack_names, st.integers(0, 32), st.sets(pool_names, min_size=1, max_size=5))
def test_generated_names_fit_their_limits_and_never_collide(stack_name, shared, ends):
    pools = {"p" * shared + end: {"scope": "acme/widgets"} for end in ends}  # Long names that differ only at the end.
    found, _ = read_settings(stack_name, *config_from(stack(pools=pools)), sealed=True)
    own = ("control-plane", "node", "karpenter", "karpenter-node", "logs")
    roles = [*(names.pool_role(found.name, pool) for pool in pools), *(names.role(found.name, each) for each in own)]
    namespaces = [*(names.namespace(stack_name, pool) for pool in pools), names.logs_namespace(stack_name)]
    labels = [pool.runs_on for pool in found.pools.values()]

    assert re.fullmatch(r"[0-9A-Za-z][A-Za-z0-9_-]{0,99}", found.name)
    for generated, form in ((roles, r"[\w+=,.@-]{1,64}"), (namespaces, DNS_LABEL), (labels, r"[^,\s]{1,255}")):
        assert all(re.fullmatch(form, name, re.ASCII) for name in generated)
        assert len({name.lower() for name in generated}) == len(generated)


@settings(quick, max_examples=100)
@given(stack_names, st.text("ab1-_.A", min_size=1, max_size=50), st.sampled_from([("dind", 45), ("kubernetes", 35)]))
def test_a_scale_set_is_refused_or_has_a_name_that_its_chart_takes(stack_name, name, mode):
    pool = {"scope": "acme/widgets", "controller": "scale-set", "containers": mode[0]}
    with suppress(SettingsError):
        runs_on = read_settings(stack_name, *config_from(stack(pools={name: pool})))[0].pools[name].runs_on
        assert re.fullmatch(DNS_LABEL, runs_on)
        assert len(runs_on) <= mode[1]


@settings(quick, max_examples=700)
@given(st.lists(st.tuples(st.sampled_from(PATHS), anything), min_size=1, max_size=3))
def test_any_value_anywhere_is_read_or_refused_in_printable_words(changes):
    values = stack(github=dict(APP))
    for path, value in changes:
        *parents, last = path.split(".")
        place = values
        for key in parents:
            if not isinstance(place.get(key), dict):
                place[key] = {}
            place = place[key]
        place[last] = value
    try:
        problems = read(values)[1]
    except SettingsError as error:
        problems = error.problems
    assert all(str(problem).isprintable() and "; " in problem.message for problem in problems)


@settings(quick, max_examples=300)
@given(st.data())
def test_a_damaged_file_is_read_or_refused(data):
    text = (Path(__file__).parents[2] / "stacks" / "Pulumi.staging.yaml").read_bytes()
    damage = st.binary(max_size=3) | st.sampled_from([*(bytes([c]) for c in b"{}[]:,&*!|>'\"\n\t?%"), b"<<: ", b"- "])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(damage) + text[at + data.draw(st.integers(0, 20)) :]
    with suppress(SettingsError):
        assert parse_stack(text, Path("/nowhere/Pulumi.staging.yaml")).settings.pools


@settings(quick, max_examples=100)
@given(st.text(), st.sampled_from(["{}", "-----BEGIN PRIVATE KEY-----{}-----END PRIVATE KEY-----"]))
def test_any_secret_is_read_or_refused(text, frame):
    with suppress(ValueError):
        assert read_token(frame.format(text)).isascii()
    with suppress(ValueError):
        assert read_private_key(frame.format(text)).startswith("-----BEGIN RSA PRIVATE KEY-----\n")
