"""From a pool's ServiceAccount to its IAM role: would STS accept the token?"""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from eks_runners.doctor.accounts import ROLE_ANNOTATION, ROLE_ARN, Identity, annotated_roles, identities
from eks_runners.doctor.checks import Chain, Finding, Json, Unavailable, dig, fail, ok, some, warn
from eks_runners.doctor.kube import annotations, variables
from eks_runners.doctor.site import Site
from eks_runners.iam.evaluate import as_list, evaluate, from_role, like, statements
from eks_runners.iam.trust import ServiceAccountRef, chained_trust_statement, web_identity_trust


def chains(site: Site) -> Iterator[Chain]:
    by_pool = [identities(site, pool) for pool in site.pools()]
    if everyone := [each for found in by_pool for each in found]:
        yield Chain("cluster", {"identity.provider": provider}, (site, everyone))
    for found in by_pool:
        for each in found:
            subject = each.pool.subject + ("" if each is found[0] else " (job pods)")
            yield Chain(
                subject, {"identity.service-account": service_account, "identity.annotation": annotation}, (each,)
            )
            links = {
                "identity.role": role,
                "identity.audience": audience,
                "identity.trust": trust,
                "identity.exclusive": exclusive,
                "identity.chained": chained,
            }
            after = [
                ("identity.service-account", subject),
                ("identity.annotation", subject),
                ("identity.provider", "*"),
            ]
            yield Chain(subject, links, (each,), after)


def provider(site: Site, everyone: list[Identity]) -> Finding | None:
    wanted = {each.provider: each for each in everyone if each.provider}
    if not wanted:
        return None
    own = {arn: each for arn, each in wanted.items() if arn.split(":")[4] == site.aws.account()} or wanted
    for arn, each in own.items():
        if not site.aws.provider(arn):
            create = _iam("create-open-id-connect-provider", url=site.issuer(), client_id_list=each.audience())
            return fail(f"account {arn.split(':')[4]} has no IAM OIDC provider for {site.issuer()}", site.cure(create))
    return ok(f"IAM has {some(own)}")


def service_account(who: Identity) -> Finding:
    namespace, site = who.pool.namespace, who.site
    if not who.account:
        create = site.kube.command(namespace, "create", "serviceaccount", who.name)
        return fail(f"ServiceAccount {namespace}/{who.name} does not exist", site.cure(create))
    if who.pool.expected and who.pool.source and who.pool.account != who.pool.expected.accounts[0]:
        return fail(f"the pool runs as {who.pool.account}, not {who.pool.expected.accounts[0]}", site.cure(""))
    return ok(f"ServiceAccount {namespace}/{who.name} exists")


def annotation(who: Identity) -> Finding:
    pool, site = who.pool, who.site

    def annotate(arn: str) -> str:
        words = ("annotate", "--overwrite", "serviceaccount", who.name, f"{ROLE_ANNOTATION}={arn}")
        return site.cure(site.kube.command(pool.namespace, *words))

    if pool.expected and pool.expected.role not in (who.role, who.role.rpartition("/")[2]):
        return fail(
            f"{ROLE_ANNOTATION} is {who.role or 'missing'}; the stack's role is {pool.expected.role}", annotate("")
        )
    if not who.role:
        for where, item in (("ServiceAccount", who.account), ("pod template", pool.template)):
            for key, value in annotations(item).items():
                if ROLE_ARN.fullmatch(value) and not key.startswith("iam.amazonaws.com/"):  # That is kube2iam's.
                    message = f"the {where} has {key}, but only {ROLE_ANNOTATION} on the ServiceAccount counts"
                    return fail(message, annotate(value))
        return warn(
            f"ServiceAccount {who.name} has no {ROLE_ANNOTATION}, so jobs get no role by IRSA", annotate("ROLE_ARN")
        )
    if not ROLE_ARN.fullmatch(who.role):
        return fail(f"{ROLE_ANNOTATION} is {who.role!r}, which is not a role's ARN", annotate("ROLE_ARN"))
    own = variables(pool.runner).get("AWS_ROLE_ARN")
    if who.name == pool.account and own and own != who.role:
        edit = site.kube.command(pool.namespace, "edit", pool.resource, pool.name)
        return fail(f"the pod template's AWS_ROLE_ARN, {own}, overrides the annotation's {who.role}", site.cure(edit))
    return ok(f"it names {who.role}")


def role(who: Identity) -> Finding | None:
    if not who.provider:
        return None
    site, found = who.site, who.site.aws.role(who.role)
    if not found:
        document = {"Version": "2012-10-17", "Statement": [who.trust_statement()]}
        create = _iam("create-role", role_name=who.role.rpartition("/")[2], assume_role_policy_document=document)
        return fail(f"IAM has no role {who.role}", site.cure(create))
    if found["Arn"] != who.role:
        words = ("annotate", "--overwrite", "serviceaccount", who.name, f"{ROLE_ANNOTATION}={found['Arn']}")
        message = f"the role's full ARN is {found['Arn']}, not {who.role}"
        return fail(message, site.cure(site.kube.command(who.pool.namespace, *words)))
    return ok("the role exists")


def audience(who: Identity) -> Finding | None:
    if not who.provider:
        return None
    accepted = who.site.aws.provider(who.provider).get("ClientIDList", [])
    if who.audience() in accepted:
        return ok(f"the provider accepts {who.audience()}")
    add = _iam(
        "add-client-id-to-open-id-connect-provider", open_id_connect_provider_arn=who.provider, client_id=who.audience()
    )
    return fail(f"tokens are for {who.audience()}, and the provider accepts {some(accepted) or 'nothing'}", add)


