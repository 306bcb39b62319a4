"""The one description of a runner's pod, and of a job's pod in kubernetes mode."""

import math
from dataclasses import dataclass

import pulumi

from eks_runners.addons.egress import mirrored, outbound
from eks_runners.addons.kubernetes import env_list, field_env, literal, node_choice, requests
from eks_runners.addons.service_account import WebIdentity
from eks_runners.aws.placement import Placement
from eks_runners.iam.documents import Json
from eks_runners.k8s.merging import merge
from eks_runners.settings import Egress, Pool, names
from eks_runners.spec import capacity

# The runner images float: GitHub refuses a runner about 30 days after a newer one is released.
RUNNER_IMAGES = {
    "community": "ghcr.io/actions-runner-controller/actions-runner-controller/actions-runner:ubuntu-24.04",
    "scale-set": "ghcr.io/actions/actions-runner:latest",
}
DOCKER_IMAGE = "public.ecr.aws/docker/library/docker:28.5.2-dind"
JOB_TEMPLATE = "job-template"
JOB_TEMPLATE_KEY = "pod.json"
_JOB_TEMPLATE_FOLDER = "/etc/eks-runners"
_HOME = "/home/runner"
_HOSTED_JOB_MINUTES = 360
# The controller takes exit code 7, a refused runner version, as final: it deletes the scale set from GitHub and never
# tries again. After any other failure it waits and starts a new pod, which pulls the image afresh.
_RUN = f"trap '[ $? = 7 ] && exit 77' EXIT; source {_HOME}/run.sh"
_KEEP_NODE = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


