"""`caBundle` takes what TLS clients take, and gives the same text for it every time: a digest of it restarts pods."""

import base64
import re
import ssl
from pathlib import Path

import certifi
import pytest

from eks_runners.settings.pem import read_certificates
from tests.company import company_ca

pytestmark = pytest.mark.filterwarnings("error")
DER = ssl.PEM_cert_to_DER_cert(company_ca())
VERSION_3, SERIAL_1 = bytes.fromhex("a003020102"), bytes.fromhex("020101")
ODD = {
    "a serial number of zero": VERSION_3 + bytes.fromhex("020100"),
    "a negative serial number": VERSION_3 + bytes.fromhex("0201ff"),
    "version 1 spelt out, which strict DER forbids": bytes.fromhex("a003020100") + SERIAL_1,
    "version 2": bytes.fromhex("a003020101") + SERIAL_1,
}
NOT_CERTIFICATES = {"text": b"ABC", "an empty sequence": b"\x30\x00", "cut short": DER[:-48]}


def test_mozillas_roots_come_out_as_they_are_published():
    bundle = Path(certifi.where()).read_text(encoding="utf-8")
    published = re.findall(r"-----BEGIN CERTIFICATE-----\n.*?-----END CERTIFICATE-----\n", bundle, re.DOTALL)
    assert len(published) > 100
    assert read_certificates(bundle) == "".join(published)


@pytest.mark.parametrize("oddity", ODD)
def test_an_odd_certificate_is_accepted_without_a_warning(oddity):
    assert VERSION_3 + SERIAL_1 in DER
    certificate = ssl.DER_cert_to_PEM_cert(DER.replace(VERSION_3 + SERIAL_1, ODD[oddity]))
    assert read_certificates(certificate) == certificate


@pytest.mark.parametrize("line_break", ["\r\n", " ", "\\n", "\n    ", ""])
def test_line_breaks_make_no_difference(line_break):
    assert read_certificates(company_ca().replace("\n", line_break)) == company_ca()


@pytest.mark.parametrize("content", NOT_CERTIFICATES)
def test_base64_that_is_no_certificate_is_refused_by_its_position(content):
    body = base64.b64encode(NOT_CERTIFICATES[content]).decode()
    with pytest.raises(ValueError, match=r"block 2 of 2 .* not a certificate"):
        read_certificates(f"{company_ca()}-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
