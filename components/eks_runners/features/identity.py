"""How a pod gets its IAM role."""

from dataclasses import dataclass
from typing import Any

from eks_runners.iam.documents import Json
from eks_runners.iam.trust import STS_AUDIENCE
from eks_runners.k8s.fields import env_list, field_env

TOKEN_FOLDER = "/var/run/secrets/eks.amazonaws.com/serviceaccount"
TOKEN_SECONDS = 3600
TOKEN_VOLUME = "aws-iam-token"
"""The identity webhook's own name for it, so that the webhook, where there is one, adds no second."""


@dataclass(frozen=True, kw_only=True)
class WebIdentity:
    """The token volume and variables of IRSA, for writing into a pod.

    The identity webhook would add the same, but it is silently skipped when it is down or has not seen the
    ServiceAccount yet, and clusters other than EKS have none.
    """

    role_arn: Any
    """Text or an Output, as is `region`."""
    region: Any
    audience: str = STS_AUDIENCE

    @property
    def env(self) -> list[Json]:
        values = {
            "AWS_ROLE_ARN": self.role_arn,
            "AWS_WEB_IDENTITY_TOKEN_FILE": f"{TOKEN_FOLDER}/token",
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_STS_REGIONAL_ENDPOINTS": "regional",
        }
        return [*env_list(values), field_env("AWS_ROLE_SESSION_NAME", "metadata.name")]  # Leads CloudTrail to the pod.

    @property
    def mount(self) -> Json:
        return {"name": TOKEN_VOLUME, "mountPath": TOKEN_FOLDER, "readOnly": True}

    @property
    def volume(self) -> Json:
        token = {"audience": self.audience, "expirationSeconds": TOKEN_SECONDS, "path": "token"}
        return {"name": TOKEN_VOLUME, "projected": {"sources": [{"serviceAccountToken": token}]}}
