"""Components resolve and check their arguments as a stack file's are, however they are built."""

import pulumi
import pulumi_kubernetes as k8s
import pytest

import eks_runners as er
from eks_runners.errors import UserError
from eks_runners.testing import run_program
from tests.graphs import changed, runners, stack

PROVIDER = "arn:aws:iam::123456789012:oidc-provider/oidc.eks.eu-west-1.amazonaws.com/id/EXAMPLE"
SERVER = {"server": "github.example.com"}
SCALE_SET = {"scope": "acme/widgets", "controller": "scale-set"}


def platform(**settings):
    given = {"stack": "dev", "region": "eu-west-1", "name": "eks-runners-dev", "secrets": {"githubToken": "x"}}
    args = er.RunnerPlatformArgs(settings=er.Settings.model_validate(given | settings))
    return run_program(lambda: er.RunnerPlatform("runners", args))


def test_settings_built_by_hand_give_what_a_stack_file_gives():
    settings = {"github": SERVER, "pools": {"build": SCALE_SET}}
    graph = platform(**settings, secrets={"githubToken": "throwaway-token"})
    assert runners(graph).inputs["values"]["githubConfigUrl"] == "https://github.example.com/acme/widgets"
    assert changed(graph, stack(settings)) == set()


def test_settings_built_by_hand_are_refused_and_warned_about_alike():
    with pytest.raises(UserError, match=r"(?s)cluster\.version: is 1\.20.*secrets\.githubToken: is missing"):
        platform(pools={"build": SCALE_SET}, cluster={"version": "1.20"}, secrets={})
    settings = {"github": None, "pools": {"build": {"scope": "acme", "min": 1}}}
    assert platform(**settings).warnings == stack(settings).warnings != ()


def test_a_changed_copy_of_checked_settings_is_checked_again():
    def program():
        settings = er.load_settings()
        broken = settings.model_copy(update={"cluster": er.ClusterSettings(version="1.20")})
        er.RunnerPlatform("runners", er.RunnerPlatformArgs(settings=broken))

    with pytest.raises(UserError, match=r"cluster\.version"):
        run_program(program, {"pools": {"build": SCALE_SET}})


def cluster(**more):
    return er.Cluster(
        "c", er.ClusterArgs(cluster_name="c", vpc_id="vpc-1", subnet_ids=["subnet-1", "subnet-2"], **more)
    )


def pool(settings, *, credential=er.GitHubCredential(secret="x"), version="0.14.2", **more):  # noqa: B008
    controller = er.ScaleSetControllerRef(namespace="arc", service_account="arc", version=version)
    args = {"controller": controller, "oidc_provider_arn": PROVIDER, "credential": credential, **more}
    return er.RunnerPool("p", er.RunnerPoolArgs(pool_name="p", pool=er.Pool(**SCALE_SET | settings), **args))


def in_clusters(graph):
    return [resource for resource in graph if resource.type.startswith("kubernetes:")]


def test_whatever_is_given_a_cluster_or_its_nodes_deploys_to_that_cluster():
    def program():
        made = cluster()
        karpenter = er.Karpenter("k", er.KarpenterArgs(cluster=made))
        er.WorkStorage("s", er.WorkStorageArgs(cluster=made))
        er.CertManager("m", er.CertManagerArgs(placement=made.system))
        er.ScaleSetController("a", er.ScaleSetControllerArgs(placement=made.system))
        credential = er.GitHubCredential(secret="x")
        er.CommunityController("o", er.CommunityControllerArgs(placement=made.system, credential=credential))
        nodes = er.ElasticNodesArgs(node_pool_name="n", pool=er.Pool(**SCALE_SET), karpenter=karpenter)
        pool({}, placement=er.ElasticNodes("n", nodes).placement)

    graph = run_program(program)
    assert {resource.provider for resource in in_clusters(graph)} == {graph.one("pulumi:providers:kubernetes").urn}


@pytest.mark.parametrize("option", ["provider", "providers", "parent"])
def test_a_provider_in_the_options_still_wins(option):
    def program():
        own = k8s.Provider("own", context="tunnel")
        parent = pulumi.ComponentResource("acme:index:Team", "team", None, pulumi.ResourceOptions(providers=[own]))
        opts = pulumi.ResourceOptions(**{option: {"provider": own, "providers": [own], "parent": parent}[option]})
        er.WorkStorage("s", er.WorkStorageArgs(cluster=cluster()), opts)

    assert run_program(program).one("StorageClass").provider.endswith("::own")


def test_a_pool_alone_uses_its_own_github_server():
    values = run_program(lambda: pool({"github": SERVER})).one("Release").inputs["values"]
    assert values["githubConfigUrl"] == "https://github.example.com/acme/widgets"


APP = er.GitHubCredential(secret="x", app_id="1", installation_id="2")
OWN_NODES = er.Placement(node_selector={"a": "b"})


