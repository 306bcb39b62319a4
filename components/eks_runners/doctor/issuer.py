"""Can STS fetch the keys that sign the cluster's tokens?"""

import re
from collections.abc import Iterator

import requests

from eks_runners.doctor.accounts import identities
from eks_runners.doctor.checks import Chain, Finding, Json, Unavailable, dig, fail, ok, some, warn
from eks_runners.doctor.site import Site


def chains(site: Site) -> Iterator[Chain]:
    if any(identity.role for pool in site.pools() for identity in identities(site, pool)):
        yield Chain("cluster", {"identity.discovery": discovery, "identity.keys": keys}, (site,))


def _fetch(site: Site, url: str) -> Json | str:
    """A document as STS would get it, with no credentials; or what is wrong with it."""
    site.online()
    try:
        answer = requests.get(url, timeout=(5, 15), auth=lambda request: request)  # `auth` keeps ~/.netrc out.
    except requests.RequestException as error:
        raise Unavailable(f"no route to {url} ({type(error).__name__})") from None
    if answer.status_code == 429 or answer.status_code >= 500:
        raise Unavailable(f"{url} answered {answer.status_code}")
    try:
        return dict(answer.json()) if answer.ok else f"{url} answers {answer.status_code} to an anonymous request"
    except (TypeError, ValueError):
        return f"{url} is not a JSON object"


def discovery(site: Site) -> Finding:
    issuer = site.issuer()
    publish = site.kube.command(None, "get", "--raw", "/.well-known/openid-configuration")
    cure = f"{publish}\n# Publish that, with a public jwks_uri, where the API server's --service-account-issuer points."
    if not issuer.startswith("https://") or re.search(r"\.(svc|local|internal)(:\d+)?$", issuer):
        return fail(f"the issuer {issuer} is not a public HTTPS address, so STS cannot fetch its keys", cure)
    document = _fetch(site, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
    if isinstance(document, str):
        return fail(f"STS cannot read the discovery document: {document}", cure)
    if document.get("issuer") != issuer or not document.get("jwks_uri"):
        return fail(
            f"the discovery document must name {issuer} and a jwks_uri; it names {document.get('issuer')}", cure
        )
    return ok(f"{issuer} publishes its discovery document")


def keys(site: Site) -> Finding:
    url = dig(_fetch(site, f"{site.issuer().rstrip('/')}/.well-known/openid-configuration"), "jwks_uri")
    cure = f"{site.kube.command(None, 'get', '--raw', '/openid/v1/jwks')}\n# Publish that at the jwks_uri."
    published = _fetch(site, url)
    if isinstance(published, str):
        return fail(f"STS cannot read the signing keys: {published}", cure)
    own = {key["kid"] for key in site.kube.read("/openid/v1/jwks")["keys"]}
    missing = own - {key.get("kid") for key in published.get("keys", [])}
    if missing:  # Of several keys, the one left out may be retired.
        return (fail if missing == own else warn)(f"{url} lacks the cluster's signing key {some(missing)}", cure)
    return ok("the published keys are the cluster's")
