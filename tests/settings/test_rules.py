"""Settings that cannot work together are refused, and their nearest working neighbours are not."""

import pytest
import yaml

from eks_runners import charts
from eks_runners.settings import Grants, Pool
from eks_runners.spec.rules import check_pool
from eks_runners.spec.rules import pod as pod_rules
from tests.settings.support import APP, ROLE, assert_only, read, refusals, stack

SET = {"controller": "scale-set"}
PUSH = {"aws": {"ecrPush": ["widgets"]}}
KUBE = {"containers": "kubernetes"}
PLAIN = {"containers": "none"}
MANAGED = {"nodes": "managed"}
VPC = {"vpcId": "vpc-01234567", "subnetIds": ["subnet-01234567", "subnet-89abcdef"]}
EKS = {"name": "shared", "nodeSecurityGroupIds": ["sg-01234567"]}
OTHER = {"issuer": "https://oidc.example.com/ci", "context": "ci"}
PROVIDER = "arn:aws:iam::111122223333:oidc-provider/oidc.example.com/ci"
SECRET = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:ci/github-AbCdEf"
PRIVATE = {"endpoint": "private", "privateAccessCidrs": ["10.0.0.0/8"]}
THEIR_SETS = {"namespace": "arc", "serviceAccount": "arc", "version": "0.13.1"}
READ_ALL = {"Action": "secretsmanager:*", "Resource": "*"}
CACHED = "ecr-pullthroughcache/hub"
TLS = {"certificateFrom": {"configMapKeyRef": {"name": "ca", "key": "ca.crt"}}, "runnerMountPath": "/usr/ca"}


def two(first, second, **keys):
    return stack(pools={"a": {"scope": "acme/widgets", **first}, "b": {"scope": "acme/widgets", **second}}, **keys)


def named(name, **pool):
    return stack(pools={name: {"scope": "acme/widgets", "runsOn": "x", **pool}})


def existing(pool=None, base=EKS, **keys):
    return stack(pool, cluster={"existing": base | keys})


def spec(pool=None, **fields):
    return stack((pool or {}) | {"pod": {"spec": fields}})


def runner(pool=None, **fields):
    return spec(pool, containers=[{"name": "runner", **fields}])


def beside_secret(secret, **grants):
    return stack({"aws": grants}, github={"secretsManager": secret})


def many(count, **keys):
    return stack(pools={f"p{index}": {"scope": "acme/widgets", "max": 1} for index in range(count)}, **keys)


