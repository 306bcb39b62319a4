"""The ServiceAccounts that a pool's pods run as, and the role that each asks for."""

import re
from contextlib import suppress
from dataclasses import dataclass

import yaml

from eks_runners.doctor.checks import Json, Unavailable, dig, once
from eks_runners.doctor.kube import annotations, flag, mounted, variables
from eks_runners.doctor.pools import ArcPool, runner_container
from eks_runners.doctor.site import Site
from eks_runners.features.job_pods import HOOK_TEMPLATE
from eks_runners.iam.evaluate import Verdict, as_list, evaluate, web_identity
from eks_runners.iam.trust import STS_AUDIENCE, ServiceAccountRef, web_identity_trust

ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
AUDIENCE_ANNOTATION = "eks.amazonaws.com/audience"
ROLE_ARN = re.compile(r"arn:[a-z-]+:iam::\d{12}:role/[\w+=,.@/-]+")


@dataclass(frozen=True)
class Identity:
    """A ServiceAccount that a pool's pods run as."""

    site: Site
    pool: ArcPool
    name: str

    @property
    def ref(self) -> ServiceAccountRef:
        return ServiceAccountRef(self.pool.namespace, self.name)

    @property
    def account(self) -> Json:
        return self.site.kube.named("serviceaccounts").get((self.pool.namespace, self.name), {})

    @property
    def role(self) -> str:
        """The ARN that the annotation names, or else the pod template. Empty if neither does."""
        own = variables(self.pool.runner).get("AWS_ROLE_ARN", "") if self.name == self.pool.account else ""
        return annotations(self.account).get(ROLE_ANNOTATION) or own

    def association(self) -> Json:
        """What EKS Pod Identity has for an account that names no role itself. Empty also off EKS."""
        if self.role or self.pool.expected or not (cluster := self.site.eks()):
            return {}
        return self.site.aws.association(cluster["name"], self.pool.namespace, self.name)

    @property
    def associated_role(self) -> str:
        """The role that Pod Identity gives. Where EKS does not say, the pods still show that there is one."""
        if self.role or self.pool.expected:
            return ""
        with suppress(Unavailable):
            if found := self.association():
                return str(found.get("targetRoleArn") or found["roleArn"])
        pods = self.site.kube.items("pods", self.pool.namespace)
        is_seen = any(pod["spec"].get("serviceAccountName") == self.name and has_pod_identity(pod) for pod in pods)
        return "the role of its EKS Pod Identity association" if is_seen else ""

    @property
    def any_role(self) -> str:
        """For a message: the role that the pods act as, whichever way they get it."""
        return self.role or self.associated_role

    @property
    def provider(self) -> str:
        """The ARN that the role's account must have for this cluster. Empty without a well-formed role."""
        if not ROLE_ARN.fullmatch(self.role):
            return ""
        return f"{self.role.partition(':role/')[0]}:oidc-provider/{self.site.issuer().removeprefix('https://')}"

    @once
    def audience(self) -> str:
        """What the pod template projects, or the annotation asks for, or the webhook gave the running pods."""
        asked = token_audience(self.pool.pod, self.pool.runner) or annotations(self.account).get(AUDIENCE_ANNOTATION)
        if asked:
            return asked
        given = (token_audience(pod["spec"], runner_container(pod["spec"])) for pod in self.site.pods(self.pool))
        return next(filter(None, given), "") or _webhook_audience(self.site)

    def verdict(self, account: ServiceAccountRef) -> Verdict:
        """What the role's trust policy answers to a token of `account`."""
        provider, subject, audience = self.provider, account.subject, self.audience()
        if self.site.mint_tokens:
            claims = self.site.kube.mint(account.namespace, account.name, audience)
            provider = f"{provider.partition('/')[0]}/{claims['iss'].removeprefix('https://')}"
            subject, audience = claims["sub"], as_list(claims["aud"])[0]
        return evaluate(
            self.site.aws.role(self.role)["AssumeRolePolicyDocument"], web_identity(provider, subject, audience)
        )

    def trust_statement(self) -> Json:
        return dict(web_identity_trust(self.provider, self.audience(), [self.ref])["Statement"][0])


@once
def annotated_roles(site: Site) -> dict[tuple[str, str], str | None]:
    """The role that each ServiceAccount of the cluster asks for, by namespace and name."""
    return {key: annotations(each).get(ROLE_ANNOTATION) for key, each in site.kube.named("serviceaccounts").items()}


@once
def _webhook_audience(site: Site) -> str:
    """A self-installed identity webhook can have another default, as kOps's has."""
    specs = (each["spec"]["template"]["spec"] for each in site.kube.items("deployments.apps"))
    given = (flag(container, "token-audience") for spec in specs for container in spec["containers"])
    return next(filter(None, given), STS_AUDIENCE)


def has_pod_identity(pod: Json) -> bool:
    return any("AWS_CONTAINER_CREDENTIALS_FULL_URI" in variables(each) for each in pod["spec"]["containers"])


def token_audience(spec: Json, container: Json) -> str:
    """The audience of the token that a container's AWS clients would read. Empty if none is mounted there."""
    volume = mounted(spec, container, variables(container).get("AWS_WEB_IDENTITY_TOKEN_FILE", ""))
    sources = dig(volume, "projected", "sources", default=[])
    return next(filter(None, (dig(source, "serviceAccountToken", "audience") for source in sources)), "")


def job_account(site: Site, pool: ArcPool) -> str:
    """The ServiceAccount of a kubernetes-mode pool's job pods: the hook template's, or else `default`."""
    path = variables(pool.runner).get(HOOK_TEMPLATE, "")
    name = dig(mounted(pool.pod, pool.runner, path), "configMap", "name")
    if path and not name:
        raise Unavailable(f"the hook template {path} does not come from a ConfigMap")
    files = dig(site.kube.get("configmaps", pool.namespace, name), "data", default={}) if name else {}
    try:
        template = yaml.safe_load(files.get(path.rpartition("/")[2]) or next(iter(files.values()), ""))
    except yaml.YAMLError:
        raise Unavailable(f"the hook template in ConfigMap {name} is not YAML") from None
    return str(dig(template, "spec", "serviceAccountName") or dig(template, "spec", "serviceAccount") or "default")


def identities(site: Site, pool: ArcPool) -> list[Identity]:
    """The runner's identity first, then that of job pods if they have one of their own."""
    if pool.expected:
        return [Identity(site, pool, name) for name in pool.expected.accounts]
    found = [Identity(site, pool, pool.account)]
    if pool.containers == "kubernetes":
        with suppress(Unavailable):  # `identity.job-pods` reports it.
            job = Identity(site, pool, job_account(site, pool))
            # Giving `default` a role is the way to do without a hook template.
            if job.name != pool.account and (job.name != "default" or job.any_role):
                found.append(job)
    return found
