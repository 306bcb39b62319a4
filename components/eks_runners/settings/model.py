"""The typed model of a stack's settings. Its docstrings are the reference in the docs and in the JSON Schema."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr

from eks_runners import charts
from eks_runners.settings import aws_values as amazon
from eks_runners.settings import github_values as hub
from eks_runners.settings import values
from eks_runners.settings.base import Model
from eks_runners.settings.github_values import Scope
from eks_runners.settings.pem import read_certificates
from eks_runners.settings.readers import Flag, FreeForm, Listed, Read, Text, choice, flag, mapping, matching, url, whole
from eks_runners.settings.values import Bytes, Cpu, Image, ObjectName, Quantity, chart_version

NAMESPACE = "eks-runners:"
MAX_RUNNERS = 10_000
_DAYS = {day[:3]: day for day in ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")}
Day = Annotated[
    Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"], choice(*_DAYS, **{day: key for key, day in _DAYS.items()})
]
Runners = Annotated[int, whole(0, MAX_RUNNERS)]
Labels = Annotated[tuple[hub.Label, ...], Listed(same=str.lower)]
Arch = Annotated[Literal["amd64", "arm64"], choice("amd64", "arm64", x64="amd64", x86_64="amd64", aarch64="arm64")]
Capacity = Annotated[Literal["on-demand", "spot"], choice("on-demand", "spot")]
InstanceTypes = Annotated[tuple[amazon.InstanceType, ...], Listed()]
NodeCount = Annotated[int, whole(1, 450)]


class GitHub(Model):
    """How a controller signs in to GitHub: as an App, or with a token when no id is given."""

    app_id: hub.AppId | None = None
    """The App's id. Scale sets also take its client id."""
    installation_id: hub.InstallationId | None = None
    """The id of the App's installation, or the URL of the installation's settings."""
    secret: Annotated[str, Read(hub.read_secret_key)] | None = None
    """The top-level secret key that holds the private key or token. Default: `githubPrivateKey` or `githubToken`."""
    secrets_manager: amazon.SecretId | None = None
    """The name or ARN of a Secrets Manager secret whose value is the private key or token, instead of `secret`."""
    server: Annotated[str, Read(hub.read_server)] | None = None
    """The GitHub Enterprise Server or `ghe.com` host that scopes without a host refer to."""

    @property
    def secret_key(self) -> str | None:
        """The key in `Settings.secrets`, or None when Secrets Manager holds the value."""
        if self.secrets_manager:
            return None
        return self.secret or ("githubPrivateKey" if self.app_id else "githubToken")


class Grants(Model):
    """What a pool's jobs may do in AWS."""

    ecr_pull: Annotated[tuple[amazon.EcrRepository, ...], Listed()] = ()
    """ECR repositories to pull from: names in this account and region, or ARNs. `*` is a wildcard."""
    ecr_push: Annotated[tuple[amazon.EcrRepository, ...], Listed()] = ()
    """ECR repositories to push to and pull from. The repositories are not created."""
    s3_read: Annotated[tuple[amazon.S3Location, ...], Listed()] = ()
    """`bucket` or `bucket/prefix` to list and read."""
    s3_write: Annotated[tuple[amazon.S3Location, ...], Listed()] = ()
    """`bucket` or `bucket/prefix` to list, read, write and delete in."""
    secrets_read: Annotated[tuple[amazon.SecretPattern, ...], Listed()] = ()
    """Secrets Manager secrets to read: names in this account and region, or full ARNs."""
    assume_roles: Annotated[tuple[amazon.RolePattern, ...], Listed()] = ()
    """ARNs of roles that jobs may assume."""
    policy_arns: Annotated[tuple[amazon.PolicyArn, ...], Listed()] = ()
    """ARNs of managed policies to attach."""
    statements: Annotated[tuple[amazon.Statement, ...], Listed()] = ()
    """IAM policy statements, as IAM spells them. `Effect` defaults to `Allow`."""
    role_arn: amazon.RoleArn | None = None
    """A role made elsewhere, instead of the grants above."""
    revoke_sessions_before: Annotated[str, Read(values.read_time)] | None = None
    """Denies everything to sessions issued before this time, such as `"2026-01-31T09:00:00Z"`."""
    allow_all_repositories: Flag = False
    """Lets an organization or enterprise pool have AWS rights without a runner `group`."""


class JobSize(Model):
    """The size of a job's pod in kubernetes mode."""

    cpu: Cpu = Quantity("1")
    """Cores for the job's container."""
    memory: Bytes = Quantity("2Gi")
    """Memory for the job's container."""