def trust(who: Identity) -> Finding | None:
    if not who.provider:
        return None
    verdict = who.verdict(who.ref)
    token = f"{'a minted token of ' if who.site.mint_tokens else ''}{who.ref.subject}"
    if verdict.decision == "unknown":
        raise Unavailable(f"cannot judge the trust policy: {verdict.reason}")
    if verdict.decision == "allow":
        return ok(f"the trust policy admits {token}")
    cure = _add_trust(who.site.aws.role(who.role), who.trust_statement())
    if verdict.reason.endswith("denies it"):  # No Allow outweighs a Deny.
        cure = f"{_iam('get-role', role_name=who.role.rpartition('/')[2])}\n# Narrow or remove that Deny."
    return fail(f"the trust policy refuses {token}: {verdict.reason}", _role_cure(who, cure))


def exclusive(who: Identity) -> Finding | None:
    """Tries other ServiceAccounts: one in another namespace, one with the same name, one in the pool's namespace."""
    if not who.provider:
        return None
    roles = annotated_roles(who.site)
    pool_accounts = {each.name for each in identities(who.site, who.pool)}
    other_accounts = [key for key, arn in roles.items() if arn != who.role]
    elsewhere = [key for key in other_accounts if key[0] != who.pool.namespace]
    same_name = [key for key in elsewhere if key[1] == who.name]
    same_namespace = [key for key in other_accounts if key[0] == who.pool.namespace and key[1] not in pool_accounts]
    probes = list(dict.fromkeys(ServiceAccountRef(*key) for key in elsewhere[:1] + same_name[:1] + same_namespace[:1]))
    if not probes:
        raise Unavailable("the cluster has no other ServiceAccount to try")
    for account in probes:
        verdict = who.verdict(account)
        if verdict.decision == "unknown":
            raise Unavailable(f"cannot judge the trust policy: {verdict.reason}")
        if verdict.decision == "allow":
            refs = [who.ref, *(ServiceAccountRef(*key) for key, arn in roles.items() if arn == who.role)]
            exact = web_identity_trust(who.provider, who.audience(), refs)["Statement"][0]
            found = who.site.aws.role(who.role)
            others = [each for each in statements(found["AssumeRolePolicyDocument"]) if not _trusts(each, who.provider)]
            severe = account.namespace != who.pool.namespace or (
                who.pool.expected and ":" not in who.pool.expected.role
            )
            message = f"the trust policy also admits {account.subject}: {verdict.reason}"
            return (fail if severe else warn)(message, _role_cure(who, _set_trust(found, [*others, exact])))
    minted = "a minted token of " if who.site.mint_tokens else ""
    return ok(f"it refuses {minted}{some(each.subject for each in probes)}")


def chained(who: Identity) -> Finding | None:
    """Each role that the pool's role may assume by name must trust it in return."""
    if not who.provider:
        return None
    targets = {
        resource
        for policy in who.site.aws.policies(who.role)
        for statement in statements(policy)
        if statement["Effect"] == "Allow"
        and any(like(action.lower(), "sts:assumerole") for action in as_list(statement.get("Action", [])))
        for resource in as_list(statement.get("Resource", []))
        if ROLE_ARN.fullmatch(resource)
    }
    doubts, untagged = [], None
    for arn in sorted(targets):
        try:
            target = who.site.aws.role(arn)
        except Unavailable as reason:
            doubts.append(str(reason))
            continue
        if not target:
            return fail(f"the role may assume {arn}, which does not exist", "# Create that role, or remove the grant.")
        cure = _add_trust(target, chained_trust_statement(who.role))
        verdict = evaluate(target["AssumeRolePolicyDocument"], from_role(who.role))
        if verdict.decision == "deny":
            return fail(f"{arn} does not trust the pool's role: {verdict.reason}", cure)
        if verdict.decision == "unknown":
            doubts.append(f"cannot judge {arn}: {verdict.reason}")
        elif evaluate(target["AssumeRolePolicyDocument"], from_role(who.role, "sts:TagSession")).decision == "deny":
            untagged = warn(f"{arn} refuses sts:TagSession, which configure-aws-credentials needs to chain", cure)
    if doubts and not untagged:
        raise Unavailable(some(doubts))
    return untagged or (ok(f"it is trusted by {some(targets)}") if targets else None)


def _role_cure(who: Identity, command: str) -> str:
    made_elsewhere = who.pool.expected and who.pool.expected.role.startswith("arn:")
    return command if made_elsewhere else who.site.cure(command)


def _trusts(statement: Json, provider_arn: str) -> bool:
    return statement["Effect"] == "Allow" and as_list(dig(statement, "Principal", "Federated")) == [provider_arn]


def _add_trust(found: Json, statement: Json) -> str:
    """The command replaces the whole policy, so it restates what others rely on."""
    return _set_trust(found, [*statements(found["AssumeRolePolicyDocument"]), statement])


def _set_trust(found: Json, wanted: list[Json]) -> str:
    document = {"Version": "2012-10-17", "Statement": wanted}
    return _iam("update-assume-role-policy", role_name=found["RoleName"], policy_document=document)


def _iam(operation: str, **options: Any) -> str:
    words = ["aws", "iam", operation]
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", value if isinstance(value, str) else json.dumps(value)]
    return shlex.join(words)
