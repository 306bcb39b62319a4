"""Stands in for pulumi-aws: translates each request for the Terraform provider, which applies it to moto."""

import importlib
import json
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from botocore.exceptions import ClientError
from pulumi.runtime.proto import provider_pb2

from eks_runners.sandbox.providers import shapes, wire
from eks_runners.sandbox.providers.base import Call, Ledger, Level, Refused, StandIn, diff_response
from eks_runners.sandbox.providers.terraform import State, Terraform
from eks_runners.sandbox.providers.wire import Json
from eks_runners.sandbox.servers import Servers
from eks_runners.settings.readers import from_json

# The provider waits half a minute or more for each of these, however quickly the server answers.
_NOT_APPLIED = {"aws_sqs_queue", "aws_sqs_queue_policy", "aws_s3_bucket_lifecycle_configuration"}
# It waits as long to delete these, so boto3 does: the service, its call, and the name of the call's argument.
_QUICK_DELETE = {
    "aws_eks_cluster": ("eks", "delete_cluster", "name"),
    "aws_nat_gateway": ("ec2", "delete_nat_gateway", "NatGatewayId"),
}
_NOT_IN_MOTO = {"aws_eks_access_entry", "aws_eks_access_policy_association", "aws_eks_addon"}
# pulumi-aws generates `name` when it is left out; for these types, another property.
_NAME = {"aws_cloudwatch_event_target": "targetId", "aws_eks_node_group": "nodeGroupName", "aws_s3_bucket": "bucket"}
# Of the provider's settings only these are passed on. The others would lead to real credentials or endpoints.
_STRUCTURED = ("allowedAccountIds", "assumeRoles", "defaultTags", "forbiddenAccountIds", "ignoreTags")
_STATE = "__state"


@dataclass(frozen=True)
class _Type:
    """One Pulumi type token, as Terraform knows it."""

    terraform: Terraform
    name: str
    shape: shapes.Shape
    sdk_class: type

    def config(self, inputs: Json) -> Json:
        config: Json = shapes.to_terraform(inputs, self.shape)
        return config

    def outputs(self, values: Json) -> Json:
        outputs: Json = shapes.to_pulumi(values, self.shape, self.sdk_class)
        return outputs