class Docker(Model):
    """The Docker daemon of a `dind` pool."""

    image: Image | None = None
    """The daemon's image. Default: a pinned `docker:<version>-dind`."""
    cpu: Cpu = Quantity("500m")
    """Cores for the daemon and the containers that it starts."""
    memory: Bytes = Quantity("1Gi")
    """Memory for the daemon and the containers that it starts."""
    mtu: Annotated[int, whole(576, 9216)] | None = None
    """The MTU of every Docker network. Set it where the pod network's is below 1500."""


class WorkingHours(Model):
    """A higher minimum for part of the week."""

    min: Runners
    """Runners kept ready during these hours."""
    hours: Annotated[str, Read(values.read_hours)] = "08:00-18:00"
    """`HH:MM-HH:MM`. An end before the start means the next day."""
    days: Annotated[tuple[Day, ...], Listed(if_empty="name a day")] = ("mon", "tue", "wed", "thu", "fri")
    """The days on which the hours start."""
    utc_offset: Annotated[str, Read(values.read_utc_offset)] = "+00:00"
    """The offset of `hours`. The controller knows no time zones, so the hours do not follow daylight saving."""


class RunnerSize(Model):
    """Another label of a pool, with the pool's role. What it leaves out is as on the pool, unless it says otherwise."""

    cpu: Cpu | None = None
    """Cores for each runner."""
    memory: Bytes | None = None
    """Memory for each runner."""
    disk: Bytes | None = None
    """Disk for each runner's workspace."""
    job: JobSize | None = None
    """Keys of the pool's `job`."""
    docker: Docker | None = None
    """Keys of the pool's `docker`."""
    arch: Arch | None = None
    """The nodes' processor architecture."""
    capacity: Capacity | None = None
    """How nodes are bought."""
    instance_types: InstanceTypes | None = None
    """The EC2 types that nodes may have."""
    node_count: NodeCount | None = None
    """The size of its own managed node group. Default: enough for `max` runners."""
    node_selector: values.NodeLabels | None = None
    """Chooses among an existing cluster's own nodes, in place of the pool's selector."""
    min: Runners = 0
    """Runners kept ready when no job is waiting. The pool's `min` does not apply."""
    max: Runners | None = None
    """The most runners of this size at once."""
    paused: Flag = False
    """Takes no new jobs. Pausing the pool pauses every size."""
    working_hours: WorkingHours | None = None
    """As the pool's `workingHours`, which do not apply."""
    labels: Labels = ()
    """More labels that this size answers to. The pool's `labels` do not apply."""


class Pool(Model):
    """Runners that share a scope, a `runs-on` label and an IAM role."""

    scope: Annotated[Scope, Read(hub.read_scope)]
    """The repository (`acme/widgets`), organization (`acme`) or enterprise (`enterprises/acme`), or its URL."""
    controller: Annotated[
        Literal["community", "scale-set"],
        choice("community", "scale-set", summerwind="community", scale_sets="scale-set"),
    ] = "community"
    """Which of ARC's two controllers runs the pool."""
    containers: Annotated[
        Literal["dind", "kubernetes", "none"],
        choice("dind", "kubernetes", "none", docker_in_docker="dind", k8s="kubernetes"),
    ] = "dind"
    """How jobs run containers: in a privileged Docker daemon beside the runner, as pods, or not at all."""
    min: Runners = 0
    """Runners kept ready when no job is waiting."""
    max: Runners = 10
    """The most runners at once."""
    paused: Flag = False
    """Takes no new jobs."""
    runs_on: hub.Label | None = None
    """The label that workflows ask for. Default: `<stack>-<pool>`."""
    labels: Labels = ()
    """More labels that the runners answer to."""
    group: hub.Group | None = None
    """An existing runner group of the organization or enterprise. It decides which repositories may use the pool."""
    watch_repositories: Annotated[tuple[hub.RepositoryName, ...], Listed(same=str.lower)] = ()
    """Bare names of the repositories that the community autoscaler polls. It restricts nothing."""
    working_hours: WorkingHours | None = None
    """A higher minimum for part of the week, on a community pool."""
    max_job_minutes: Annotated[int, whole(1, 7200)] = 360
    """How long removing a pool or replacing a node waits for a running job."""
    github: GitHub | None = None
    """Credentials for this pool alone, with the keys of `github`. An `installationId` alone uses the stack's App."""
    aws: Grants = Field(default_factory=Grants)
    """What the pool's jobs may do in AWS. Any branch or pull request of an admitted repository gets these rights."""
    cpu: Cpu = Quantity("1")
    """Cores for each runner."""
    memory: Bytes = Quantity("2Gi")
    """Memory for each runner."""
    disk: Bytes = Quantity("20Gi")
    """Disk for each runner's workspace."""
    job: JobSize = Field(default_factory=JobSize)
    """The size of a job's pod, with `containers: kubernetes`."""
    docker: Docker = Field(default_factory=Docker)
    """The Docker daemon, with `containers: dind`."""
    image: Image | None = None
    """The runner's image. Default: the controller's own, which has no AWS CLI."""
    fs_group: Annotated[int, whole(1, 2**31 - 1)] | None = None
    """The id of the image's runner user. Default: 1001, or 1000 for the community Ubuntu 20.04 images."""
    env: values.Variables = Field(default_factory=dict)
    """Environment variables of the runner and of kubernetes-mode job pods. Every job can read them."""
    arch: Arch = "amd64"
    """The nodes' processor architecture."""
    capacity: Capacity = "on-demand"
    """How nodes are bought. Under Karpenter, spot falls back to on-demand."""
    instance_types: InstanceTypes = ()
    """The EC2 types that nodes may have. Default: chosen to hold a runner."""
    node_count: NodeCount | None = None
    """The size of the pool's managed node group. Default: enough for `max` runners."""
    node_selector: values.NodeLabels = Field(default_factory=dict)
    """Chooses among an existing cluster's own nodes."""
    sizes: Annotated[dict[str, RunnerSize], BeforeValidator(mapping)] = Field(default_factory=dict)
    """More labels by name, each `<runsOn>-<name>`, that share the pool's role, namespace and credential."""
    tags: Annotated[dict[str, str], amazon.TAGS] = Field(default_factory=dict)
    """Tags for the pool's role, instances and volumes. They are merged over the stack's."""
    pod: FreeForm = Field(default_factory=dict)
    """Merged over the runner's pod template (`metadata`, `spec`)."""
    helm_values: FreeForm = Field(default_factory=dict)
    """Merged over a scale set's chart values."""


