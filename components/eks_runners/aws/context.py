"""What the AWS components share: the account that they deploy to, and its rules for tags and roles."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi
import pulumi_aws as aws

from eks_runners.iam.documents import managed_policy


@dataclass(frozen=True, kw_only=True)
class Account:
    partition: pulumi.Output[str]
    region: pulumi.Output[str]
    account_id: pulumi.Output[str]
    caller_arn: pulumi.Output[str]
    """Who is running Pulumi. Never an input without `ignore_changes`, or a preview would differ by caller."""

    def managed_policies(self, *names: str) -> dict[str, pulumi.Input[str]]:
        """The ARNs of policies that AWS manages, keyed as `policy_arns` arguments are."""

        def arn(name: str) -> pulumi.Output[str]:
            return self.partition.apply(lambda partition: managed_policy(partition, name))

        return {name.rpartition("/")[2]: arn(name) for name in names}


@dataclass(kw_only=True)
class AwsContext:
    """Give one instance to all components that share an AWS provider, and the account is looked up once."""

    tags: Mapping[str, str] = field(default_factory=dict)
    """For everything that takes tags, the nodes' instances and disks included."""
    role_path: str = "/"
    """The IAM path of every role."""
    permissions_boundary: str | None = None
    """The ARN of the policy that bounds every role."""
    _account: Account | None = field(default=None, init=False, repr=False)

    def account(self, parent: pulumi.Resource) -> Account:
        """The account that `parent`'s AWS provider deploys to."""
        if self._account is None:
            opts = pulumi.InvokeOptions(parent=parent)
            caller = aws.get_caller_identity_output(opts=opts)
            self._account = Account(
                partition=aws.get_partition_output(opts=opts).partition,
                region=aws.get_region_output(opts=opts).region,
                account_id=caller.account_id,
                caller_arn=caller.arn,
            )
        return self._account

    def tagged(self, parent: pulumi.Resource, tags: Mapping[str, str]) -> "AwsContext":
        """The same context with more tags."""
        self.account(parent)  # So that the copy need not look it up again.
        more = copy.copy(self)
        more.tags = {**self.tags, **tags}
        return more

    def named(self, name: str) -> dict[str, str]:
        """The tags, with the `Name` that the EC2 console shows."""
        return {"Name": name, **self.tags}