class AwsProvider(StandIn):
    package = "aws"

    def __init__(self, ledger: Ledger, servers: Servers, env: Mapping[str, str]) -> None:
        """`env` holds the deployer's credentials, and is read anew for each request."""
        super().__init__(ledger)
        self._servers, self._env = servers, env
        self._lock = threading.Lock()
        self._processes: dict[str, Terraform] = {}
        self._types: dict[tuple[Terraform, str], _Type] = {}
        # Terraform's states stay here, where no secret in them can reach Pulumi's output; outputs carry the key.
        self._states: dict[str, State] = {}

    def close(self) -> None:
        for process in self._processes.values():
            process.close()

    def DiffConfig(self, request: Any, peer: str) -> Any:
        changed = {path[0] for path in wire.differences(wire.read(request.old_inputs), wire.read(request.news))}
        return diff_response(changed, changed & {"region"})

    def Invoke(self, request: Any, peer: str) -> Any:
        kind = self._type(self._configs[peer], request.tok, data=True)
        try:
            values = kind.terraform.query(kind.name, kind.config(wire.read(request.args)))
        except Refused as refusal:
            cure = (
                "The sandbox's AWS starts empty: create what the stack looks up with `eks-runners sandbox STACK -- CMD`"
            )
            raise Refused(f"{refusal}. {cure}") from None
        answer = provider_pb2.InvokeResponse()
        getattr(answer, "return").update(kind.outputs(values))
        return answer

    def check(self, call: Call, suffix: str) -> Json:
        kind, inputs = self._type(call.config, call.urn.type), dict(call.inputs)
        key = _NAME.get(kind.name, "name")
        field = kind.shape.field_for(key)
        if field and kind.shape.fields[field].settable and not inputs.keys() & {key, f"{key}Prefix"}:
            generated = f"{'alias/' * (kind.name == 'aws_kms_alias')}{call.urn.name}-{suffix[:7]}"
            inputs[key] = call.old_inputs[key] if "__defaults" in call.old_inputs else generated
            inputs["__defaults"] = [key]
        kind.terraform.validate(kind.name, kind.config(inputs))
        return inputs

    def diff(self, call: Call) -> Any:
        kind, prior = self._type(call.config, call.urn.type), self._prior(call)
        planned, forcing = kind.terraform.plan(kind.name, prior, kind.config(call.inputs))
        keys = {kind.shape.field_for(key): key for key in shapes.properties(kind.sdk_class)}
        changed = {
            keys[name] for name in keys if name and (prior.values[name] or None) != (planned.values[name] or None)
        }
        given = call.inputs.keys() | call.old_inputs.keys()
        if kind.name in _NOT_APPLIED:  # What only the server fills in stays unknown in every plan.
            changed -= {keys.get(name) for name in keys if planned.values.get(name) == shapes.TERRAFORM_UNKNOWN} - given
        replaces = changed & {keys.get(name) for name in forcing}
        # Like Pulumi's bridge, blame inputs rather than the outputs that follow, and free a fixed name first.
        fixed_name = _NAME.get(kind.name, "name") in call.inputs and "__defaults" not in call.inputs
        return diff_response(changed & given | replaces or changed, replaces, delete_first=fixed_name)

    def apply(self, call: Call) -> tuple[str, Json]:
        kind, prior = self._type(call.config, call.urn.type), self._prior(call)
        config = kind.config(call.inputs)
        planned, _ = kind.terraform.plan(kind.name, prior, config)
        if call.preview:
            return "", kind.outputs(planned.values)
        if kind.name in _NOT_APPLIED:
            state = replace(planned, values=self._invent(kind.name, planned.values))
            entry = Level.VALIDATED, "planned by the AWS provider, which would wait half a minute or more to apply it"
        else:
            state = kind.terraform.apply(kind.name, prior, planned, config)
            lacking = Level.EMULATED, "applied by the AWS provider to the sandbox's own copy of an API that moto lacks"
            entry = lacking if kind.name in _NOT_IN_MOTO else (Level.APPLIED, "")
        self.ledger.entries[call.urn] = entry
        return state.values.get("id") or call.urn.name, self._keep(kind, state)

    def read(self, call: Call, identifier: str) -> Json | None:
        kind = self._type(call.config, call.urn.type)
        if kind.name in _NOT_APPLIED:
            return call.state
        known = self._prior(call) if _STATE in call.state else kind.terraform.find(kind.name, identifier)
        state = kind.terraform.refresh(kind.name, known)
        return self._keep(kind, state) if state.values else None

    def delete(self, call: Call) -> None:
        kind, prior = self._type(call.config, call.urn.type), self._prior(call)
        if kind.name in _QUICK_DELETE:
            service, action, argument = _QUICK_DELETE[kind.name]
            client = self._servers.aws(service, prior.values["region"], self._env)
            try:
                getattr(client, action)(**{argument: prior.values["id"]})
            except ClientError as error:
                raise Refused(str(error)) from None
        elif kind.name not in _NOT_APPLIED:
            kind.terraform.apply(kind.name, prior, replace(prior, values=None), None)

    def _prior(self, call: Call) -> State:
        return self._states[call.state[_STATE]] if call.state else State()

    def _keep(self, kind: _Type, state: State) -> Json:
        key = next((key for key, kept in list(self._states.items()) if kept == state), uuid.uuid4().hex)
        self._states[key] = state
        return {**kind.outputs(state.values), _STATE: key}

    def _invent(self, kind: str, planned: Json) -> Json:
        """The state of a resource that was not applied: the plan, with an id and a queue's addresses filled in."""
        values = {key: None if value == shapes.TERRAFORM_UNKNOWN else value for key, value in planned.items()}
        if kind != "aws_sqs_queue":
            return {**values, "id": values.get("queue_url") or values.get("bucket")}
        caller = self._servers.aws("sts", env=self._env).get_caller_identity()
        partition, region, account = caller["Arn"].split(":")[1], values["region"], caller["Account"]
        url = f"https://sqs.{region}.amazonaws.com/{account}/{values['name']}"
        return {**values, "id": url, "url": url, "arn": f"arn:{partition}:sqs:{region}:{account}:{values['name']}"}

    def _type(self, config: Json, token: str, data: bool = False) -> _Type:
        _, path, name = token.split(":")
        module = path.partition("/")[0]
        with self._lock:  # The SDK's lazy imports are not thread-safe.
            terraform = self._process(config)
            if (terraform, token) not in self._types:
                known = {each.removeprefix("aws_").replace("_", ""): each for each in terraform.types(data)}
                noun = name.removeprefix("get")
                kind = known.get((module + noun).lower()) or (module in ("ec2", "index") and known.get(noun.lower()))
                if not kind:
                    raise Refused(f"the sandbox knows no Terraform type for {token}")
                sdk = importlib.import_module("pulumi_aws" if module == "index" else f"pulumi_aws.{module}")
                sdk_class = getattr(sdk, f"Get{noun}Result" if data else name)
                self._types[terraform, token] = _Type(terraform, kind, terraform.shape(kind, data), sdk_class)
            return self._types[terraform, token]

    def _process(self, config: Json) -> Terraform:
        structured = {key: from_json(config[key]) for key in _STRUCTURED if config.get(key)}
        for key, value in structured.items():
            if not isinstance(value, list | dict):
                raise Refused(f"aws:{key} is one value, where the AWS provider needs a list or a map")
        settings = {
            **structured,
            "region": config.get("region", self._env["AWS_REGION"]),
            "accessKey": self._env["AWS_ACCESS_KEY_ID"],
            "secretKey": self._env["AWS_SECRET_ACCESS_KEY"],
            "maxRetries": 4,  # On loopback, Go's SDK now and then closes a connection that it is still reading.
            "s3UsePathStyle": True,
        }
        key = json.dumps(settings, sort_keys=True)
        if key not in self._processes:
            terraform = Terraform(self._servers)
            try:
                terraform.configure(shapes.to_terraform(settings, terraform.provider_shape))
            except Refused:
                terraform.close()
                raise
            self._processes[key] = terraform
        return self._processes[key]
