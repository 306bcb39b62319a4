"""cert-manager, which issues the certificate of the community controller's webhook."""

from dataclasses import dataclass

import pulumi

from eks_runners import charts
from eks_runners.addons.helm import ChartArgs, install
from eks_runners.addons.namespace import Namespace
from eks_runners.features.egress import mirrored
from eks_runners.k8s.fields import requests
from eks_runners.k8s.merging import merge


@dataclass(frozen=True, kw_only=True)
class CertManagerArgs(ChartArgs):
    keep_crds: bool = True
    """Leaves the CRDs behind on removal. Deleting them deletes every Certificate in the cluster."""


class CertManager(pulumi.ComponentResource):
    """Its release completes only once its webhook has accepted a request, so whatever waits for it can use it."""

    def __init__(self, name: str, args: CertManagerArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("eks-runners:index:CertManager", name, None, args.placement.on_its_cluster(opts))
        namespace = Namespace(name, self, "cert-manager", after=args.placement.ready)
        pod = args.placement.pod_fields | {"resources": requests("10m", "64Mi")}
        values = {
            **pod,
            "crds": {"enabled": True, "keep": args.keep_crds},
            "global": {"leaderElection": {"namespace": namespace.name}},
            "webhook": pod,
            "cainjector": pod,
            "startupapicheck": pod | {"enabled": True},  # The post-install hook that proves the webhook answers.
        }
        if args.egress.mirrors.registry:
            values["imageRegistry"] = mirrored(args.egress, "quay.io")
        self.release = install(
            f"{name}-release",
            charts.CERT_MANAGER,
            version=args.version,
            namespace=namespace.name,
            values=merge(values, args.helm_values),
            egress=args.egress,
            opts=namespace.child(),
        )
        self.register_outputs({})
