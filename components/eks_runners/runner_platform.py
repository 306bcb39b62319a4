"""Wires the components into one stack."""

from dataclasses import dataclass, replace

import pulumi

from eks_runners.addons.cert_manager import CertManager, CertManagerArgs
from eks_runners.addons.elastic_nodes import ElasticNodes, ElasticNodesArgs
from eks_runners.addons.karpenter import Karpenter, KarpenterArgs
from eks_runners.addons.logs import RunnerLogs, RunnerLogsArgs
from eks_runners.addons.storage import StorageClassRef, WorkStorage, WorkStorageArgs
from eks_runners.aws.context import AwsContext
from eks_runners.aws.node_group import NodeGroup, NodeGroupArgs
from eks_runners.aws.placement import Placement
from eks_runners.aws.webhook_rule import WebhookRule, WebhookRuleArgs
from eks_runners.cluster_site import create_site, find_site
from eks_runners.runners.community_controller import (
    CommunityController,
    CommunityControllerArgs,
    CommunityControllerRef,
)
from eks_runners.runners.credential import read_credentials
from eks_runners.runners.pool import RunnerPool, RunnerPoolArgs
from eks_runners.runners.scale_set_controller import ScaleSetController, ScaleSetControllerArgs, ScaleSetControllerRef
from eks_runners.settings import Pool, Settings, names
from eks_runners.spec import capacity
from eks_runners.spec.resolve import installed_charts


@dataclass(frozen=True, kw_only=True)
class RunnerPlatformArgs:
    settings: Settings
    """As `load_settings` returns them."""