class ExistingNetwork(Model):
    """A VPC made elsewhere."""

    vpc_id: amazon.VpcId
    """The VPC, with DNS support and DNS host names on."""
    subnet_ids: Annotated[tuple[amazon.SubnetId, ...], Listed()]
    """Subnets in two zones or more, with a way out to the internet."""


class NetworkSettings(Model):
    """The VPC of a cluster that the stack creates."""

    cidr: Annotated[str, Read(amazon.read_vpc_cidr)] = "10.64.0.0/16"
    """The VPC's range. It is cut into eight equal subnets, and each zone's nodes get one."""
    zones: Annotated[int | tuple[str, ...], Read(amazon.read_zones, type=["integer", "array", "string"])] = 2
    """A count (2 to 4), or zone names or zone ids."""
    nat: Annotated[Literal["single", "per-zone", "none"], choice("single", "per-zone", "none")] = "single"
    """NAT gateways. With `none`, nodes have public addresses and their security group keeps the internet out."""
    endpoints: Annotated[
        tuple[Annotated[str, matching(r"[a-z0-9][a-z0-9.-]{0,200}", "a service such as sts or ecr.api")], ...], Listed()
    ] = ()
    """Services that get an interface endpoint, such as `sts` or `ecr.api`, or full service names."""
    existing: ExistingNetwork | None = None
    """A VPC made elsewhere, instead of the keys above."""


class ExistingKarpenter(Model):
    """The Karpenter that an existing cluster runs."""

    node_class: ObjectName
    """The EC2NodeClass that the pools' NodePools use."""


class ExistingScaleSetController(Model):
    """The scale-set controller that an existing cluster runs."""

    namespace: ObjectName
    """The controller's namespace."""
    service_account: ObjectName
    """The controller's ServiceAccount."""
    version: Annotated[str, chart_version(charts.SCALE_SET.version)]
    """The controller's version. It deletes scale sets of any other minor version."""


