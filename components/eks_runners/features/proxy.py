"""The company's proxy and CA, beyond the variables and mounts that every container of the stack gets."""

from eks_runners.features.contribution import Contribution
from eks_runners.features.egress import CA_CONFIG_MAP, CA_KEY, no_proxy
from eks_runners.features.pod import RunnerPod, runner
from eks_runners.iam.documents import Json
from eks_runners.k8s.fields import env_list


def contribute(pod: RunnerPod) -> Contribution:
    egress = pod.egress
    layer: Json = {}
    values: Json = {}
    if egress.proxy:
        values["proxy"] = {"http": {"url": egress.proxy}, "https": {"url": egress.proxy}, "noProxy": no_proxy(egress)}
    if egress.ca_bundle:  # The runner adds the CA to the system's bundle as it starts.
        variables = {"RUNNER_UPDATE_CA_CERTS": "1", "AWS_CA_BUNDLE": "/etc/ssl/certs/ca-certificates.crt"}
        layer = runner(env=env_list(variables))
        values["githubServerTLS"] = {"certificateFrom": {"configMapKeyRef": {"name": CA_CONFIG_MAP, "key": CA_KEY}}}
    return Contribution(pod=layer, scale_set_values=values)
