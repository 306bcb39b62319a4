"""How a controller signs in to GitHub."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi
import pulumi_kubernetes as k8s

from eks_runners.addons.namespace import Namespace
from eks_runners.aws.existing import read_secret
from eks_runners.errors import UserError
from eks_runners.settings import GitHub, names, read_private_key, read_token
from eks_runners.spec.stack import StackSpec

DIGEST_ANNOTATION = "eks-runners/credential"
"""Controllers and listeners read the credential once. A new digest in their pod template restarts them."""


@dataclass(frozen=True, kw_only=True)
class GitHubCredential:
    secret: pulumi.Input[str] = field(repr=False)
    """The App's private key as PEM or, without the two ids, a token."""
    app_id: str | None = None
    installation_id: str | None = None

    def __post_init__(self) -> None:
        if bool(self.app_id) != bool(self.installation_id):
            raise UserError(
                "GitHubCredential: an App needs app_id and installation_id; give both, or neither for a token"
            )

    @property
    def _entries(self) -> dict[str, pulumi.Input[str]]:
        if not self.app_id:
            return {"github_token": self.secret}
        return {
            "github_app_id": str(self.app_id),
            "github_app_installation_id": str(self.installation_id),
            "github_app_private_key": self.secret,
        }

    @property
    def digest(self) -> pulumi.Output[str]:
        """Changes with the credential and tells nothing about it, so a preview can show a rotation."""
        joined = pulumi.Output.concat(*self._entries.values())
        return pulumi.Output.unsecret(joined.apply(lambda text: names.digest(text, 16)))

    def publish(
        self, name: str, namespace: Namespace, secret_name: str, more: Mapping[str, str] | None = None
    ) -> k8s.core.v1.Secret:
        """Writes the Secret directly: through Helm, a long id would become a float."""
        # Not `stringData`: a key removed from there stays in the Secret, and an old token would beat a new App.
        data = {
            key: pulumi.Output.secret(value).apply(lambda text: base64.b64encode(str(text).encode()).decode())
            for key, value in {**self._entries, **(more or {})}.items()
        }
        return k8s.core.v1.Secret(
            f"{name}-{secret_name}", metadata=namespace.metadata(secret_name), data=data, opts=namespace.child()
        )


def read_credentials(stack: StackSpec, opts: pulumi.InvokeOptions) -> dict[GitHub, GitHubCredential]:
    """Every credential that the stack uses, with its value from Pulumi's secrets or from Secrets Manager."""

    def value(github: GitHub) -> str:
        if github.secrets_manager is None:
            return stack.settings.secrets[str(github.secret_key)].get_secret_value()
        try:
            return (read_private_key if github.app_id else read_token)(read_secret(github.secrets_manager, opts))
        except ValueError as error:
            raise UserError(
                f"github.secretsManager: the value of {github.secrets_manager!r} {error}; "
                "store the private key or the token alone, as plain text"
            ) from None

    return {
        github: GitHubCredential(
            secret=pulumi.Output.secret(value(github)), app_id=github.app_id, installation_id=github.installation_id
        )
        for github in dict.fromkeys(github for _, github in stack.credentials())
    }