RUNNER = "pool.pod.spec.containers[0]"
REFUSED = [
    # Names and labels.
    (named("x86_64"), "pools.x86_64", "write x86-64"),
    (named("Linux-Large"), "pools.Linux-Large", "write linux-large"),
    (named("ubuntu-22.04"), 'pools["ubuntu-22.04"]', "write ubuntu-22-04"),
    (named("4core"), "pools.4core", "write pool-4core"),
    (named("a" * 46), f"pools.{'a' * 46}", "45"),
    (named("a" * 36, **KUBE), f"pools.{'a' * 36}", "35"),
    (named("a" * 45, runsOn=None, **SET), f"pools.{'a' * 45}.runsOn", "by default"),
    (stack(SET | KUBE | {"runsOn": "a" * 36}), "pool.runsOn", "35"),
    (stack(SET | {"runsOn": "Linux"}), "pool.runsOn", "write linux"),
    (stack(SET | {"runsOn": "on"}), "pool.runsOn", "text"),
    (two(SET | {"runsOn": "x"}, SET | {"runsOn": "x", "scope": "ACME/widgets"}), "pools.b.runsOn", '"a"'),
    # What a controller or a mode can honour.
    (stack({"min": 5, "max": 2}), "pool.min", "is 5 but max is 2"),
    (stack({"workingHours": {"min": 11}}), "pool.workingHours.min", "max (10)"),
    (stack({"scope": "acme"}), "pool.watchRepositories", "cannot scale from zero"),
    (stack({"scope": "enterprises/acme"}), "pool.min", "cannot scale from zero"),
    (stack({"scope": "enterprises/acme", "min": 1, "watchRepositories": "a"}), "pool.watchRepositories", "enterprise"),
    (stack({"watchRepositories": "a"}), "pool.watchRepositories", "repository scope"),
    (stack(SET | {"scope": "acme", "watchRepositories": "a"}), "pool.watchRepositories", "scale set"),
    (stack({"helmValues": {"labels": {}}}), "pool.helmValues", "use pod"),
    (stack({"job": {"cpu": 1}}), "pool.job", "containers: kubernetes"),
    (stack(KUBE | {"docker": {"mtu": 1400}}), "pool.docker", "containers: dind"),
    (stack({"group": "ci"}), "pool.group", "organizations"),
    # Rights.
    (stack(SET | PUSH | {"scope": "acme"}), "pool.group", "allowAllRepositories"),
    (stack(SET | {"scope": "acme", "group": "Default", "aws": {"roleArn": ROLE}}), "pool.group", "default group"),
    (stack({"aws": {"roleArn": ROLE, "ecrPull": "x"}}), "pool.aws.ecrPull", "roleArn"),
    (
        stack({"aws": {"roleArn": ROLE, "revokeSessionsBefore": "2026-01-01T00:00Z"}}),
        "pool.aws.revokeSessionsBefore",
        "roleArn",
    ),
    (stack({"aws": {"policyArns": [f"arn:aws:iam::aws:policy/p{n}" for n in range(11)]}}), "pool.aws.policyArns", "10"),
    (stack({"aws": {"ecrPush": [f"repository-{n}" for n in range(90)]}}), "pool.aws", "10,240"),
    (
        stack({"aws": {"statements": [READ_ALL | {"Sid": "A"}, READ_ALL | {"Sid": "A", "Effect": "Deny"}]}}),
        "pool.aws.statements[1].Sid",
        "twice",
    ),
    (beside_secret("ci/github", secretsRead="ci/github"), "pool.aws", "GitHub credential"),
    (beside_secret("ci/github", secretsRead="ci/*"), "pool.aws", "GitHub credential"),
    (beside_secret("ci/github", secretsRead=SECRET), "pool.aws", "GitHub credential"),
    (beside_secret(SECRET, secretsRead="ci/github"), "pool.aws", "GitHub credential"),
    (beside_secret(SECRET, statements=READ_ALL), "pool.aws", "GitHub credential"),
    (beside_secret(SECRET, policyArns="arn:aws:iam::aws:policy/AdministratorAccess"), "pool.aws", "GitHub credential"),
    (
        stack({"aws": {"assumeRoles": ROLE}}, **{"aws:region": "us-gov-west-1"}),
        "pool.aws.assumeRoles[0]",
        "arn:aws-us-gov:",
    ),
    (stack(tags={f"t{n}": "" for n in range(41)}), "tags", "at most 40"),
    (stack(tags={"Team": "a", "team": "b"}), "tags", "one key"),
    # Credentials.
    (stack(github={"appId": 1}), "github.installationId", "missing"),
    (stack(github={"installationId": 1}), "github.appId", "missing"),
    (stack(github={"secret": "a", "secretsManager": "b"}), "github.secret", "secretsManager"),
    (stack(github={"secret": "profile"}), "github.secret", "name of a setting"),
    (stack(github=APP | {"appId": "Iv23li0123abcd"}), "github.appId", "numeric"),
    (stack({"github": APP | {"appId": "Iv23li0123abcd"}}), "pool.github.appId", "numeric"),
    (stack(SET | {"scope": "enterprises/acme"}, github=APP), "pool.scope", "manage_runners:enterprise"),
    (two({}, {"scope": "other/widgets"}, github=APP), "pools.b.scope", "installationId"),
    (two({}, {"github": {"appId": 7, "installationId": 9}}, github=APP), "pools.b.github.secret", "App 123456's key"),
    (two({}, {"scope": "ghe.acme.com/acme/widgets"}), "pools.b.scope", "own github.secret"),
    (stack({"scope": "github.com/acme/widgets"}, github={"server": "ghe.acme.com"}), "pool.scope", "ghe.acme.com"),
    (two({"scope": "ghe.acme.com/a/b"}, {"github": {"secret": "own"}}), "pools.b.scope", "community controller"),
    # The pod.
    *(
        (spec(**{key: True}), f"pool.pod.spec.{key}", "node")
        for key in ("hostNetwork", "hostPID", "hostIPC", "nodeName")
    ),
    *((spec(**{key: "x"}), f"pool.pod.spec.{key}", "role") for key in ("serviceAccountName", "serviceAccount")),
    (spec(automountServiceAccountToken=True), "pool.pod.spec.automountServiceAccountToken", "Kubernetes rights"),
    (spec(securityContext={"fsGroup": 1}), "pool.pod.spec.securityContext.fsGroup", "pool's fsGroup"),
    *(
        (spec(**{key: None}), f"pool.pod.spec.{key}", "replace")
        for key in ("securityContext", "volumes", "nodeSelector")
    ),
    (runner(env={"A": "b"}), f"{RUNNER}.env", "write a list"),
    (runner(env=[{"name": "A", "value": 1}]), f"{RUNNER}.env[0].value", "quotes"),
    (spec(containers=[{"image": "x"}]), RUNNER, "no name"),
    (stack({"pod": {"volumes": []}}), "pool.pod.volumes", "metadata, spec"),
    (spec(SET, toleration=[]), "pool.pod.spec.toleration", "did you mean tolerations?"),
    (spec(schedulerName="x"), "pool.pod.spec.schedulerName", "RunnerDeployment"),
    (
        spec(initContainers=[{"name": "a", "image": "a", "restartPolicy": "Always"}]),
        "pool.pod.spec.initContainers[0].restartPolicy",
        "dropped",
    ),
    (spec(volumes=[{"name": "aws-iam-token"}]), "pool.pod.spec.volumes[0].name", "token"),
    *(
        (runner(volumeMounts=[{"name": "work", "mountPath": path}]), f"{RUNNER}.volumeMounts[0].mountPath", "token")
        for path in ("/var/run/secrets/eks.amazonaws.com/serviceaccount/", "/run/secrets")
    ),
    (runner(env=[{"name": "AWS_ROLE_ARN", "value": ROLE}]), f"{RUNNER}.env[0].name", "role"),
    *(
        (stack({"env": {key: "x"}}), f"pool.env.{key}", "role")
        for key in ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE")
    ),
    *(
        (stack({"env": {key: "x"}}), f"pool.env.{key}", "containers")
        for key in ("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE", "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER")
    ),
    (
        stack({"pod": {"metadata": {"labels": {"eks-runners/pool": "x"}}}}),
        "pool.pod.metadata.labels.eks-runners/pool",
        "identity",
    ),
    (spec(nodeSelector={"eks-runners/system": "true"}), "pool.pod.spec.nodeSelector.eks-runners/system", "own nodes"),
    (existing({"nodeSelector": {"kubernetes.io/arch": "arm64"}}), 'pool.nodeSelector["kubernetes.io/arch"]', "arch"),
    *(
        (spec(tolerations=[{"operator": "Exists", **key}]), "pool.pod.spec.tolerations[0]", "controllers")
        for key in ({}, {"key": "CriticalAddonsOnly"}, {"key": "eks-runners/pool"})
    ),
    (runner(PLAIN, securityContext={"privileged": True}), f"{RUNNER}.securityContext.privileged", "baseline"),
    (
        runner(PLAIN, securityContext={"capabilities": {"add": ["SYS_ADMIN"]}}),
        f"{RUNNER}.securityContext.capabilities.add[0]",
        "baseline",
    ),
    (spec(KUBE, volumes=[{"name": "a", "hostPath": {"path": "/"}}]), "pool.pod.spec.volumes[0].hostPath", "baseline"),
    (spec(containers=[{"name": "runer"}]), f"{RUNNER}.name", "name one of runner, docker"),
    (spec(SET, containers=[{"name": "docker", "image": "a"}]), f"{RUNNER}.name", "under initContainers"),
    (spec(initContainers=[{"name": "docker"}]), "pool.pod.spec.initContainers[0].name", "under containers"),
    (runner(resources={"requests": {"cpu": 64}}), f"{RUNNER}.resources.requests.cpu", "set cpu"),
    (runner({"cpu": 2}, resources={"limits": {"cpu": "1500m"}}), f"{RUNNER}.resources.limits.cpu", "request of 2"),
    (
        runner(SET | KUBE | {"memory": "4Gi", "job": {"memory": "8Gi"}}, resources={"limits": {"memory": "8Gi"}}),
        f"{RUNNER}.resources.limits.memory",
        "request of 12Gi",
    ),
    (spec(nodeSelector={"disk": "ssd"}), "pool.pod.spec.nodeSelector.disk", "instanceTypes"),
    # Helm values and versions.
    (stack(SET | {"helmValues": {"template": {}}}), "pool.helmValues.template", "use pod"),
    (stack(SET | {"helmValues": {"listenerTemplate": "x"}}), "pool.helmValues.listenerTemplate", "a map"),
    (stack(SET | {"helmValues": {"listenerTemplate": {"spec": [1]}}}), "pool.helmValues.listenerTemplate.spec", "map"),
    (stack(helmValues={"community": {"affinity": "x"}}), "helmValues.community.affinity", "a map"),
    (stack({"containers": "kubernetes", "tags": {"CSIVolumeName": "x"}}), "pool.tags.CSIVolumeName", "EBS driver"),
    (stack({"containers": "kubernetes", "tags": {"a=b": "x"}}), 'pool.tags["a=b"]', "EBS driver"),
    (stack(SET | {"helmValues": {"maxRunners": 5}}), "pool.helmValues.maxRunners", "use max"),
    (stack(helmValues={"community": {"webhookPort": 1}}), "helmValues.community.webhookPort", "agree"),
    (stack(helmValues={"community": {"image": {"tag": "v0.14.0"}}}), "helmValues.community.image.tag", "use versions"),
    (
        stack(helmValues={"scaleSetController": {"flags": {"watchSingleNamespace": "a"}}}),
        "helmValues.scaleSetController.flags.watchSingleNamespace",
        "agree",
    ),
    (stack(helmValues={"certManager": {"crds": {"enabled": False}}}), "helmValues.certManager.crds", "agree"),
    (stack(helmValues={"karpenter": {"settings": None}}), "helmValues.karpenter.settings", "replace"),
    (stack(versions={"community": "0.27.6"}), "versions.community", "chart 0.23.7"),
    (stack(versions={"community": "0.1.0"}), "versions.community", "older than v0.15.0"),
    (stack(versions={"community": "0.23.5"}), "versions.community", "CRDs"),
    (stack(versions={"certManager": "1.14.7"}), "versions.certManager", "crds.enabled"),
    (stack(versions={"karpenter": "1.12.0"}), "versions.karpenter", "1.13.0"),
    (stack(SET, versions={"scaleSet": "0.12.1"}), "versions.scaleSet", "0.13.0"),
    (stack(SET | {"labels": "a"}, versions={"scaleSet": "0.13.1"}), "pool.labels", "0.14.0"),
    (existing(SET | {"labels": "a"}, scaleSetController=THEIR_SETS), "pool.labels", "0.14.0"),
    *((stack(cluster={"version": version}), "cluster.version", "1.36") for version in ("1.31", "1.32")),
    # Nodes.
    (stack({"instanceTypes": "m7g.large"}), "pool.instanceTypes[0]", "arm64"),
    (stack({"instanceTypes": "m6i.large", "cpu": 2}), "pool.instanceTypes[0]", "too small"),
    (stack({"instanceTypes": "t2.micro"}), "pool.instanceTypes[0]", "too small"),
    (stack({"instanceTypes": "m4.large", "cpu": 8}), "pool.instanceTypes[0]", "too small"),
    (stack({"instanceTypes": "m5.lage"}), "pool.instanceTypes[0]", "m6i.large"),
    (stack({"aws": {"ecrPush": "public.ecr.aws/acme/widgets"}}), "pool.aws.ecrPush[0]", "statements"),
    (stack({"memory": "2Ti"}), "pools.build", "no default node"),
    (stack({"cpu": 100}, cluster=MANAGED), "pools.build", "no default node"),
    (stack({"disk": "64Ti"}), "pool.disk", "EBS"),
    (stack({"nodeCount": 2}), "pool.nodeCount", "cluster.nodes: managed"),
    (stack({"nodeCount": 1, "min": 5}, cluster=MANAGED), "pool.nodeCount", "holds 1"),
    (stack({"max": 500}, cluster=MANAGED), "pool.max", "450"),
    (many(30, cluster=MANAGED), "cluster.nodes", "29"),
    (stack(cluster={"systemInstanceType": "t4g.small"}), "cluster.systemInstanceType", "4 GiB"),
    (stack({"nodeSelector": {"a": "b"}}), "pool.nodeSelector", "existing cluster"),
    (existing({"nodeSelector": {"a": "b"}}, karpenter={"nodeClass": "a"}), "pool.nodeSelector", "of its own"),
    (existing({"capacity": "on-demand"}), "pool.capacity", "nodeSelector"),
    (existing({"instanceTypes": "m6i.large"}), "pool.instanceTypes", "nodeSelector"),
    # The cluster and the network.
    (existing(KUBE), "cluster.existing.storageClass", "kubectl get storageclass"),
    (stack(cluster={"existing": EKS, "version": "1.36"}), "cluster.version", "cluster.existing"),
    (existing() | {"network": {"nat": "none"}}, "network.nat", "cluster.existing"),
    (existing() | {"ci": {"deployRole": ROLE}}, "ci.deployRole", "cluster.existing"),
    (existing(base={}), "cluster.existing", "names no cluster"),
    (existing(context="ci"), "cluster.existing.context", "not EKS"),
    (existing(base={"issuer": OTHER["issuer"]}), "cluster.existing.context", "missing"),
    (existing(base=OTHER, nodeSecurityGroupIds="sg-01234567"), "cluster.existing.nodeSecurityGroupIds", "EKS only"),
    (existing(base=OTHER, oidcProviderArn=PROVIDER + "2"), "cluster.existing.oidcProviderArn", "oidc.example.com/ci"),
    (
        existing(oidcProviderArn=PROVIDER, createOidcProvider=True),
        "cluster.existing.createOidcProvider",
        "oidcProviderArn",
    ),
    (stack(network={"existing": VPC, "zones": 2}), "network.zones", "network.existing"),
    (stack(network={"existing": VPC | {"subnetIds": "subnet-01234567"}}), "network.existing.subnetIds", "two zones"),
    (stack(network={"cidr": "10.0.0.0/26"}), "network.cidr", "/25"),
    (stack({"max": 100}, network={"cidr": "10.0.0.0/22"}), "network.cidr", "hold 246 addresses"),
    (stack(network={"cidr": "172.17.0.0/16"}), "network.cidr", "Docker"),
    (stack(network={"zones": "use1-az1,use1-az3"}, **{"aws:region": "us-east-1"}), "network.zones", "use1-az3"),
    (stack(network={"zones": "eu-west-1a,us-east-1a"}), "network.zones", "not in eu-west-1"),
    (stack(cluster={"endpoint": "private"}), "cluster.privateAccessCidrs", "missing"),
    (stack(cluster=PRIVATE | {"publicAccessCidrs": "203.0.113.7"}), "cluster.publicAccessCidrs", "private"),
    (stack(cluster={"publicAccessCidrs": [f"203.0.113.{n}" for n in range(41)]}), "cluster.publicAccessCidrs", "40"),
    (stack(cluster={"publicAccessCidrs": "10.1.0.0/16"}), "cluster.publicAccessCidrs[0]", "privateAccessCidrs"),
    (stack(ci={"previewRole": ROLE}, cluster={"admins": ROLE}), "ci.previewRole", "administers"),
    (stack({"nodeSelector": {"a": "b c"}}), "pool.nodeSelector", "not a Kubernetes label"),
    (
        existing(PLAIN | {"nodeSelector": {"kubernetes.io/os": "linux"}}),
        'pool.nodeSelector["kubernetes.io/os"]',
        "always linux",
    ),
    (
        existing({"nodeSelector": {"a": "b"}}) | {"registryCache": {"dockerHubSecret": CACHED, "ghcrSecret": CACHED}},
        "registryCache.ghcrSecret",
        "would do nothing",
    ),
    (stack({"scope": "acme", "group": {"repositories": "orgs/acme"}}), "pool.group.repositories[0]", "such as widgets"),
    (stack(githubToken="a", github_token="b"), "githubToken", "same setting as eks-runners:github_token"),
    (stack(egress={"noProxy": ".corp"}), "egress.noProxy", "egress.proxy"),
]
WARNED = [
    (
        stack(network={"endpoints": [f"com.amazonaws.vpce.eu-west-1.vpce-svc-{n:017}" for n in range(51)]}),
        "network.endpoints",
        "quota",
    ),
    (stack(github={"secretsManager": "ci/github"}, githubToken="a"), "githubToken", "used by no pool"),
    (stack(**{"aws:allowedAccountIds": ["0123-4567-8901"]}), "aws:allowedAccountIds", 'write ["012345678901"]'),
    *(
        (stack(**{key: typed}), key, 'write ["111122223333"')
        for key in ("aws:allowedAccountIds", "aws:forbiddenAccountIds")
        for typed in ("111122223333", "111122223333,444455556666", ["111122223333,444455556666"], ["111122223333 "])
    ),
    (stack({"scope": "acme", "min": 1}), "pool.scope", "registration token"),
    (two(PUSH | {"runsOn": "x"}, SET | {"runsOn": "x"}), "pools.b.runsOn", "either role"),
    (two(PUSH | {"labels": "linux"}, SET | {"scope": "acme", "labels": "Linux"}), "pools.b.labels", "either role"),
    (stack(cluster={"version": "1.34"}), "cluster.version", "standard support"),
    (stack(SET, helmValues={"certManager": {"replicaCount": 2}}), "helmValues.certManager", "does not install"),
    (stack(versions={"scaleSet": "0.14.2"}), "versions.scaleSet", "does not install"),
    (stack({"capacity": "spot"}, cluster=MANAGED), "pool.capacity", "fall-back"),
    (stack({"nodeCount": 1}, cluster=MANAGED), "pool.nodeCount", "fewer than max"),
    (stack({"instanceTypes": ["i4i.large", "i4i.4xlarge"], "cpu": 4}), "pool.instanceTypes[0]", "too small"),
    (existing(), "pool.nodeSelector", "privileged"),
    (existing(PLAIN, base={"name": "shared"}), "cluster.existing.nodeSecurityGroupIds", "9443"),
    (stack(cluster=PRIVATE), "cluster.endpoint", "new VPC"),
]
ACCEPTED = [
    two(PUSH | {"runsOn": "x"}, {"runsOn": "x", "scope": "ghe.acme.com/acme/widgets", "github": {"secret": "own"}}),
    runner(
        SET | {"helmValues": {"githubServerTLS": TLS}},
        volumeMounts=[{"name": "github-server-tls-cert", "mountPath": "/ca"}],
    ),
    named("a" * 45),
    named("a" * 35, **KUBE),
    stack({"runsOn": "Ubuntu-22.04"}),
    two(PUSH | {"runsOn": "x"}, SET | PUSH | {"runsOn": "x"}),
    two(PUSH | {"runsOn": "x", "paused": True}, SET | {"runsOn": "x"}),
    two(PUSH | {"runsOn": "x"}, {"runsOn": "x", "scope": "acme/other"}),
    stack(SET | PUSH | {"scope": "acme", "group": "Deploy: prod"}),
    stack(SET | {"scope": "acme", "aws": {"ecrPull": "x", "allowAllRepositories": True}}),
    stack(SET | {"scope": "enterprises/acme"}),
    stack(SET, github=APP | {"appId": "Iv23li0123abcd"}),
    two({}, {"scope": "other/widgets", "github": {"installationId": 9}}, github=APP),
    two({}, {"scope": "ghe.acme.com/a/b", "github": {"secret": "own"}}),
    beside_secret("ci/github", secretsRead="ci/github-bot"),
    beside_secret(SECRET, secretsRead="*", statements={**READ_ALL, "Effect": "Deny", "Resource": SECRET}),
    stack(
        {"aws": {"policyArns": "arn:aws-cn:iam::aws:policy/ReadOnlyAccess"}, "env": {"A": ROLE}},
        **{"aws:region": "cn-north-1"},
    ),
    runner(securityContext={"privileged": True}, volumeMounts=[{"name": "work", "mountPath": "/run/secrets/app"}]),
    runner(PLAIN, securityContext={"privileged": False, "capabilities": {"add": ["CHOWN"]}}),
    spec(SET, schedulerName="x", initContainers=[{"name": "a", "image": "a", "restartPolicy": "Always"}]),
    spec(SET, initContainers=[{"name": "docker", "resources": {"limits": {"memory": "8Gi"}}}]),
    spec(containers=[{"name": "docker", "resources": {"limits": {"memory": "8Gi"}}}]),
    runner({"memory": "4Gi"}, resources={"limits": {"memory": "4096Mi"}}),
    spec(nodeSelector={"topology.kubernetes.io/zone": "eu-west-1a", "karpenter.k8s.aws/instance-family": "m7i"}),
    existing(PLAIN | {"pod": {"spec": {"nodeSelector": {"disk": "ssd"}}}}),
    stack({"instanceTypes": ["m7i.metal-24xl", "g4dn.12xlarge"]}),
    spec(tolerations=[{"key": "nvidia.com/gpu", "operator": "Exists"}]),
    existing(PLAIN | {"pod": {"spec": {"tolerations": [{"operator": "Exists"}]}}}),
    stack(helmValues={"community": {"image": {"pullPolicy": "Always"}}}, versions={"community": "0.23.6"}),
    stack({"arch": "arm64", "instanceTypes": "m7g.xlarge", "cpu": 2}),
    stack({"cpu": 100}),
    many(29, cluster=MANAGED),
    existing({"capacity": "spot"}, karpenter={"nodeClass": "default"}),
    existing(KUBE, base=OTHER, oidcProviderArn=PROVIDER, storageClass="standard"),
    stack(KUBE, network={"cidr": "172.17.0.0/16"}),
    stack(cluster=PRIVATE, network={"existing": VPC}),
]