class RunnerPlatform(pulumi.ComponentResource):
    """A whole stack: the cluster, whatever the pools need on it, and the pools."""

    def __init__(self, name: str, args: RunnerPlatformArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("eks-runners:index:RunnerPlatform", name, None, opts)
        settings = args.settings
        self._prefix, self._settings, self._theirs = name, settings, settings.cluster.existing
        self._doctor = f"eks-runners doctor {settings.stack}"
        self._context = context = AwsContext(
            tags=settings.tags, role_path=settings.iam.path, permissions_boundary=settings.iam.permissions_boundary
        )
        self._credentials = read_credentials(settings, pulumi.InvokeOptions(parent=self))
        if self._theirs:
            self._site = site = find_site(name, self, settings, self._theirs, context)
        else:
            self._site = site = create_site(name, self, settings, context)
        self.network, self.cluster, self.kubeconfig = site.network, site.cluster, site.kubeconfig
        self.provider = site.provider
        """The Kubernetes provider, for resources of your own."""

        charts = installed_charts(settings)
        self.karpenter = self._karpenter() if "karpenter" in charts else None
        self.cert_manager = self._cert_manager() if "cert_manager" in charts else None
        has_webhook = any(pool.controller == "community" for pool in settings.pools.values())
        groups = site.node_security_group_ids if has_webhook else {}
        self.webhook_rules = [self._webhook_rule(*group) for group in groups.items()]
        self.community_controller = self._community_controller() if "community" in charts else None
        self.scale_set_controller = self._scale_set_controller() if "scale_set_controller" in charts else None
        self.storage = None
        if self.cluster and any(pool.containers == "kubernetes" for pool in settings.pools.values()):
            storage_args = WorkStorageArgs(cluster=self.cluster, context=context)
            self.storage = WorkStorage(f"{name}-storage", storage_args, self._child)
        self.logs = self._logs(settings.logs.retention_days) if settings.logs else None
        self.pools = {key: self._pool(key, pool) for key, pool in sorted(settings.pools.items())}

        self.outputs: dict[str, object] = {"pools": {key: pool.summary for key, pool in self.pools.items()}}
        """What the standard program exports."""
        if self.kubeconfig is not None:
            cluster_name = self._theirs.name if self._theirs else settings.name
            self.outputs |= {"clusterName": cluster_name, "kubeconfig": self.kubeconfig}
        self.register_outputs(self.outputs)

    @property
    def _child(self) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, providers=[self.provider])

    def _karpenter(self) -> Karpenter:
        assert self.cluster
        settings = self._settings
        args = KarpenterArgs(
            cluster=self.cluster,
            version=settings.versions.karpenter,
            placement=self._site.system,
            egress=settings.egress,
            helm_values=settings.helm_values.karpenter,
            context=self._context,
        )
        return Karpenter(f"{self._prefix}-karpenter", args, self._child)

    def _cert_manager(self) -> CertManager:
        settings = self._settings
        args = CertManagerArgs(
            keep_crds=self.cluster is None,
            version=settings.versions.cert_manager,
            placement=self._site.system,
            egress=settings.egress,
            helm_values=settings.helm_values.cert_manager,
        )
        return CertManager(f"{self._prefix}-cert-manager", args, self._child)

    def _webhook_rule(self, key: str, group_id: pulumi.Input[str]) -> WebhookRule:
        args = WebhookRuleArgs(
            control_plane_security_group_id=self._site.control_plane_security_group_id,
            node_security_group_id=group_id,
            context=self._context,
        )
        return WebhookRule(f"{self._prefix}-webhook-{key}", args, self._child)

    def _community_controller(self) -> CommunityController:
        settings = self._settings
        pools = [pool for pool in settings.pools.values() if pool.controller == "community"]
        hosts = (pool.scope.host for pool in settings.pools.values() if pool.github is None)
        args = CommunityControllerArgs(
            credential=self._credentials[settings.github],
            scopes=[pool.scope for pool in pools if settings.verify and pool.github is None and not pool.paused],
            github_host=next(hosts, settings.github.server or "github.com"),
            cert_manager=self.cert_manager,
            webhook_rules=self.webhook_rules,
            kubernetes_mode=any(pool.containers == "kubernetes" for pool in pools),
            doctor=self._doctor,
            version=settings.versions.community,
            placement=self._site.system,
            egress=settings.egress,
            helm_values=settings.helm_values.community,
        )
        return CommunityController(f"{self._prefix}-community", args, self._child)

    def _scale_set_controller(self) -> ScaleSetController:
        settings = self._settings
        args = ScaleSetControllerArgs(
            version=settings.versions.scale_set,
            placement=self._site.system,
            egress=settings.egress,
            helm_values=settings.helm_values.scale_set_controller,
        )
        return ScaleSetController(f"{self._prefix}-scale-sets", args, self._child)

    def _logs(self, retention_days: int) -> RunnerLogs:
        settings = self._settings
        args = RunnerLogsArgs(
            cluster_name=settings.name,
            namespace=names.logs_namespace(settings.stack),
            namespace_prefix=names.namespace_prefix(settings.stack),
            oidc_provider_arn=self._site.oidc_provider_arn,
            audience=self._site.audience,
            retention_days=retention_days,
            egress=settings.egress,
            after=self._site.system.ready,
            context=self._context,
        )
        return RunnerLogs(f"{self._prefix}-logs", args, self._child)

    def _nodes(self, key: str, pool: Pool) -> Placement | None:
        """Nodes of the pool's own, so that no role is within reach of another pool's privileged pod."""
        name, nodes_name = f"{self._prefix}-nodes-{key}", names.namespace(self._settings.stack, key)
        their_karpenter = self._theirs and self._theirs.karpenter
        if karpenter := their_karpenter.node_class if their_karpenter else self.karpenter:
            driver = [self.storage.driver] if self.storage and pool.containers == "kubernetes" else []
            args = ElasticNodesArgs(
                node_pool_name=nodes_name, pool=pool, karpenter=karpenter, after=driver, context=self._context
            )
            return ElasticNodes(name, args, self._child).placement
        if not self.cluster:
            return None
        own = {names.POOL_LABEL: nodes_name}
        group_args = NodeGroupArgs(
            home=self.cluster.node_home,
            display_name=nodes_name,
            instance_types=capacity.instance_types(pool),
            count=capacity.node_count(pool),
            labels=own,
            taints=own,
            volume_gib=capacity.volume_gib(pool, min(capacity.runners_per_node(pool), max(1, pool.max))),
            spot=pool.capacity == "spot",
            context=self._context,
        )
        placement = NodeGroup(name, group_args, self._child).placement
        return replace(placement, ready=[*placement.ready, self.cluster.dns])

    def _controller(self, pool: Pool) -> CommunityControllerRef | ScaleSetControllerRef:
        if pool.controller == "community":
            any_system_node = Placement(taints={names.SYSTEM_TAINT: "true"})
            theirs = CommunityControllerRef(ready=[made.rule for made in self.webhook_rules], placement=any_system_node)
            return self.community_controller.ref if self.community_controller else theirs
        if self.scale_set_controller:
            return self.scale_set_controller.ref
        found = self._theirs and self._theirs.scale_set_controller
        assert found  # Otherwise ours would have been installed.
        return ScaleSetControllerRef(
            namespace=found.namespace, service_account=found.service_account, version=found.version
        )

    def _storage_class(self) -> StorageClassRef | None:
        if self._theirs and self._theirs.storage_class:
            return StorageClassRef(self._theirs.storage_class)
        return self.storage.ref if self.storage else None

    def _pool(self, key: str, pool: Pool) -> RunnerPool:
        settings = self._settings
        uses_the_controllers = pool.github is None and pool.controller == "community" and self.community_controller
        args = RunnerPoolArgs(
            pool_name=key,
            pool=pool,
            controller=self._controller(pool),
            oidc_provider_arn=self._site.oidc_provider_arn,
            audience=self._site.audience,
            credential=None if uses_the_controllers else self._credentials[pool.github or settings.github],
            namespace=names.namespace(settings.stack, key),
            role_name=names.pool_role(settings.name, key),
            placement=self._nodes(key, pool),
            storage=self._storage_class() if pool.containers == "kubernetes" else None,
            egress=settings.egress,
            verify=settings.verify,
            doctor=self._doctor,
            after=[self.logs.agent] if self.logs else (),  # So that the first and the last job are logged too.
            context=self._context,
        )
        return RunnerPool(f"{self._prefix}-pool-{key}", args, self._child)
