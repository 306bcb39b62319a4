"""A pool's runners as a runner scale set."""

import json
from collections.abc import Sequence

import pulumi

from eks_runners import charts
from eks_runners.addons.egress import CA_CONFIG_MAP, CA_KEY, no_proxy
from eks_runners.addons.helm import install
from eks_runners.addons.kubernetes import Namespace, requests
from eks_runners.iam.documents import Json
from eks_runners.k8s.merging import merge
from eks_runners.runners.checks import ApiQuestion
from eks_runners.runners.credential import DIGEST_ANNOTATION, GitHubCredential
from eks_runners.runners.pod import RunnerPod
from eks_runners.runners.scale_set_controller import ScaleSetControllerRef
from eks_runners.settings import Pool, names


def registration(pool: Pool, runs_on: str) -> str:
    """A digest of what the controller tells GitHub only when it creates the scale set."""
    return names.digest(json.dumps([pool.scope.url, pool.group, runs_on, sorted(pool.labels)]))


def create_runners(
    name: str,
    namespace: Namespace,
    pod: RunnerPod,
    *,
    runs_on: str,
    controller: ScaleSetControllerRef,
    credential: GitHubCredential,
    secret_name: str,
    after: Sequence[pulumi.Resource],
) -> tuple[pulumi.Resource, ApiQuestion]:
    """The release, and the question whose answer shows that the controller has reached GitHub."""
    pool, egress = pod.pool, pod.egress
    listener = {"name": "listener", "resources": requests("10m", "64Mi")}
    values: Json = {
        "githubConfigUrl": pool.scope.url,
        "githubConfigSecret": secret_name,
        "runnerScaleSetName": runs_on,
        "minRunners": 0 if pool.paused else pool.min,
        "maxRunners": 0 if pool.paused else pool.max,
        # Otherwise the chart searches a live cluster for the controller.
        "controllerServiceAccount": {"namespace": controller.namespace, "name": controller.service_account},
        "listenerTemplate": {
            "metadata": {"annotations": {DIGEST_ANNOTATION: credential.digest}},
            "spec": {**controller.listeners.pod_fields, "containers": [listener]},
        },
        "template": pod.template,  # Whole, with no `containerMode`: the chart's own dind floats and has no requests.
    }
    if pool.group:
        values["runnerGroup"] = json.dumps(pool.group, ensure_ascii=False)  # The chart pastes it into YAML unquoted.
    if pool.labels:
        values["scaleSetLabels"] = sorted(pool.labels)
    if egress.proxy:
        values["proxy"] = {"http": {"url": egress.proxy}, "https": {"url": egress.proxy}, "noProxy": no_proxy(egress)}
    if egress.ca_bundle:
        values["githubServerTLS"] = {"certificateFrom": {"configMapKeyRef": {"name": CA_CONFIG_MAP, "key": CA_KEY}}}

    # A new name replaces the release: for a new registration, and (see the controller's marker) a new minor version.
    release_name = f"runners-{registration(pool, runs_on)}"
    marker = controller.minor_version
    release = install(
        f"{name}-runners",
        charts.SCALE_SET,
        release_name=release_name if marker is None else marker.apply(lambda _: release_name),
        version=controller.version,
        namespace=namespace.name,
        values=merge(values, pool.helm_values),
        egress=egress,
        timeout_seconds=pod.removal_minutes * 60,  # An uninstall waits for running jobs.
        # Old and new would be one scale set to GitHub, and removing the old would unregister both.
        opts=namespace.child(*after, delete_before_replace=True),
    )
    registered = '"runner-scale-set-id": *"[0-9]'
    return release, ApiQuestion(
        group="actions.github.com", plural="autoscalingrunnersets", name=runs_on, wanted=registered
    )
