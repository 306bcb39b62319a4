"""An IAM role together with its policies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from eks_runners.aws.context import AwsContext
from eks_runners.iam.documents import Json
from eks_runners.iam.trust import service_trust


@dataclass(frozen=True)
class RoleWithPolicies:
    role: aws.iam.Role
    ready: Sequence[pulumi.Resource]
    """The role and its policies. The role's ARN alone does not wait for them, nor keep them during a destroy."""


def create_role(
    name: str,
    parent: pulumi.Resource,
    context: AwsContext,
    *,
    role_name: str | None,
    trust: pulumi.Input[Json],
    policy_arns: Mapping[str, pulumi.Input[str]],
    policy: pulumi.Input[Json] | None = None,
    first_description: pulumi.Input[str] | None = None,
) -> RoleWithPolicies:
    """`first_description` is written once and then kept, whatever later runs pass."""
    child = pulumi.ResourceOptions(parent=parent)
    role = aws.iam.Role(
        f"{name}-role",
        name=role_name,
        description=first_description,
        path=context.role_path,
        permissions_boundary=context.permissions_boundary,
        assume_role_policy=pulumi.Output.json_dumps(trust, sort_keys=True),
        tags=context.tags,
        opts=pulumi.ResourceOptions(
            parent=parent, ignore_changes=None if first_description is None else ["description"]
        ),
    )
    ready: list[pulumi.Resource] = [role]
    for key, arn in policy_arns.items():
        ready.append(attach_policy(f"{name}-{key}", role, arn, child))
    if policy is not None:
        text = pulumi.Output.json_dumps(policy, sort_keys=True)
        ready.append(aws.iam.RolePolicy(f"{name}-policy", name="grants", role=role.name, policy=text, opts=child))
    return RoleWithPolicies(role, ready)


def attach_policy(
    name: str, role: aws.iam.Role, arn: pulumi.Input[str], opts: pulumi.ResourceOptions
) -> aws.iam.RolePolicyAttachment:
    """Keep `name` for as long as the ARN stays: a rename attaches the policy again, and then detaches it."""
    return aws.iam.RolePolicyAttachment(name, role=role.name, policy_arn=arn, opts=opts)


def create_node_role(name: str, parent: pulumi.Resource, context: AwsContext, role_name: str) -> RoleWithPolicies:
    """Lets a node join and pull images, and no more: a privileged pod can take this role."""
    policies = context.account(parent).managed_policies(
        "AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"
    )
    trust = service_trust("ec2.amazonaws.com")
    return create_role(name, parent, context, role_name=role_name, trust=trust, policy_arns=policies)
