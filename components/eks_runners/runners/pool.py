"""A pool of runners with a namespace, a ServiceAccount and an IAM role of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pulumi
import pulumi_kubernetes as k8s

from eks_runners.addons.egress import publish_ca
from eks_runners.addons.kubernetes import Namespace, node_choice
from eks_runners.addons.service_account import AnnotatedServiceAccount, AnnotatedServiceAccountArgs, WebIdentity
from eks_runners.addons.storage import StorageClassRef
from eks_runners.aws.context import AwsContext
from eks_runners.aws.irsa_role import IrsaRole
from eks_runners.aws.placement import Placement
from eks_runners.iam.trust import STS_AUDIENCE, ServiceAccountRef, chained_trust_statement, web_identity_trust
from eks_runners.runners import community_runners, scale_set_runners
from eks_runners.runners.checks import DOCTOR, Checks
from eks_runners.runners.community_controller import CommunityControllerRef, host_entries
from eks_runners.runners.credential import GitHubCredential
from eks_runners.runners.pod import JOB_TEMPLATE, JOB_TEMPLATE_KEY, RunnerPod
from eks_runners.runners.pool_role import create_pool_role
from eks_runners.runners.scale_set_controller import ScaleSetControllerRef
from eks_runners.settings import Egress, Pool, Problem, SettingsError, names
from eks_runners.spec.rules import check_pool

_HOOK_RULES = [
    {"apiGroups": [""], "resources": ["pods", "secrets"], "verbs": ["get", "list", "create", "delete"]},
    {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["get", "create"]},
    {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get", "list", "watch"]},
    {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get", "list", "create", "delete"]},
]
"""What the runner's hook needs to run a job as a pod. Neither controller grants it to an account that we name."""


@dataclass(frozen=True, kw_only=True)
class RunnerPoolArgs:
    pool_name: str
    """A DNS label. Also the `runs-on` label, unless `pool.runs_on` gives one."""
    pool: Pool
    """As under `pools.<name>` in a stack file."""
    controller: CommunityControllerRef | ScaleSetControllerRef
    """A controller's `ref`, or a description of one that the cluster has already."""
    oidc_provider_arn: pulumi.Input[str]
    """The IAM provider for the cluster's issuer."""
    audience: str = STS_AUDIENCE
    """Of the pods' tokens; the provider must accept it."""
    credential: GitHubCredential | None = None
    """A community pool can do without, and use its controller's."""
    namespace: str | None = None
    """Created for this pool alone. Default: `runners-<pool_name>`."""
    role_name: str | None = None
    """Default: a name that Pulumi generates."""
    placement: Placement | None = None
    """The pool's own nodes. Default: those that `pool.node_selector` matches."""
    storage: StorageClassRef | None = None
    """For the work volumes of kubernetes mode."""
    egress: Egress = field(default_factory=Egress)
    """The proxy, CA and mirrors."""
    verify: bool = True
    """Holds `pulumi up` until GitHub accepts the credential, a pod has the role and the controller reaches GitHub."""
    doctor: str = DOCTOR
    """The command that a failed check points to."""
    after: Sequence[pulumi.Resource] = ()
    """Anything else that must outlast the runners."""
    context: AwsContext = field(default_factory=AwsContext)
    """Tags, and the path and boundary of roles."""


