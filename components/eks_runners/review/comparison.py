"""Works out a change from two runs on mocks, where no provider says what would be replaced."""

from collections.abc import Collection

from eks_runners.graph import Graph, Resource
from eks_runners.review.change import Change, Step
from eks_runners.review.values import CLUSTER, NODE_GROUP, RELEASE, ROLE, differences, leaves

# The inputs that the components set and whose change replaces a resource. A test asks the AWS provider about each of
# its own. Those of Kubernetes follow `diff.go`, `helm_release.go` and `DiffConfig` in pulumi-kubernetes.
REPLACING = {
    CLUSTER: "name roleArn",
    NODE_GROUP: "amiType capacityType clusterName instanceTypes launchTemplate.id nodeGroupNamePrefix nodeRoleArn "
    "subnetIds",
    ROLE: "name path",
    "aws:cloudwatch/eventRule:EventRule": "name",
    "aws:cloudwatch/eventTarget:EventTarget": "rule targetId",
    "aws:cloudwatch/logGroup:LogGroup": "name",
    "aws:ec2/eip:Eip": "domain",
    "aws:ec2/natGateway:NatGateway": "allocationId subnetId",
    "aws:ec2/route:Route": "destinationCidrBlock routeTableId",
    "aws:ec2/routeTable:RouteTable": "vpcId",
    "aws:ec2/routeTableAssociation:RouteTableAssociation": "subnetId",
    "aws:ec2/securityGroup:SecurityGroup": "description vpcId",
    "aws:ec2/subnet:Subnet": "availabilityZone availabilityZoneId cidrBlock vpcId",
    "aws:ec2/vpc:Vpc": "cidrBlock",
    "aws:ec2/vpcEndpoint:VpcEndpoint": "serviceName vpcEndpointType vpcId",
    "aws:eks/accessEntry:AccessEntry": "clusterName principalArn type",
    "aws:eks/accessPolicyAssociation:AccessPolicyAssociation": "accessScope clusterName policyArn principalArn",
    "aws:eks/addon:Addon": "addonName clusterName",
    "aws:iam/instanceProfile:InstanceProfile": "name path",
    "aws:iam/openIdConnectProvider:OpenIdConnectProvider": "url",
    "aws:iam/rolePolicy:RolePolicy": "name role",
    "aws:iam/rolePolicyAttachment:RolePolicyAttachment": "policyArn role",
    "aws:sqs/queue:Queue": "name",
    "aws:sqs/queuePolicy:QueuePolicy": "queueUrl",
    "aws:vpc/securityGroupEgressRule:SecurityGroupEgressRule": "securityGroupId",
    "aws:vpc/securityGroupIngressRule:SecurityGroupIngressRule": "securityGroupId",
    RELEASE: "name namespace",
    "kubernetes:apps/v1:DaemonSet": "spec.selector",
    "kubernetes:batch/v1:Job": "spec.template",
    "kubernetes:rbac.authorization.k8s.io/v1:RoleBinding": "roleRef",
    "kubernetes:storage.k8s.io/v1:StorageClass": "parameters provisioner",
    "pulumi:providers:kubernetes": "clusterIdentifier",
}
_HOLDS_CREDENTIAL = {"Secret": "data", "Release": "values"}


def compare(
    before: Graph, after: Graph, *, rotated: Collection[str] = (), moved: bool = False, notes: tuple[str, ...] = ()
) -> Change:
    """The steps that the engine would probably take from one graph to the other.

    `rotated` are the Secrets and releases, by URN, whose credential differs.
    `moved` says that the region or account differs.
    """
    old, new = ({r.urn: r for r in graph if _is_counted(r)} for graph in (before, after))
    steps = {urn: Step("delete", old[urn], None) for urn in old.keys() - new.keys()}
    steps |= {urn: Step("create", None, new[urn]) for urn in new.keys() - old.keys()}
    changed = {urn: _changed_paths(old[urn], new[urn]) for urn in old.keys() & new.keys()}
    held = {urn: _held(new[urn], after) for urn in changed}

    # Mocks derive ids from names, so a replacement has to be passed on to whatever holds one of its outputs.
    stale: set[object] = set()
    pending = True
    while pending:
        pending = False
        for urn in changed.keys() - steps.keys():
            resource = new[urn]
            changed[urn] |= {path for path, value in held[urn].items() if value in stale}
            reasons = [key for key in _replacing(resource) if any(_overlap(key, path) for path in changed[urn])]
            if reasons or resource.provider in stale or (moved and resource.type.startswith("aws:")):
                steps[urn] = Step("replace", old[urn], resource, tuple(reasons) or ("provider",))
                stale |= _renewed(resource)
                pending = True

    for urn in changed.keys() - steps.keys():
        if keys := {path.partition(".")[0] for path in changed[urn]} | (
            {_HOLDS_CREDENTIAL[new[urn].kind]} if urn in rotated else set()
        ):
            steps[urn] = Step("update", old[urn], new[urn], tuple(sorted(keys)))
    unchanged = len(changed.keys() - steps.keys())
    return Change(before=before, after=after, steps=dict(sorted(steps.items())), unchanged=unchanged, notes=notes)


def _is_counted(resource: Resource) -> bool:
    return not resource.is_component and resource.type != "eks:index:Cluster"  # Its child stands for it.


def _changed_paths(old: Resource, new: Resource) -> set[str]:
    ignored = new.options.get("ignoreChanges", ())
    paths = (".".join(path) for path in differences(old.inputs, new.inputs))
    return {path for path in paths if not any(key == "*" or f"{path}.".startswith(f"{key}.") for key in ignored)}


def _held(resource: Resource, graph: Graph) -> dict[str, str]:
    """The inputs that could be another resource's output, by path."""
    held = {".".join(path): value for path, value in leaves(resource.inputs) if isinstance(value, str)}
    if resource.type == CLUSTER and (parent := graph.by_urn.get(resource.parent or "")):
        held["roleArn"] = parent.inputs.get("serviceRole", "")  # pulumi-eks is given the role itself.
    return held


def _replacing(resource: Resource) -> list[str]:
    any_object = ["metadata.name", "metadata.namespace"] if resource.type.startswith("kubernetes:") else []
    return [*REPLACING.get(resource.type, "").split(), *any_object, *resource.options.get("replaceOnChanges", ())]


def _renewed(resource: Resource) -> set[object]:
    """The values by which others refer to a resource, and which would not outlive it."""
    given = {value for _, value in leaves(resource.inputs) if isinstance(value, str)}
    made = {value for _, value in leaves(resource.outputs) if isinstance(value, str)} - given - {resource.name}
    # A fixed name is freed first, which takes down whatever was made under it.
    named = {resource.inputs.get("name")} - {None} if resource.type in (CLUSTER, ROLE) else set()
    return {resource.urn, *made, *named}


def _overlap(first: str, second: str) -> bool:
    return first == "*" or f"{first}.".startswith(f"{second}.") or second.startswith(f"{first}.")