def their_nodes(**settings):
    er.ElasticNodes(
        "n", er.ElasticNodesArgs(node_pool_name="n", pool=er.Pool(**SCALE_SET | settings), karpenter="default")
    )


def monitoring(**more):
    er.Monitoring("m", er.MonitoringArgs(cluster_name="c", pools=[pool({})], oidc_provider_arn=PROVIDER, **more))


def webhook_on(*ports):
    groups = {"control_plane_security_group_id": "sg-1", "node_security_group_id": "sg-2"}
    rules = [er.WebhookRule(f"r{port}", er.WebhookRuleArgs(port=port, **groups)) for port in ports]
    er.CommunityController("o", er.CommunityControllerArgs(credential=APP, webhook_rules=rules))


def tagged_volumes(team):
    made = er.Cluster("c", er.ClusterArgs(cluster_name="c", vpc_id="vpc-1", subnet_ids=["subnet-1", "subnet-2"]))
    storage = er.WorkStorage("s", er.WorkStorageArgs(cluster=made, context=er.AwsContext(tags={"team": "ci"})))
    pool({"containers": "kubernetes", "tags": {"team": team}}, storage=storage.ref)


MISTAKES = {
    r"p\.capacity: chooses nodes": lambda: pool({"capacity": "spot"}),
    r"p\.instanceTypes: chooses nodes": lambda: pool({"instance_types": ["m6i.xlarge"]}),
    r"p\.workingHours: needs something to follow": lambda: pool({"working_hours": {"min": 1}}),
    r"p\.nodeCount: chooses nodes": lambda: pool({"node_count": 2}),
    r"p\.sizes\.x\.capacity: chooses nodes": lambda: pool({"sizes": {"x": {"capacity": "spot"}}}),
    r"p\.sizes\.x: needs other nodes": lambda: pool({"sizes": {"x": {"arch": "arm64"}}}, placement=OWN_NODES),
    r"p\.nodeSelector: does nothing": lambda: pool({"node_selector": {"c": "d"}}, placement=OWN_NODES),
    r"p\.github: names a credential": lambda: pool({"github": {"secret": "other"}}, credential=None),
    r"p\.github: has the installation_id 3": lambda: pool({"github": {"installation_id": 3}}, credential=APP),
    r"p\.scope: is an enterprise": lambda: pool({"scope": "enterprises/acme"}, credential=APP),
    r"p\.labels: needs scale sets 0\.14": lambda: pool({"labels": ["linux"]}, version="0.13.1"),
    r"cluster\.existing: names a cluster": lambda: cluster(settings=er.ClusterSettings(existing={"name": "x"})),
    r"publicAccessCidrs\[0\]": lambda: cluster(settings=er.ClusterSettings(public_access_cidrs=["10.0.0.0/8"])),
    r"nodeCount: sizes a managed": lambda: their_nodes(node_count=2),
    r"n\.kvm: needs a Karpenter that can": lambda: their_nodes(kvm=True),
    r"n\.diskMibps: does nothing on the EC2NodeClass default": lambda: their_nodes(disk_mibps=500),
    r"p\.group: needs a credential": lambda: pool({"scope": "acme", "group": {"repositories": "a"}}, credential=None),
    r"p\.tags\.team: would lose to the volume driver's": lambda: tagged_volumes("web"),
    r"r: service_accounts is empty": lambda: er.IrsaRole(
        "r", er.IrsaRoleArgs(oidc_provider_arn=PROVIDER, service_accounts=[])
    ),
    r"v: zones gives 1 zones": lambda: er.Network("v", er.NetworkArgs(display_name="v", zones=["eu-west-1a"])),
    r"v: zones gives 5 zones": lambda: er.Network("v", er.NetworkArgs(display_name="v", zones=5)),
    r"o: webhook_rules open the ports \[8443, 9443\]": lambda: webhook_on(9443, 8443),
    r"needs app_id and installation_id": lambda: er.GitHubCredential(secret="x", app_id="1"),
    r"i: none of the pools has tools": lambda: er.RunnerImages(
        "i", er.RunnerImagesArgs(cluster_name="c", pools={"p": er.Pool(**SCALE_SET)}, oidc_provider_arn=PROVIDER)
    ),
    r"m: the controller of pool p serves no metrics": monitoring,
    r"m: settings\.cloud_watch is False": lambda: monitoring(settings=er.MonitoringSettings(cloud_watch=False)),
}


@pytest.mark.parametrize("refusal", MISTAKES)
def test_an_argument_that_would_be_ignored_or_cannot_work_is_refused(refusal):
    with pytest.raises(UserError, match=refusal):
        run_program(MISTAKES[refusal])


def test_the_functions_that_moved_are_still_where_the_first_release_had_them():
    from eks_runners.settings import check_pool, config_from, read_settings

    settings, _ = read_settings("dev", *config_from({"aws:region": "eu-west-1", "pools": {"build": SCALE_SET}}))
    assert check_pool("build", settings.pools["build"]) == []
