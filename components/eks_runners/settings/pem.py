"""The GitHub App's private key or the token, and CA certificates. No message repeats what it was given."""

import base64
import re
import warnings
from functools import cache
from typing import TYPE_CHECKING

from eks_runners.settings.readers import PLACEHOLDER
from eks_runners.settings.secret_patterns import PRIVATE_KEY, TOKEN_PREFIX

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

_MISTAKES = {
    r"BEGIN (RSA )?PUBLIC KEY|^ssh-": "a public key",
    r"BEGIN CERTIFICATE": "a certificate",
    r"BEGIN OPENSSH": "an OpenSSH key",
    r"BEGIN ENCRYPTED|Proc-Type:": "an encrypted key",
    r"BEGIN (EC|DSA) ": "a key that is not RSA",
    r"^SHA256:": "the key's fingerprint",
    r"^[0-9a-f]{40}$": "the App's client secret",
    f"^{TOKEN_PREFIX}": "a token",
    r"^[^\n]{0,300}\.(pem|key)$|^(\.{0,2}/|~|[A-Z]:\\)[^\n]{0,300}$": "a file's path",
    r"BEGIN (RSA )?PRIVATE KEY-*$": "only the key's first line",
}


def read_private_key(text: str) -> str:
    """The RSA key as PKCS#1 PEM, the same for every form of one key. Raises ValueError saying what it is instead."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_der_private_key

    text = _unwrap(text)
    if "BEGIN" not in text and "-----BEGIN" in (decoded := _from_base64(text)):
        text = _unwrap(decoded)
    for pattern, mistake in _MISTAKES.items():
        if re.search(pattern, text):
            raise ValueError(f"looks like {mistake}, not the App's private key")
    body = re.search(r"-----BEGIN (?:RSA )?PRIVATE KEY-----([^-]*)-----END", text)
    if not body:
        raise ValueError("is not a whole PEM private key, from its BEGIN line to its END line")
    try:
        key = load_der_private_key(base64.b64decode("".join(body[1].split()), validate=True), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("does not load as a private key, so it was altered or cut short") from None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("looks like a key that is not RSA, not the App's private key")
    return _to_pem(key)


def read_token(text: str) -> str:
    """The personal access token alone. Raises ValueError for anything else."""
    token = re.sub(r"(?i)^(authorization: *)?(bearer|token) +", "", _unwrap(text))
    if PRIVATE_KEY in token:
        raise ValueError("looks like an App's private key, which needs github.appId, not a token")
    if token.startswith(("ghs_", "ghu_", "ghr_")):
        raise ValueError(f"is an App's {token[:4]} token, which expires within hours, not a personal access token")
    if PLACEHOLDER.search(token):
        raise ValueError("is still a placeholder, not a token")
    if not re.fullmatch(r"[\w.-]+", token, re.ASCII):
        raise ValueError("is empty, or has white space or other characters inside it that no token has")
    return token


@cache
def throwaway(is_app: bool) -> str:
    """A key or token that opens nothing and is the same on every call, for runs that never reach GitHub."""
    if not is_app:
        return "throwaway-token"
    from cryptography.hazmat.primitives.asymmetric import rsa

    p, q, e = 2**1279 - 1, 2**607 - 1, 65537  # Two Mersenne primes: anyone can work this key out.
    d = pow(e, -1, (p - 1) * (q - 1))
    numbers = rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), rsa.RSAPublicNumbers(e, p * q))
    return _to_pem(numbers.private_key(unsafe_skip_rsa_key_validation=True))


def read_certificates(value: object) -> str:
    """The certificates of a PEM bundle, without the text between them."""
    text = _unwrap(str(value))
    if PRIVATE_KEY in text:
        raise ValueError("holds a private key; remove it and keep only the certificates")
    pattern = r"-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----"
    bodies = ["".join(body.split()) for body in re.findall(pattern, text)]
    if not bodies or len(bodies) != text.count("BEGIN CERTIFICATE"):
        raise ValueError("is not PEM; give the certificates themselves, each from its BEGIN line to its END line")
    for number, body in enumerate(bodies, 1):
        if not _is_certificate(body):
            raise ValueError(f"has a PEM block {number} of {len(bodies)} that is not a certificate; copy it in again")
    wrapped = (re.sub(r".{1,64}", r"\g<0>\n", body) for body in bodies)
    return "".join(f"-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n" for body in wrapped)


def _is_certificate(body: str) -> bool:
    from cryptography import x509

    try:
        der = base64.b64decode(body, validate=True)
        try:
            with warnings.catch_warnings(action="ignore"):  # Public roots have a serial number of zero, for example.
                x509.load_der_x509_certificate(der)
        except (ValueError, x509.InvalidVersion):
            import ssl  # cryptography refuses some odd certificates that TLS clients accept, so OpenSSL decides.

            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=der)
    except (ValueError, OSError):
        return False
    return True


def _unwrap(text: str) -> str:
    """Without what editors, shells and secret stores put around a value and in place of its line breaks."""
    return re.sub(r"\\+[rn]", "\n", text).strip("\ufeff\"' \t\r\n")


def _from_base64(text: str) -> str:
    try:
        data = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        return ""
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", errors="replace")


def _to_pem(key: "RSAPrivateKey") -> str:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()
