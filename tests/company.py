import datetime
from functools import cache

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519


@cache
def company_ca():
    key, name = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32)), x509.Name.from_rfc4514_string("CN=Example CA")
    start, end = datetime.datetime(2020, 1, 1), datetime.datetime(2099, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    return builder.sign(key, None).public_bytes(serialization.Encoding.PEM).decode()


def company_egress():
    mirrors = {
        "registry": "mirror.example.com",
        "docker": "https://hub.example.com",
        "charts": "oci://mirror.example.com/charts",
        "crds": "https://files.example.com/crds",
    }
    return {
        "proxy": "http://proxy.example.com:3128",
        "noProxy": [".example.com"],
        "caBundle": company_ca(),
        "mirrors": mirrors,
    }
