"""Stands in for what AWS does around a cluster: it starts nodes, applies their security group, and makes volumes."""

import threading
import traceback
from contextlib import contextmanager

from eks_runners.sandbox.servers import ACCOUNT
from tests.live.rig.cluster import conditions
from tests.live.rig.node import Node

_PATCH = "application/merge-patch+json"


class Cloud:
    def __init__(self, cluster):
        self.cluster, self.account = cluster, ACCOUNT
        self._groups: dict[Node, tuple[str, str]] = {}
        """The name of each node's EKS cluster, and its security group."""
        self._served, self._ports = set(), {}

    @contextmanager
    def running(self):
        stop = threading.Event()

        def loop():
            while not stop.wait(1):
                for step in (self._node_groups, self._karpenter, self.apply_security_groups, self._volumes):
                    try:
                        step()
                    except Exception:  # Such as an object that is deleted between two calls.
                        traceback.print_exc()

        thread = threading.Thread(target=loop)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    def existing_cluster(self):
        """An EKS cluster that somebody else made, with one node. Returns the settings for `cluster.existing`."""
        ec2 = self._aws("ec2")
        vpc = ec2.create_vpc(CidrBlock="10.64.0.0/16")["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.64.0.0/19")["Subnet"]["SubnetId"]
        role, network = f"arn:aws:iam::{self.account}:role/eks", {"subnetIds": [subnet]}
        made = self._aws("eks").create_cluster(name="shared", version="1.34", roleArn=role, resourcesVpcConfig=network)
        source = {"GroupId": made["cluster"]["resourcesVpcConfig"]["clusterSecurityGroupId"]}
        group = ec2.create_security_group(GroupName="nodes", Description="Nodes", VpcId=vpc)["GroupId"]
        kubelet = {"IpProtocol": "tcp", "FromPort": 10250, "ToPort": 10250, "UserIdGroupPairs": [source]}
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[kubelet])
        storage = {"provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer"}
        self._post("/apis/storage.k8s.io/v1/storageclasses", {"metadata": {"name": "gp3"}, **storage})
        self._launch("shared", subnet, group, {}, {})
        return {"name": "shared", "createOidcProvider": True, "nodeSecurityGroupIds": [group], "storageClass": "gp3"}

    def apply_security_groups(self):
        for node, (cluster_name, group_id) in list(self._groups.items()):
            if cluster_name not in self._aws("eks").list_clusters()["clusters"]:
                continue
            network = self._aws("eks").describe_cluster(name=cluster_name)["cluster"]["resourcesVpcConfig"]
            found = self._aws("ec2").describe_security_groups(Filters=[{"Name": "group-id", "Values": [group_id]}])
            ports = [
                (rule["FromPort"], rule["ToPort"])
                for group in found["SecurityGroups"]
                for rule in group["IpPermissions"]
                if rule["IpProtocol"] == "tcp"
                and network["clusterSecurityGroupId"] in (pair["GroupId"] for pair in rule["UserIdGroupPairs"])
            ]
            if ports != self._ports.get(node):
                node.admit_control_plane(ports)
                self._ports[node] = ports

    def _node_groups(self):
        """One node for each managed group."""
        eks = self._aws("eks")
        for cluster_name in eks.list_clusters()["clusters"]:
            for name in set(eks.list_nodegroups(clusterName=cluster_name)["nodegroups"]) - self._served:
                group = eks.describe_nodegroup(clusterName=cluster_name, nodegroupName=name)["nodegroup"]
                found = self._aws("ec2").describe_launch_template_versions(
                    LaunchTemplateId=group["launchTemplate"]["id"], Versions=[group["launchTemplate"]["version"]]
                )
                (security_group,) = found["LaunchTemplateVersions"][0]["LaunchTemplateData"]["SecurityGroupIds"]
                taints = {taint["key"]: taint["value"] for taint in group["taints"]}
                self._served.add(name)
                self._launch(cluster_name, group["subnets"][0], security_group, group["labels"], taints)

    def _karpenter(self):
        """Every EC2NodeClass is ready, and every NodePool has one node."""
        path = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses"
        classes = {each["metadata"]["name"]: each for each in self._list(path)}
        for name, each in classes.items():
            if not conditions(each.get("status", {})):
                since = each["metadata"]["creationTimestamp"]
                ready = {
                    "type": "Ready",
                    "status": "True",
                    "reason": "Ready",
                    "message": "",
                    "lastTransitionTime": since,
                }
                self.cluster.api("PATCH", f"{path}/{name}/status", _PATCH, json={"status": {"conditions": [ready]}})
        for pool in self._list("/apis/karpenter.sh/v1/nodepools") if classes else ():
            if pool["metadata"]["name"] not in self._served:
                template = pool["spec"]["template"]
                spec = classes[template["spec"]["nodeClassRef"]["name"]]["spec"]
                taints = {taint["key"]: taint["value"] for taint in template["spec"]["taints"]}
                (cluster_name,) = self._aws("eks").list_clusters()["clusters"]
                subnet, group = spec["subnetSelectorTerms"][0]["id"], spec["securityGroupSelectorTerms"][0]["id"]
                self._served.add(pool["metadata"]["name"])
                self._launch(cluster_name, subnet, group, template["metadata"]["labels"], taints)

    def _volumes(self):
        """A folder on the pod's node for each claim. The kubelet gives it to the pod's `fsGroup`, like a disk."""
        for claim in self._list("/api/v1/persistentvolumeclaims"):
            metadata = claim["metadata"]
            node = metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")
            if node and metadata["uid"] not in self._served:
                self._served.add(metadata["uid"])
                self.cluster.nodes[node].run("mkdir", "-p", folder := f"/var/volumes/{metadata['uid']}")
                on_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
                spec = {
                    **{key: claim["spec"][key] for key in ("accessModes", "storageClassName")},
                    "capacity": claim["spec"]["resources"]["requests"],
                    "claimRef": {key: metadata[key] for key in ("name", "namespace", "uid")},
                    "local": {"path": folder},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
                }
                self._post("/api/v1/persistentvolumes", {"metadata": {"name": metadata["uid"]}, "spec": spec})

    def _launch(self, cluster_name, subnet, group, labels, taints):
        (instance,) = self._aws("ec2").run_instances(
            ImageId="ami-12345678", MinCount=1, MaxCount=1, SubnetId=subnet, SecurityGroupIds=[group]
        )["Instances"]
        zone = instance["Placement"]["AvailabilityZone"]
        labels = {**labels, "topology.kubernetes.io/zone": zone}
        node = self.cluster.add_node(labels, taints, f"aws:///{zone}/{instance['InstanceId']}")
        self._groups[node] = cluster_name, group

    def _aws(self, service):
        return self.cluster.aws_in(self.account, service)

    def _list(self, path):
        answer = self.cluster.api("GET", path)
        return answer.json()["items"] if answer.ok else []

    def _post(self, path, item):
        self.cluster.api("POST", path, json=item).raise_for_status()
