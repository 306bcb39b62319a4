"""Can the API server call the admission webhooks that runners depend on?"""

import base64
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from eks_runners.doctor.checks import Chain, Finding, Json, Unavailable, age, dig, fail, ok, some, warn
from eks_runners.doctor.kube import COMMUNITY, annotations, flag, labels, mounted, name_of, place
from eks_runners.doctor.security_groups import admits_control_plane
from eks_runners.doctor.site import Site

_KINDS = ("mutatingwebhookconfiguration", "validatingwebhookconfiguration")
_CERTIFICATE = "/tmp/k8s-webhook-server/serving-certs/tls.crt"  # Where controller-runtime looks.
_RENEW_BY = timedelta(days=14)


@dataclass(frozen=True)
class Hook:
    kind: str
    configuration: Json
    webhook: Json

    @property
    def label(self) -> str:
        return f"{self.kind}/{name_of(self.configuration)}"

    @property
    def blocks_pods(self) -> bool:
        """Whether no pod that it selects can be created while it is down."""
        return self.webhook.get("failurePolicy") == "Fail" and any(
            {"", "*"} & set(rule["apiGroups"])
            and {"pods", "*", "*/*"} & set(rule["resources"])
            and {"CREATE", "*"} & set(rule["operations"])
            for rule in self.webhook.get("rules") or []
        )


@dataclass(frozen=True)
class Server:
    """A Service's port, and the webhooks that call it."""

    site: Site
    namespace: str
    name: str
    port: int
    hooks: list[Hook]

    @property
    def service(self) -> Json:
        return self.site.kube.get("services", self.namespace, self.name)

    @property
    def service_port(self) -> Json:
        return next((each for each in dig(self.service, "spec", "ports", default=[]) if each["port"] == self.port), {})

    def selects(self, item: Json) -> bool:
        selector = dig(self.service, "spec", "selector", default={})
        return bool(selector) and selector.items() <= labels(item).items()

    def workload(self) -> tuple[Json, Json]:
        """The pod spec behind the Service, and its container that has the certificate."""
        for deployment in self.site.kube.items("deployments.apps"):
            template = deployment["spec"]["template"]
            if place(deployment)[0] == self.namespace and self.selects(template):
                for container in template["spec"]["containers"]:
                    if "secret" in mounted(template["spec"], container, _CERTIFICATE):
                        return template["spec"], container
        raise Unavailable(f"no Deployment behind Service {self.name} mounts a certificate")

    def targets(self) -> list[tuple[Json, int]]:
        """Each ready endpoint, with the port that the control plane dials."""
        selector = f"kubernetes.io/service-name={self.name}"
        return [
            (endpoint, port["port"])
            for each in self.site.kube.items("endpointslices.discovery.k8s.io", self.namespace, labelSelector=selector)
            for port in each.get("ports") or []
            if port.get("name", "") == self.service_port.get("name", "")
            for endpoint in each.get("endpoints") or []
            if dig(endpoint, "conditions", "ready", default=True)
        ]

    def kubectl(self, *words: str) -> str:
        return self.site.kube.command(self.namespace, *words)


def chains(site: Site) -> Iterator[Chain]:
    by_service: dict[tuple[str, str, int], list[Hook]] = defaultdict(list)
    for kind in _KINDS:
        for configuration in site.kube.items(f"{kind}s.admissionregistration.k8s.io"):
            for webhook in configuration.get("webhooks") or []:
                if target := webhook["clientConfig"].get("service"):
                    key = target["namespace"], target["name"], target.get("port", 443)
                    by_service[key].append(Hook(kind, configuration, webhook))
    servers = [Server(site, *key, hooks) for key, hooks in by_service.items()]
    arc = [each for each in servers if any(hook.webhook["name"].endswith(COMMUNITY) for hook in each.hooks)]
    yield Chain("cluster", {"webhooks.installed": installed}, (site, arc))
    for server in servers:
        subject = f"{server.namespace}/{server.name}"
        if server in arc:
            links = {
                "webhooks.service": service,
                "webhooks.port": port,
                "webhooks.cert-manager": cert_manager,
                "webhooks.certificate": certificate,
                "webhooks.endpoints": endpoints,
                "webhooks.security-group": security_group,
            }
            yield Chain(subject, links, (server,), [("webhooks.pod-admission", "*")])
        elif any(hook.blocks_pods for hook in server.hooks):
            yield Chain(
                subject, {"webhooks.pod-admission": pod_admission, "webhooks.security-group": security_group}, (server,)
            )
        elif arc and any(hook.webhook["name"] == "webhook.cert-manager.io" for hook in server.hooks):
            links = {
                "webhooks.service": service,
                "webhooks.endpoints": endpoints,
                "webhooks.security-group": security_group,
            }
            yield Chain(subject, links, (server,), [("webhooks.pod-admission", "*"), ("webhooks.cert-manager", "*")])


def installed(site: Site, arc: list[Server]) -> Finding:
    if arc:
        return ok(f"the community controller's webhooks call {some(each.name for each in arc)}")
    if any(pool.controller_kind == "community" for pool in site.pools()):
        message = "the community controller has no webhook configuration, so nothing validates its runners"
        return warn(message, site.cure("# Install the actions-runner-controller chart again."))
    return ok("no pool uses the community controller, and only that one has webhooks")


def service(server: Server) -> Finding:
    if server.service:
        return ok("the Service exists")
    stale = sorted({hook.label for hook in server.hooks})
    message = f"Service {server.namespace}/{server.name} does not exist, yet it is called by {', '.join(stale)}"
    return fail(message, server.site.kube.command(None, "delete", *stale))