@pytest.mark.parametrize(("values", "key", "words"), REFUSED, ids=[key for _, key, _ in REFUSED])
def test_refused(values, key, words):
    assert_only(refusals(values), key, words)


@pytest.mark.parametrize(("values", "key", "words"), WARNED, ids=[key for _, key, _ in WARNED])
def test_accepted_with_a_warning(values, key, words):
    assert_only({warning.key: warning.message for warning in read(values)[1]}, key, words)


@pytest.mark.parametrize("values", ACCEPTED)
def test_accepted_without_a_warning(values):
    assert read(values)[1] == []


def test_a_policys_size_depends_on_the_region():
    names = [f"repository-{n:03}" for n in range(140)]
    assert read(stack({"aws": {"ecrPull": names}}))[1] == []
    assert_only(refusals(stack({"aws": {"ecrPull": names}}, **{"aws:region": "us-gov-west-1"})), "pool.aws", "10,240")
    (problem,) = check_pool("build", Pool(scope="acme/widgets", aws=Grants(ecr_push=names)))
    assert "10,240" in problem.message


def test_a_pool_is_checked_alone_for_library_users():
    assert check_pool("build", Pool(scope="acme/widgets", aws=Grants(ecr_push=["x"]), runs_on="x")) == []
    pool = Pool(scope="acme", min=11, aws=Grants(ecr_push=["x"]), env={"AWS_ROLE_ARN": ROLE})
    keys = [problem.key for problem in check_pool("build", pool)]
    assert sorted(keys) == ["pools.build.env.AWS_ROLE_ARN", "pools.build.group", "pools.build.min"]


@pytest.mark.parametrize(
    ("chart", "crd", "fields"),
    [
        (charts.COMMUNITY, "actions.summerwind.dev_runnerdeployments", pod_rules.COMMUNITY_FIELDS),
        (charts.SCALE_SET_CONTROLLER, "actions.github.com_autoscalingrunnersets", pod_rules.SCALE_SET_FIELDS),
    ],
    ids=["community", "scale-set"],
)
def test_every_pod_field_that_is_let_through_is_in_the_released_crd(upstream, chart, crd, fields):
    text = (upstream / chart.name / chart.version / "crds" / f"{crd}.yaml").read_text()
    schema = yaml.load(text, yaml.CSafeLoader)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for key in ("spec", "template", "spec"):
        schema = schema["properties"][key]
    assert set(fields) <= schema["properties"].keys()
