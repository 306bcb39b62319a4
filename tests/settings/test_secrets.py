"""The GitHub key and token, as secret stores and shells leave them."""

import base64
import textwrap

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from eks_runners.settings import SettingsError, read_private_key, read_token, throwaway
from eks_runners.spec.reader import config_from, read_settings
from tests.settings.support import APP, assert_only, refusals, stack

RSA = rsa.generate_private_key(65537, 2048)
TOKEN = "ghp_" + "a1" * 18


def saved(key=RSA, form=pem.PrivateFormat.TraditionalOpenSSL, password=None):
    encryption = pem.BestAvailableEncryption(password) if password else pem.NoEncryption()
    return key.private_bytes(pem.Encoding.PEM, form, encryption).decode()


KEY = saved()
KEY_FORMS = {
    "as downloaded": KEY,
    "CRLF and a byte-order mark": "\ufeff" + KEY.replace("\n", "\r\n"),
    "indented": textwrap.indent(KEY, "    "),
    "quoted, without a final newline": f'"{KEY.strip()}"',
    "PKCS#8": saved(form=pem.PrivateFormat.PKCS8),
    "escaped line breaks": KEY.replace("\n", "\\n"),
    "spaces for line breaks": KEY.replace("\n", " "),
    "base64": base64.b64encode(KEY.encode()).decode(),
    "wrapped base64": base64.encodebytes(KEY.encode()).decode(),
}
NOT_KEYS = {
    "path": "./app.private-key.pem",
    "fingerprint": "SHA256:4V3mHsQ0n0Zx7m1v5o1pXo0u5Jq3yq2m0x9cT3lK8aE=",
    "client secret": "0123456789abcdef0123456789abcdef01234567",
    "public key": RSA.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode(),
    "OpenSSH": saved(form=pem.PrivateFormat.OpenSSH),
    "encrypted": saved(form=pem.PrivateFormat.PKCS8, password=b"x"),
    "first line": KEY.splitlines()[0],
    "not RSA": saved(ec.generate_private_key(ec.SECP256R1()), pem.PrivateFormat.PKCS8),
    "cut short": "\n".join(KEY.splitlines()[:5] + KEY.splitlines()[-1:]),
    "token": TOKEN,
}


@pytest.mark.parametrize("form", KEY_FORMS)
def test_every_form_of_a_key_gives_the_same_text(form):
    assert read_private_key(KEY_FORMS[form]) == KEY


@pytest.mark.parametrize("kind", NOT_KEYS)
def test_what_is_not_a_key_is_named_but_not_repeated(kind):
    found = refusals(stack(github=APP, githubPrivateKey=NOT_KEYS[kind]), sealed=False)
    assert_only(found, "githubPrivateKey", kind)
    assert "pulumi config set --secret eks-runners:githubPrivateKey < file.pem" in found["githubPrivateKey"]
    assert not any(line in found["githubPrivateKey"] for line in NOT_KEYS[kind].splitlines())


@pytest.mark.parametrize("typed", [TOKEN, f"{TOKEN}\n", f"Bearer {TOKEN}"])
def test_a_token_is_read(typed):
    assert read_token(typed) == TOKEN


@pytest.mark.parametrize(
    ("typed", "words"),
    [("ghs_abc", "expires"), ("ghp_a b", "white space"), (KEY, "appId"), ("<YOUR_TOKEN>", "placeholder")],
    ids=range(4),
)
def test_a_token_is_refused(typed, words):
    with pytest.raises(ValueError, match=words):
        read_token(typed)


def test_secrets_are_normalised_and_stay_out_of_a_repr():
    settings, _ = read_settings("dev", *config_from(stack(github=APP, github_private_key=KEY_FORMS["base64"])))
    assert settings.secrets["githubPrivateKey"].get_secret_value() == KEY
    assert KEY.splitlines()[1] not in repr(settings)


def test_a_needed_secret_is_required():
    config, _ = config_from(stack(github=APP))
    del config["eks-runners:githubPrivateKey"]
    with pytest.raises(SettingsError, match="githubPrivateKey: is missing; run `pulumi config set --secret"):
        read_settings("dev", config, ())


@pytest.mark.parametrize(
    ("values", "needed"),
    [
        (stack({"controller": "scale-set", "github": {"secret": "own"}}), {"own"}),
        (stack({"github": {"secret": "own"}}), {"own", "githubToken"}),  # The controller cannot start without one.
        (
            stack({"github": {"secret": "own"}}, cluster={"existing": {"name": "a", "communityController": True}}),
            {"own"},
        ),
        (stack(github=APP | {"secretsManager": "github"}), set()),
    ],
)
def test_only_the_secrets_in_use_are_needed(values, needed):
    assert read_settings("dev", *config_from(values))[0].secrets.keys() == needed


def test_both_kinds_at_once_are_refused_unless_one_is_empty():
    assert_only(refusals(stack(github=APP, githubToken=TOKEN)), "githubToken", "together with an App")
    assert_only(refusals(stack(githubPrivateKey=KEY)), "githubPrivateKey", "names no App")
    assert read_settings("dev", *config_from(stack(github=APP, githubToken="")))[1] == []


@pytest.mark.parametrize("sealed", [True, False])
def test_a_secret_in_clear_is_refused(sealed):
    config, _ = config_from(stack(githubToken=TOKEN))
    with pytest.raises(SettingsError, match="githubToken: is stored in clear") as caught:
        read_settings("dev", config, (), sealed=sealed)
    assert TOKEN not in str(caught.value)


def test_a_setting_stored_as_a_secret_is_refused_unseen():
    config, secret_keys = config_from(stack({"memory": "hunter2"}))
    with pytest.raises(SettingsError, match="pools: holds an encrypted value") as caught:
        read_settings("dev", config, {*secret_keys, "eks-runners:pools"})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "values",
    [
        stack({"scope": "https://hunter2@github.com/acme/api"}),
        stack({"scope": "http://me:hunter2@ghe.acme.com/acme"}),
        stack({"max": "ghp_hunter2hunter2"}),
        stack({"ghp_hunter2hunter2": 1}),
        stack(pools={"ghp_hunter2hunter2": {"scope": "a/b"}}),
        stack(github={"secret": "ghp_hunter2hunter2"}),
        stack(github={"token": "hunter2"}),
        stack(egress={"proxy": "http://me:hunter2@proxy:3128"}),
        stack(egress={"proxy": "me:hunter2@proxy:3128"}),
    ],
)
def test_a_misplaced_secret_is_not_repeated(values):
    assert "hunter2" not in str(refusals(values))


def test_throwaways_pass_the_readers_unchanged():
    assert read_private_key(throwaway(True)) == throwaway(True) == throwaway.__wrapped__(True)
    assert read_token(throwaway(False)) == throwaway(False)


def test_an_aws_key_that_the_stack_reads_must_not_be_a_secret():
    config, secret_keys = config_from(stack(**{"aws:profile": "hunter2"}))
    with pytest.raises(SettingsError, match=r"aws:profile: is stored as a secret.*without --secret") as caught:
        read_settings("dev", config, {*secret_keys, "aws:profile"}, sealed=True)
    assert "hunter2" not in str(caught.value)