@dataclass(frozen=True, kw_only=True)
class RunnerPod:
    pool: Pool
    identity: WebIdentity
    placement: Placement
    egress: Egress
    storage_class: str | None = None

    @property
    def template(self) -> Json:
        """The runner's pod template, with the pool's own `env` and `pod` laid over it."""
        pool = self.pool
        runner = {
            "name": "runner",
            "image": self._image,
            "resources": self._runner_resources,
        }
        template = self._base(names.RUNNER_ACCOUNT, runner)
        layers = [self._community if pool.controller == "community" else self._scale_set]
        if pool.containers != "none":
            layers.append(self._dind if pool.containers == "dind" else self._kubernetes)
        if self.egress.ca_bundle:  # The runner adds the CA to the system's bundle as it starts.
            bundle = "/etc/ssl/certs/ca-certificates.crt"
            layers.append(_runner(env=env_list({"RUNNER_UPDATE_CA_CERTS": "1", "AWS_CA_BUNDLE": bundle})))
        for layer in (*layers, _runner(env=env_list(pool.env)), pool.pod):
            template = merge(template, layer)
        return template

    @property
    def job_template(self) -> Json:
        """What the runner's hook merges into each job's pod, which would otherwise run as `default`."""
        size = {"cpu": str(self.pool.job.cpu), "memory": str(self.pool.job.memory)}
        asked = {"cpu": "0", "memory": "0"} if capacity.runner_reserves_job(self.pool) else size
        if not capacity.runner_reserves_job(self.pool):  # The newer hook copies the workspace to the node's disk.
            asked = asked | {"ephemeral-storage": str(self.pool.disk)}
        job = {"name": "$job", "resources": {"requests": asked, "limits": size}, "env": env_list(self.pool.env)}
        template = merge(self._base(names.JOB_ACCOUNT, job), {"spec": self.node_choice})
        # The community controller deletes a job's pod as soon as its runner's is deleted. The pod's main process
        # ignores the signal, so the job carries on, and the hook removes the pod at once when the job ends.
        return merge(template, self._grace) if self.pool.controller == "community" else template

    @property
    def removal_minutes(self) -> int:
        """How long Pulumi waits for the pool's runners to go. Giving up ends no job."""
        minutes = self.pool.max_job_minutes
        # GitHub kills the deploy workflow after six hours, and a run that failed is easier to resume than a killed one.
        return minutes + 10 if minutes > _HOSTED_JOB_MINUTES else min(minutes + 10, _HOSTED_JOB_MINUTES - 30)

    @property
    def node_choice(self) -> Json:
        """The part of the pool's `pod` that picks nodes, which job pods and checks must share with the runner."""
        return node_choice(self.pool.pod.get("spec", {}))

    @property
    def work_claim(self) -> Json:
        return {
            "storageClassName": self.storage_class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": str(self.pool.disk)}},
        }

    @property
    def _image(self) -> str:
        return self.pool.image or mirrored(self.egress, RUNNER_IMAGES[self.pool.controller])

    @property
    def _fs_group(self) -> int:
        image = self.pool.image or ""
        on_ubuntu_20 = "20.04" in image or image.removesuffix(":latest").endswith("summerwind/actions-runner")
        return self.pool.fs_group or (1000 if self.pool.controller == "community" and on_ubuntu_20 else 1001)

    @property
    def _runner_resources(self) -> Json:
        pool = self.pool
        asked = requests(pool.cpu, pool.memory)
        if capacity.runner_reserves_job(pool):
            both = capacity.runner_size(pool)
            asked = requests(f"{round(both.cpu * 1000)}m", f"{math.ceil(both.memory / 2**20)}Mi")
        elif pool.containers == "kubernetes":  # The job's pod asks for the disk.
            return asked
        return merge(asked, {"requests": {"ephemeral-storage": str(pool.disk)}})

    def _with_role(self, container: Json) -> Json:
        way_out = outbound(self.egress)
        ours = {"env": self.identity.env + way_out.env, "volumeMounts": [self.identity.mount, *way_out.mounts]}
        return merge(ours, container)

    def _base(self, service_account: str, container: Json) -> Json:
        way_out = outbound(self.egress)
        role: dict[str, pulumi.Input[str]] = {"eks-runners/role-arn": self.identity.role_arn}
        return {
            "metadata": {"annotations": {**_KEEP_NODE, **way_out.annotations, **role}},
            "spec": {
                **self.placement.pod_fields,
                "serviceAccountName": service_account,
                "automountServiceAccountToken": False,
                "securityContext": {"fsGroup": self._fs_group},
                "containers": [self._with_role(container)],
                "volumes": [self.identity.volume, *way_out.volumes],
            },
        }

    @property
    def _graceful_stop(self) -> list[Json]:
        return env_list({"RUNNER_GRACEFUL_STOP_TIMEOUT": str(self.pool.max_job_minutes * 60)})

    @property
    def _grace(self) -> Json:
        return {"spec": {"terminationGracePeriodSeconds": self.pool.max_job_minutes * 60 + 60}}

    @property
    def _community(self) -> Json:
        # Removing the pool deletes its pods at once. With these, a busy one finishes its job first.
        return merge(_runner(env=self._graceful_stop), self._grace)

    @property
    def _scale_set(self) -> Json:
        return _runner(command=["bash", "-c", literal(_RUN), "run.sh"])

    @property
    def _dind(self) -> Json:
        docker, mirror = self.pool.docker, self.egress.mirrors.docker
        flags = [f"--registry-mirror={literal(mirror)}"] if mirror else []
        if docker.mtu:  # The network that each job gets ignores `--mtu`.
            flags += [f"--mtu={docker.mtu}", f"--default-network-opt=bridge=com.docker.network.driver.mtu={docker.mtu}"]
        # It has the token too, because a job container's bind mounts are resolved in here.
        daemon = self._with_role(
            {
                "name": "docker",
                "image": docker.image or mirrored(self.egress, DOCKER_IMAGE),
                "args": flags,
                # Every container is in the pod's fsGroup, so the socket is usable whatever the runner's image.
                "env": env_list({"DOCKER_GROUP_GID": str(self._fs_group)}),
                "resources": requests(docker.cpu, docker.memory),
                "securityContext": {"privileged": True},
                "volumeMounts": _mounts({"docker-data": "/var/lib/docker"}),  # Counts towards the pod's disk.
            }
        )
        if self.pool.controller == "community":
            # The controller completes this container, and its runner waits for the daemon. It cannot be a native
            # sidecar: the controller is built on an API without them, although its CRD has the field.
            daemon = merge(daemon, {"env": self._graceful_stop})
            return {"spec": {"containers": [daemon], "volumes": _scratch("docker-data")}}

        socket = "unix:///var/run/docker.sock"
        shared = _mounts({"work": f"{_HOME}/_work", "docker-socket": "/var/run"})
        sidecar = daemon | {
            "args": ["dockerd", f"--host={socket}", f"--group={self._fs_group}", *flags],
            "restartPolicy": "Always",  # A native sidecar: up before the runner, and stopped after it.
            "startupProbe": {
                "exec": {"command": ["docker", "info"]},
                "periodSeconds": 2,
                "timeoutSeconds": 5,
                "failureThreshold": 60,
            },
            "volumeMounts": shared + _mounts({"externals": f"{_HOME}/externals"}) + daemon["volumeMounts"],
        }
        copy_externals = {
            "name": "externals",
            "image": self._image,
            "command": ["cp", "-r", f"{_HOME}/externals/.", "/externals/"],
            "volumeMounts": _mounts({"externals": "/externals"}),
        }
        volumes = _scratch("work", "docker-socket", "externals", "docker-data")
        layer = {"spec": {"initContainers": [copy_externals, sidecar], "volumes": volumes}}
        return merge(layer, _runner(env=env_list({"DOCKER_HOST": socket}), volumeMounts=shared))

    @property
    def _kubernetes(self) -> Json:
        variables = {
            "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE": f"{_JOB_TEMPLATE_FOLDER}/{JOB_TEMPLATE_KEY}",
            # Hooks read no ranges in `no_proxy` and no IPv6 address, so they get the API server by name.
            "KUBERNETES_SERVICE_HOST": "kubernetes.default.svc",
            # Newer hooks fill a job's pod from this image.
            "ACTIONS_RUNNER_IMAGE": mirrored(self.egress, RUNNER_IMAGES["scale-set"]),
        }
        layer = merge(
            _runner(env=env_list(variables), volumeMounts=_mounts({JOB_TEMPLATE: _JOB_TEMPLATE_FOLDER})),
            {
                "spec": {
                    "automountServiceAccountToken": True,
                    "volumes": [{"name": JOB_TEMPLATE, "configMap": {"name": JOB_TEMPLATE}}],
                }
            },
        )
        if self.pool.controller == "community":  # The controller adds the rest.
            return layer
        hooks = {
            "ACTIONS_RUNNER_CONTAINER_HOOKS": f"{_HOME}/k8s/index.js",
            "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER": "true",  # A step in the runner itself could read the GitHub key.
        }
        env = [*env_list(hooks), field_env("ACTIONS_RUNNER_POD_NAME", "metadata.name")]
        work = {"name": "work", "ephemeral": {"volumeClaimTemplate": {"spec": self.work_claim}}}
        layer = merge(layer, _runner(env=env, volumeMounts=_mounts({"work": f"{_HOME}/_work"})))
        return merge(layer, {"spec": {"volumes": [work]}})


def _runner(**fields: object) -> Json:
    return {"spec": {"containers": [{"name": "runner", **fields}]}}


def _mounts(paths: dict[str, str]) -> list[Json]:
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


def _scratch(*volumes: str) -> list[Json]:
    return [{"name": name, "emptyDir": {}} for name in volumes]