def port(server: Server) -> Finding:
    if not server.service_port:
        return fail(
            f"the Service has no port {server.port}", server.site.cure(server.kubectl("edit", "service", server.name))
        )
    spec, container = server.workload()
    named = {each.get("name"): each["containerPort"] for c in spec["containers"] for each in c.get("ports", [])}
    target = named.get(server.service_port["targetPort"], server.service_port["targetPort"])
    listens = int(flag(container, "port", "9443"))
    if target == listens:
        return ok(f"the Service forwards to the webhook's port, {listens}")
    change = json.dumps({"spec": {"ports": [{"port": server.port, "targetPort": listens}]}})
    cure = server.site.cure(server.kubectl("patch", "service", server.name, "-p", change))
    return fail(f"the Service forwards to port {target}, and the webhook listens on {listens}", cure)


def cert_manager(server: Server) -> Finding | None:
    sources = (annotations(hook.configuration).get("cert-manager.io/inject-ca-from") for hook in server.hooks)
    if not (source := next(filter(None, sources), None)):
        return None
    site, (namespace, _, name) = server.site, source.partition("/")
    install = site.cure("# Install cert-manager with crds.enabled=true, then the controller's chart again.")
    if not site.kube.read("/apis/cert-manager.io/v1"):
        return fail("the webhook's certificate comes from cert-manager, whose v1 API the cluster lacks", install)
    parts = [
        d
        for d in site.kube.items("deployments.apps")
        if labels(d).get("app.kubernetes.io/name") in ("cert-manager", "cainjector")
    ]
    if not parts:
        return fail("cert-manager's CRDs are there, but its Deployments are not", install)
    for part in parts:
        if not dig(part, "status", "availableReplicas"):
            describe = site.kube.command(place(part)[0], "describe", "deployment", name_of(part))
            return fail(f"cert-manager's Deployment {name_of(part)} has no available pod", describe)
    if not (found := site.kube.get("certificates.cert-manager.io", namespace, name)):
        return fail(f"Certificate {source} does not exist", install)
    ready: Json = next((each for each in dig(found, "status", "conditions", default=[]) if each["type"] == "Ready"), {})
    if ready.get("status") != "True":
        describe = site.kube.command(namespace, "describe", "certificate", name)
        return fail(f"Certificate {source} is not ready: {ready.get('message', 'it was never issued')}", describe)
    return ok(f"cert-manager has issued {source}")


def certificate(server: Server) -> Finding:
    spec, container = server.workload()
    secret = mounted(spec, container, _CERTIFICATE)["secret"]["secretName"]
    renew = (
        f"# cert-manager issues another; without it, upgrade the chart.\n{server.kubectl('delete', 'secret', secret)}"
    )
    chain = _certificates((server.site.kube.secret(server.namespace, secret) or {}).get("tls.crt", b""))
    if not chain:
        return fail(f"Secret {secret} is missing or holds no certificate", renew)
    leaf, host = chain[0], f"{server.name}.{server.namespace}.svc"
    alternatives = (each.value for each in leaf.extensions if isinstance(each.value, x509.SubjectAlternativeName))
    hosts = [name for each in alternatives for name in each.get_values_for_type(x509.DNSName)]
    if not {host, f"*.{server.namespace}.svc"} & set(hosts):
        cure = f"# Add {host} to dnsNames.\n{server.kubectl('edit', 'certificates')}"
        return fail(f"the certificate is valid for {some(hosts) or 'no name'}, not {host}", server.site.cure(cure))
    expiry = leaf.not_valid_after_utc
    if age(expiry) > timedelta():
        return fail(f"the certificate expired on {expiry:%Y-%m-%d}", renew)
    for hook in server.hooks:
        authorities = _certificates(base64.b64decode(hook.webhook["clientConfig"].get("caBundle", "")))
        current = [each for each in authorities if age(each.not_valid_after_utc) < timedelta()]
        if not any(_vouches(authority, each) for authority in current for each in chain):
            state = "did not sign the certificate, or has expired" if authorities else "is empty"
            return fail(f"the caBundle of {hook.label} {state}", renew)
    if -age(expiry) < min(_RENEW_BY, (expiry - leaf.not_valid_before_utc) / 4):
        return warn(f"the certificate expires on {expiry:%Y-%m-%d} and has not been renewed", renew)
    return ok(f"the certificate is for {host}, matches the caBundle and lasts until {expiry:%Y-%m-%d}")


def _certificates(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def _vouches(authority: x509.Certificate, subject: x509.Certificate) -> bool:
    try:
        subject.verify_directly_issued_by(authority)
    except (InvalidSignature, TypeError, ValueError):
        return authority == subject
    return True


def endpoints(server: Server) -> Finding:
    if ready := server.targets():
        return ok(f"the Service has {len(ready)} ready endpoints")
    selector = ",".join(f"{key}={value}" for key, value in dig(server.service, "spec", "selector", default={}).items())
    return fail(f"Service {server.name} has no ready endpoint", server.kubectl("describe", "pods", "-l", selector))


def pod_admission(server: Server) -> Finding:
    blocking = [hook for hook in server.hooks if hook.blocks_pods]
    named = some(hook.webhook["name"] for hook in blocking)
    if server.service and server.targets():
        return ok(f"{named} fails closed, and has a ready endpoint")
    commands = ["# Let pods through until the webhook is mended:"]
    for hook in blocking:
        change = json.dumps({"webhooks": [{"name": hook.webhook["name"], "failurePolicy": "Ignore"}]})
        commands.append(server.site.kube.command(None, "patch", hook.label, "-p", change))
    state = "has no ready endpoint" if server.service else "does not exist"
    return fail(f"{named} fails closed and blocks new pods: its Service {state}", "\n".join(commands))


def security_group(server: Server) -> Finding:
    return admits_control_plane(server.site, server.targets())
