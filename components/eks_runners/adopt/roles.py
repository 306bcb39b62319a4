"""The IAM role that a pool's jobs have, and their rights in the cluster."""

from contextlib import suppress

from eks_runners.adopt.draft import DraftPool
from eks_runners.doctor.accounts import ROLE_ARN, Identity, identities, job_account
from eks_runners.doctor.checks import Unavailable, dig, some
from eks_runners.doctor.kube import labels, name_of, place
from eks_runners.doctor.site import Site

_BINDINGS = ("rolebindings", "clusterrolebindings")


def read_role(site: Site, pool: DraftPool) -> None:
    old, found = pool.old, identities(site, pool.old)
    try:
        with_role = [(each, each.any_role) for each in found if each.any_role]
    except Unavailable as reason:
        pool.lacks(f"the IAM role: {reason}; set aws.roleArn")
        return
    _account_notes(site, pool, found)
    if not with_role:
        pool.notes.append("AWS rights: no ServiceAccount has a role. If jobs used the node's, grant that under `aws`")
        return
    identity, role = with_role[-1]  # In kubernetes mode, steps run in the job's pod.
    if not ROLE_ARN.fullmatch(role):
        pool.lacks(f"the IAM role of ServiceAccount {identity.name}: its ARN is not known; set aws.roleArn")
        return
    pool.settings["aws"] = {"roleArn": role}
    if identity.role:
        with suppress(Unavailable):
            pool.audience = identity.audience()
    else:
        pool.notes.append("EKS Pod Identity: the pool uses the same role through IRSA, so its sessions have no tags")
    if old.containers == "kubernetes":
        _gained_role_notes(site, pool, {each.name: own for each, own in with_role})
    if old.scope and old.scope.kind != "repository" and "group" not in pool.settings:
        pool.settings["aws"]["allowAllRepositories"] = True  # As it is today.


def _gained_role_notes(site: Site, pool: DraftPool, roles: dict[str, str]) -> None:
    """A stack's runner and its job pods have the same role. `roles` has the old ones by ServiceAccount."""
    of_runner, of_jobs = roles.get(pool.old.account), None
    with suppress(Unavailable):
        of_jobs = roles.get(job_account(site, pool.old))
    if not of_jobs:
        pool.notes.append("job pods without a role: they now have the runner's")
    elif not of_runner:
        pool.notes.append("a runner without a role: it now has that of the job pods")
    elif of_runner != of_jobs:
        pool.notes.append("the runner's own role: runner and job pods now both have that of the job pods")


def _account_notes(site: Site, pool: DraftPool, found: list[Identity]) -> None:
    if any(each.account.get("imagePullSecrets") for each in found):
        pool.lacks("the ServiceAccount's imagePullSecrets: list them under pod.spec.imagePullSecrets")
    if pool.old.pod.get("automountServiceAccountToken") and pool.old.containers != "kubernetes":
        pool.lacks("automountServiceAccountToken: jobs get no token for the Kubernetes API")
    accounts = {("ServiceAccount", pool.old.namespace, each.name) for each in found}
    try:
        bindings = [each for kind in _BINDINGS for each in site.kube.items(f"{kind}.rbac.authorization.k8s.io")]
    except Unavailable as reason:
        pool.notes.append(f"any rights in the cluster: {reason}")
        return
    bound = [
        f"{each['kind']} {name_of(each)}"
        for each in bindings
        if labels(each).get("app.kubernetes.io/part-of") != "gha-rs"  # The chart's own, for the container hook.
        for subject in dig(each, "subjects", default=[])
        if (subject["kind"], subject.get("namespace", place(each)[0]), subject["name"]) in accounts
    ]
    if bound:
        pool.lacks(f"{some(bound, 6)}: jobs get no rights in the cluster. They can sign in to it as their role")
