"""Plausible answers in place of AWS. Each follows from its question alone, so two runs give the same graph."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any

from eks_runners.iam.documents import Json
from eks_runners.iam.trust import STS_AUDIENCE
from eks_runners.settings import Settings, SettingsError, names, throwaway
from eks_runners.settings.aws_config import allowed_accounts
from eks_runners.spec.reader import read_settings
from eks_runners.spec.stack import StackSpec
from eks_runners.testing.github import REST_API, rest_answer
from eks_runners.testing.shapes import BY_ID, SHAPES, Place, in_cluster


class FakeCloud:
    """Whatever the settings say exists, exists."""

    def __init__(self, config: Mapping[str, str], calls: Mapping[str, Callable[[Json], Json]]) -> None:
        self._config, self._calls = config, calls
        self.region = config.get("aws:region", "eu-west-1")
        self.partition = names.partition(self.region)
        self.account_id = next(iter(allowed_accounts(config)), "123456789012")

    def resource_id(self, kind: str, name: str) -> str:
        return f"{BY_ID[kind][1] if kind in BY_ID else kind.lower()}-{names.digest(name, 17)}"

    def computed(self, type_: str, name: str, inputs: Json) -> Json:
        """The outputs that AWS would add to the inputs."""
        if not type_.startswith("aws:"):
            return {}
        service, kind = type_[4:].partition("/")[0], type_.rpartition(":")[2]
        if shape := SHAPES.get((service, kind)):
            return shape.attributes(Place(self.partition, self.region, self.account_id), name, inputs)
        physical = inputs.get("name", name)
        common = {"name": physical, "arn": self._arn(service, f"{kind.lower()}/{physical}")}
        if service in ("ec2", "vpc") and kind in BY_ID:
            common["arn"] = self._arn("ec2", f"{BY_ID[kind][0]}/{self.resource_id(kind, name)}")
        elif service == "eks" and (resource := in_cluster(kind, name, inputs)):
            common["arn"] = self._arn("eks", resource)
        match service, kind:
            case "iam", "OpenIdConnectProvider":
                return {"arn": self._provider_arn(inputs["url"])}
            case "eks", "Cluster":
                found = self._cluster(physical)
                return found | {"vpcConfig": inputs.get("vpcConfig", {}) | found["vpcConfig"]}
            case "ec2", "LaunchTemplate":
                # Any change to a template makes a new version, which rolls the nodes.
                return common | {"latestVersion": int(names.digest(json.dumps(inputs, sort_keys=True), 4), 16)}
        return common

    def call(self, token: str, args: Json) -> Json:
        if token in self._calls:
            return self._calls[token](args)
        if token == REST_API:
            return rest_answer(args["endpoint"])
        match token.rpartition(":")[2]:
            case "getPartition":
                return {"partition": self.partition}
            case "getRegion":
                return {"region": self.region, "name": self.region}
            case "getCallerIdentity":
                return {"accountId": self.account_id, "arn": self._arn("sts", "assumed-role/deployer/session")}
            case "getAvailabilityZones":
                return {"names": [self.region + letter for letter in "abcd"]}
            case "getAddonVersion":
                return {"version": f"v{args['kubernetesVersion']}.0-eksbuild.1"}
            case "getCluster":
                return self._cluster(args["name"])
            case "getOpenIdConnectProvider":
                return self._provider(args["url"])
            case "getSubnet":
                return self._subnet(args["id"])
            case "getSecretVersion":
                wanted = [g for _, g in StackSpec(s).credentials()] if (s := self._settings()) else []
                is_app = any(g.app_id for g in wanted if g.secrets_manager == args["secretId"])
                return {"secretString": throwaway(is_app)}
        return self._look_up(token, args)

    def _look_up(self, token: str, args: Json) -> Json:
        """Finds a resource by its name or ARN, as `aws.ecr.get_repository` does."""
        service, kind = token.removeprefix("aws:").partition("/")[0], token.rpartition(":get")[2]
        if not (shape := SHAPES.get((service, kind))):
            return {}
        wanted = next((args[key] for key in ("arn", shape.name_key, "functionName", "keyId") if args.get(key)), "")
        return args | self.computed(f"aws:{service}/{kind}:{kind}", wanted, args)

    def _settings(self) -> Settings | None:
        secrets = [key for key in self._config if self._config[key] in (throwaway(True), throwaway(False))]
        try:
            return read_settings("stack", self._config, secrets, sealed=True)[0]
        except SettingsError:
            return None

    def _arn(self, service: str, resource: str) -> str:
        region = "" if service in ("iam", "sts") else self.region
        return f"arn:{self.partition}:{service}:{region}:{self.account_id}:{resource}"

    def _provider_arn(self, url: str) -> str:
        return self._arn("iam", f"oidc-provider/{url.removeprefix('https://')}")

    def _provider(self, url: str) -> Json:
        existing = (settings := self._settings()) and settings.cluster.existing
        return {
            "arn": (existing and existing.oidc_provider_arn) or self._provider_arn(url),
            "clientIdLists": [existing.audience if existing else STS_AUDIENCE],
        }

    def _subnet(self, subnet_id: str) -> Json:
        existing = (settings := self._settings()) and settings.network.existing
        index = existing.subnet_ids.index(subnet_id) if existing and subnet_id in existing.subnet_ids else 0
        return {
            "id": subnet_id,
            "vpcId": existing.vpc_id if existing else self.resource_id("Vpc", ""),
            "availabilityZone": self.region + "abc"[index % 3],
            "availabilityZoneId": f"fake-az{index % 3 + 1}",
            "cidrBlock": f"10.{index}.0.0/16",
        }

    def _cluster(self, name: str) -> dict[str, Any]:
        cluster_id = names.digest(name, 32).upper()
        authority = {"data": base64.b64encode(b"not a certificate").decode()}
        return {
            "name": name,
            "arn": self._arn("eks", f"cluster/{name}"),
            "endpoint": f"https://{cluster_id}.gr7.{self.region}.eks.amazonaws.com",
            "certificateAuthority": authority,
            "certificateAuthorities": [authority],
            "identities": [{"oidcs": [{"issuer": f"https://oidc.eks.{self.region}.amazonaws.com/id/{cluster_id}"}]}],
            "vpcConfig": {"clusterSecurityGroupId": self.resource_id("SecurityGroup", name)},
        }
