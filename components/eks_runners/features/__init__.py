"""What a pool can have beside a bare runner. Imports no SDK, so validation sees what a deployment would make."""

from eks_runners.features import docker, job_pods, proxy
from eks_runners.features.contribution import Contribution
from eks_runners.features.pod import RunnerPod

FEATURES = (docker.contribute, job_pods.contribute, proxy.contribute)
"""Each returns None for a pool that does not use it. Their layers are laid over the runner's pod in this order."""


def contributions(pod: RunnerPod) -> Contribution:
    return sum(filter(None, (contribute(pod) for contribute in FEATURES)), pod.bare)