class ExistingCluster(Model):
    """A cluster made elsewhere: `name` for EKS, `issuer` and `context` for any other."""

    name: Annotated[str, matching(r"[A-Za-z0-9][\w-]{0,99}", "the EKS cluster's name, not its ARN")] | None = None
    """The name of an EKS cluster in the stack's account and region."""
    issuer: Annotated[str, Read(amazon.read_issuer)] | None = None
    """The public issuer of the ServiceAccount tokens of a cluster that is not EKS."""
    audience: Annotated[str, matching(r"[\w.:/@-]{1,255}", "an audience such as sts.amazonaws.com")] = (
        "sts.amazonaws.com"
    )
    """The audience of the tokens that pods present to STS."""
    context: Text | None = None
    """The kubeconfig context that reaches a cluster that is not EKS."""
    oidc_provider_arn: amazon.ProviderArn | None = None
    """The IAM OIDC provider that the cluster already has."""
    create_oidc_provider: Flag | None = None
    """Creates the IAM OIDC provider. Default: true for a cluster that is not EKS, unless `oidcProviderArn` is given."""
    node_security_group_ids: Annotated[tuple[amazon.SecurityGroupId, ...], Listed()] = ()
    """The nodes' security groups, which get the webhook rule."""
    storage_class: ObjectName | None = None
    """For the work volumes of kubernetes-mode pools."""
    cert_manager: Flag = False
    """The cluster has cert-manager: use it."""
    community_controller: Flag = False
    """The cluster has the community controller: use it."""
    scale_set_controller: ExistingScaleSetController | None = None
    """The cluster has the scale-set controller: use it."""
    karpenter: ExistingKarpenter | None = None
    """The cluster has Karpenter: give each pool a NodePool."""

    @property
    def creates_oidc_provider(self) -> bool:
        if self.create_oidc_provider is None:
            return self.name is None and self.oidc_provider_arn is None
        return self.create_oidc_provider


class ClusterSettings(Model):
    """The EKS cluster that the stack creates, or a cluster made elsewhere."""

    never_empty = ("publicAccessCidrs",)

    version: Annotated[str, Read(values.read_kubernetes_version, type=["string", "number"])] = "1.36"
    """The Kubernetes version, in quotes."""
    admins: Annotated[tuple[Annotated[str, Read(amazon.read_admin)], ...], Listed()] = ()
    """ARNs of the roles that administer the cluster."""
    endpoint: Annotated[Literal["public", "private"], choice("public", "private")] = "public"
    """Whether the Kubernetes API can be reached from outside the VPC."""
    public_access_cidrs: Annotated[
        tuple[amazon.Cidr, ...], Listed(if_empty="list who may connect, or write endpoint: private for nobody")
    ] = ("0.0.0.0/0",)
    """Who may reach the public endpoint. It must include whoever runs Pulumi."""
    private_access_cidrs: Annotated[tuple[amazon.Cidr, ...], Listed()] = ()
    """Networks, beside the nodes, that may reach the private endpoint."""
    nodes: Annotated[Literal["karpenter", "managed"], choice("karpenter", "managed")] = "karpenter"
    """Where runners' nodes come from: Karpenter, as jobs need them, or a managed group of fixed size for each pool."""
    system_instance_type: amazon.InstanceType = "t4g.medium"
    """The type of the controllers' nodes, with 4 GiB or more."""
    cni_version: amazon.AddonVersion | None = None
    """The version of the `vpc-cni` add-on. Default: the one that EKS recommends for `version`."""
    log_retention_days: amazon.RetentionDays = 30
    """How long CloudWatch keeps the control plane's logs."""
    protect: Flag = False
    """Makes `pulumi destroy`, and any change that would replace the cluster, fail."""
    existing: ExistingCluster | None = None
    """A cluster made elsewhere, instead of the keys above, `network` and `ci`."""


class Ci(Model):
    """The roles that run Pulumi in CI."""

    preview_role: amazon.RoleArn | None = None
    """The role that previews pull requests. It may read the cluster."""
    deploy_role: amazon.RoleArn | None = None
    """The role that deploys. It administers the cluster."""


class Iam(Model):
    """What every role of the stack gets."""

    path: amazon.IamPath = "/"
    """The IAM path of every role."""
    permissions_boundary: amazon.PolicyArn | None = None
    """The ARN of the policy that bounds every role."""


class Mirrors(Model):
    """Where images, charts and CRDs come from when their own hosts cannot be reached."""

    registry: (
        Annotated[
            str,
            matching(
                r"[A-Za-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)*",
                "a registry's host and path, such as registry.example.com/mirror",
                lambda registry: registry.removeprefix("https://").rstrip("/"),
            ),
        ]
        | None
    ) = None
    """Default images are pulled from `<registry>/<original host>/<original path>`."""
    docker: Annotated[str, url("https", "http")] | None = None
    """The URL of a Docker Hub mirror for dind."""
    charts: Annotated[str, url("oci", "https")] | None = None
    """An `oci://` or `https://` repository that holds every chart."""
    crds: Annotated[str, url("https", "http")] | None = None
    """A URL that serves `<chart>/<version>/crds/<file>`."""


