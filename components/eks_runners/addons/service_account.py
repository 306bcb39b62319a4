"""A ServiceAccount that stands for an IAM role."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_kubernetes as k8s

from eks_runners.features.identity import TOKEN_SECONDS
from eks_runners.iam.trust import STS_AUDIENCE, ServiceAccountRef


@dataclass(frozen=True, kw_only=True)
class AnnotatedServiceAccountArgs:
    account: ServiceAccountRef
    """The same value that the role's `service_accounts` holds."""
    role_arn: pulumi.Input[str]
    """The role that its pods get."""
    audience: str = STS_AUDIENCE
    """The same value as the role's."""
    after: Sequence[pulumi.Resource] = ()
    """The namespace, and `IrsaRole.ready` so that no pod starts before the role has its policies."""


class AnnotatedServiceAccount(pulumi.ComponentResource):
    """Created with its annotations in one step, so that no pod can see it without them."""

    def __init__(
        self, name: str, args: AnnotatedServiceAccountArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("eks-runners:index:AnnotatedServiceAccount", name, None, opts)
        annotations = {
            "eks.amazonaws.com/role-arn": args.role_arn,
            "eks.amazonaws.com/audience": args.audience,
            "eks.amazonaws.com/sts-regional-endpoints": "true",  # An STS interface endpoint serves only that name.
            "eks.amazonaws.com/token-expiration": str(TOKEN_SECONDS),
        }
        self.service_account = k8s.core.v1.ServiceAccount(
            f"{name}-account",
            metadata={"name": args.account.name, "namespace": args.account.namespace, "annotations": annotations},
            opts=pulumi.ResourceOptions(parent=self, depends_on=args.after),
        )
        self.register_outputs({"subject": args.account.subject})