class RunnerPool(pulumi.ComponentResource):
    """Runners whose jobs act in AWS as the pool's role, and as nothing else."""

    def __init__(self, name: str, args: RunnerPoolArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        if problems := _problems(args):
            raise SettingsError(problems)
        super().__init__("eks-runners:index:RunnerPool", name, None, opts)
        pool, controller = args.pool, args.controller
        placement = args.placement or Placement(node_selector={"kubernetes.io/arch": pool.arch, **pool.node_selector})
        self.runs_on = pool.runs_on or args.pool_name
        self.namespace = args.namespace or f"runners-{args.pool_name}"
        account_names = [names.RUNNER_ACCOUNT, *([names.JOB_ACCOUNT] if pool.containers == "kubernetes" else [])]
        accounts = [ServiceAccountRef(self.namespace, account) for account in account_names]

        self.role: IrsaRole | None = None
        if not pool.aws.role_arn:
            self.role = create_pool_role(
                name,
                self,
                args.context,
                role_name=args.role_name,
                grants=pool.aws,
                oidc_provider_arn=args.oidc_provider_arn,
                audience=args.audience,
                accounts=accounts,
            )
        self.role_arn = self.role.arn if self.role else pulumi.Output.from_input(pool.aws.role_arn or "")
        identity = WebIdentity(role_arn=self.role_arn, region=args.context.account(self).region, audience=args.audience)

        namespace = Namespace(
            name,
            self,
            self.namespace,
            pod_security="privileged" if pool.containers == "dind" else "baseline",
            labels={names.POOL_LABEL: args.pool_name},
            after=[*placement.ready, *(args.storage.ready if args.storage else ()), *args.after],
        )
        self.network_policy = k8s.networking.v1.NetworkPolicy(
            f"{name}-isolation",
            metadata=namespace.metadata("isolation"),
            spec={"pod_selector": {}, "policy_types": ["Ingress"]},  # No rule, so nothing comes in.
            opts=namespace.child(),
        )
        self.service_accounts = [self._service_account(name, namespace, ref, identity) for ref in accounts]
        ca = publish_ca(name, args.egress, namespace.name, namespace.child())
        pod_needs = [*(made.service_account for made in self.service_accounts), *ca]
        pod = RunnerPod(
            pool=pool,
            identity=identity,
            placement=placement,
            egress=args.egress,
            storage_class=args.storage.name if args.storage else None,
        )

        # Only the controller clears a runner's finalizers, and only with the credential: both must outlast it.
        runner_needs = [*pod_needs, self.network_policy, *controller.ready]
        # Named after the owner: a pool that moves to another still needs the old credential to unregister.
        secret_name = f"github-{names.digest(f'{pool.scope.host}/{pool.scope.owner}', 6)}"
        verify = args.verify and not pool.paused
        checks = Checks(name=name, namespace=namespace, placement=placement, egress=args.egress, doctor=args.doctor)
        self.checks: list[k8s.batch.v1.Job] = []
        if args.credential:
            host = host_entries(pool.scope.host) if pool.controller == "community" else None
            secret = args.credential.publish(name, namespace, secret_name, host)
            if verify:
                beside = _beside_controller(checks, args)
                self.checks.append(
                    beside.credential("credential", args.credential, secret_name, pool.scope, [secret, *ca])
                )
            runner_needs += [secret, *self.checks]  # No listener restarts with a credential that GitHub refuses.
        if pool.containers == "kubernetes":
            runner_needs += [
                namespace.allow(f"{name}-hook", accounts[0], _HOOK_RULES),
                _job_template(name, namespace, pod),
            ]
        if isinstance(controller, ScaleSetControllerRef) and args.credential:
            self.runners, reached_github = scale_set_runners.create_runners(
                name,
                namespace,
                pod,
                runs_on=self.runs_on,
                controller=controller,
                credential=args.credential,
                secret_name=secret_name,
                after=runner_needs,
            )
            registration = f"{scale_set_runners.registration(pool, self.runs_on)}-{controller.version}"
        else:
            self.runners, reached_github = community_runners.create_runners(
                name,
                namespace,
                pod,
                pool_name=args.pool_name,
                runs_on=self.runs_on,
                secret_name=secret_name if args.credential else None,
                after=runner_needs,
            )
            registration = pool.scope.url

        if verify:
            checks = replace(checks, node_choice=pod.node_choice)
            version = self._identity_version(args)
            self.checks += [checks.identity(account, identity, version, pod_needs) for account in accounts]
            failure = f"The controller has not reached GitHub for {pool.scope.url}."
            self.checks.append(checks.api("github", reached_github, failure, registration, [self.runners]))

        self.summary = self._summary(args, accounts)
        """What a stack exports for the pool."""
        self.register_outputs(self.summary)

    def _service_account(
        self, name: str, namespace: Namespace, account: ServiceAccountRef, identity: WebIdentity
    ) -> AnnotatedServiceAccount:
        args = AnnotatedServiceAccountArgs(
            account=account,
            role_arn=identity.role_arn,
            audience=identity.audience,
            after=[namespace.resource, *(self.role.ready if self.role else ())],
        )
        return AnnotatedServiceAccount(f"{name}-{account.name}", args, pulumi.ResourceOptions(parent=self))

    def _identity_version(self, args: RunnerPoolArgs) -> pulumi.Output[str]:
        """Changes with whatever decides who gets the role, beyond what the check's own pod shows."""
        parts = [self.role.role.unique_id, self.role.role.assume_role_policy] if self.role else []
        return pulumi.Output.concat(args.oidc_provider_arn, *parts).apply(names.digest)

    def _summary(self, args: RunnerPoolArgs, accounts: Sequence[ServiceAccountRef]) -> dict[str, object]:
        summary: dict[str, object] = {
            "runsOn": self.runs_on,
            "roleArn": self.role_arn,
            "namespace": self.namespace,
            "serviceAccount": names.RUNNER_ACCOUNT,
        }
        if args.pool.aws.assume_roles:
            summary["trustStatement"] = self.role_arn.apply(chained_trust_statement)
        if not self.role:
            provider = pulumi.Output.from_input(args.oidc_provider_arn)
            summary["requiredTrustPolicy"] = provider.apply(
                lambda arn: web_identity_trust(arn, args.audience, accounts)
            )
        return summary


def _beside_controller(checks: Checks, args: RunnerPoolArgs) -> Checks:
    """For a pod that holds the credential. On the pool's own nodes, a privileged job could read it."""
    controller = args.controller
    if isinstance(controller, CommunityControllerRef):
        return replace(checks, placement=controller.placement, node_choice=controller.node_choice)
    listener = args.pool.helm_values.get("listenerTemplate") or {}
    return replace(checks, placement=controller.listeners, node_choice=node_choice(listener.get("spec") or {}))


def _job_template(name: str, namespace: Namespace, pod: RunnerPod) -> pulumi.Resource:
    return k8s.core.v1.ConfigMap(
        f"{name}-{JOB_TEMPLATE}",
        metadata=namespace.metadata(JOB_TEMPLATE),
        data={JOB_TEMPLATE_KEY: pulumi.Output.json_dumps(pod.job_template, sort_keys=True)},
        opts=namespace.child(),
    )


def _problems(args: RunnerPoolArgs) -> list[Problem]:
    pool, controller = args.pool, args.controller
    kind = "community" if isinstance(controller, CommunityControllerRef) else "scale-set"
    signed_in = args.credential or (isinstance(controller, CommunityControllerRef) and controller.has_credential)
    faults = {
        f"is a {pool.controller} pool, but was given a {kind} controller; make them match": pool.controller != kind,
        "has no GitHub credential; pass `credential`": not signed_in,
        "needs work volumes in kubernetes mode; pass `storage`": pool.containers == "kubernetes" and not args.storage,
    }
    refusals = [problem for problem in check_pool(args.pool_name, pool) if not problem.is_warning]
    return refusals + [Problem(("pools", args.pool_name), message) for message, found in faults.items() if found]