class Egress(Model):
    """The company's way out, for controllers, listeners, runners and dind alike."""

    proxy: Annotated[str, url("http", "https")] | None = None
    """An HTTP proxy's URL, without credentials."""
    no_proxy: Annotated[
        tuple[Annotated[str, matching(r"[\w.*:/\[\]-]{1,255}", "a host, a .domain or a range")], ...], Listed()
    ] = ()
    """More hosts, domains and ranges that are reached without the proxy."""
    ca_bundle: Annotated[str, Read(read_certificates)] | None = None
    """Extra CA certificates, as PEM."""
    mirrors: Mirrors = Field(default_factory=Mirrors)
    """Mirrors of images, charts and CRDs."""


class Logs(Model):
    """Keeps runner logs in CloudWatch."""

    retention_days: amazon.RetentionDays = 30
    """How long CloudWatch keeps them."""


class Versions(Model):
    """The charts' versions."""

    community: Annotated[str, chart_version(charts.COMMUNITY.version)] = charts.COMMUNITY.version
    """The community controller's chart, whose version is not the controller's."""
    scale_set: Annotated[str, chart_version(charts.SCALE_SET.version)] = charts.SCALE_SET.version
    """The charts of the scale-set controller and of every scale set."""
    cert_manager: Annotated[str, chart_version(charts.CERT_MANAGER.version)] = charts.CERT_MANAGER.version
    """cert-manager's chart."""
    karpenter: Annotated[str, chart_version(charts.KARPENTER.version)] = charts.KARPENTER.version
    """The charts of Karpenter and of its CRDs."""


class HelmValues(Model):
    """Values merged over those that the stack gives each chart."""

    community: FreeForm = Field(default_factory=dict)
    """For the community controller."""
    scale_set_controller: FreeForm = Field(default_factory=dict)
    """For the scale-set controller."""
    cert_manager: FreeForm = Field(default_factory=dict)
    """For cert-manager."""
    karpenter: FreeForm = Field(default_factory=dict)
    """For Karpenter."""


def _switch(value: object) -> object:
    return ({} if flag(value) else None) if isinstance(value, bool | str) else value


class Settings(Model):
    """A whole stack."""

    # Not keys under `eks-runners:`: the reader fills these from the stack's name, its `aws:` keys and its secrets.
    stack: str
    region: Annotated[str, amazon.REGION]
    profile: Text | None = None
    assume_role: amazon.RoleArn | None = None
    secrets: dict[str, SecretStr] = Field(default_factory=dict)

    name: Annotated[
        str, matching(r"[A-Za-z]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?", "up to 63 letters, digits and -, from a letter")
    ]
    """Names the cluster and starts every role's name. Default: `eks-runners-<stack>`."""
    github: GitHub = Field(default_factory=GitHub)
    """How the controllers sign in to GitHub: as an App, or with a token when no id is given."""
    pools: Annotated[dict[str, Pool], BeforeValidator(mapping)]
    """The runner pools by name: lower-case letters, digits and `-`, 45 at most (35 in kubernetes mode)."""
    network: NetworkSettings = Field(default_factory=NetworkSettings)
    """The VPC."""
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    """The Kubernetes cluster."""
    ci: Ci = Field(default_factory=Ci)
    """The roles that run Pulumi in CI, which get access to the cluster."""
    iam: Iam = Field(default_factory=Iam)
    """What every role of the stack gets."""
    egress: Egress = Field(default_factory=Egress)
    """The company's way out, for controllers, listeners, runners and dind alike."""
    logs: Annotated[Logs | None, BeforeValidator(_switch, json_schema_input_type=Logs | bool)] = None
    """`true`, or a map, keeps runner logs in CloudWatch after the pod is gone."""
    tags: Annotated[dict[str, str], amazon.TAGS] = Field(default_factory=dict)
    """Tags for everything in AWS, Karpenter's instances included. They are merged over `aws:defaultTags`."""
    verify: Flag = True
    """`pulumi up` succeeds only once each pool has its role and its controller has reached GitHub."""
    versions: Versions = Field(default_factory=Versions)
    """The charts' versions."""
    helm_values: HelmValues = Field(default_factory=HelmValues)
    """Values merged over those that the stack gives each chart."""

    def pools_with(self, *fields: str) -> dict[str, Pool]:
        """For cross-checks of settings with problems: the pools in which these fields could be read."""
        return {name: pool for name, pool in self.pools.items() if vars(pool).keys() >= set(fields)}


DERIVED = ("stack", "region", "profile", "assumeRole", "secrets")
"""The fields of `Settings` that are not keys under `eks-runners:`."""
