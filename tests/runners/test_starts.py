"""What shortens a runner's own start. The scripts are taken from a pod, and run with its paths under a folder."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from eks_runners.cost.nodes import nodes_of
from eks_runners.cost.prices import listed_prices
from tests.graphs import BUILD, changed, container, env, mounts, stack, template
from tests.runners.test_container_role import scripts_of
from tests.settings import support

SET = {"controller": "scale-set"}
EXTERNALS = "/home/runner/externals"


def own(kind, **fields):
    return SET | {"pod": {"spec": {kind: [fields]}}}


POOLS = {
    "plain": SET,
    "no-role": SET | {"docker": {"shareRole": False}},
    "limited": own("initContainers", name="docker", resources={"limits": {"memory": "8Gi"}}),
    "command": own("containers", name="runner", command=["/home/runner/run.sh"]),
    "helper": own("initContainers", name="helper", image="helper:1"),
    "copier": own("initContainers", name="externals", resources={"limits": {"memory": "1Gi"}}),
    "probe": own("initContainers", name="docker", startupProbe={"periodSeconds": 5}),
    "chosen": own("containers", name="helper", image="helper:1") | {"docker": {"externals": "on-demand"}},
    "eager": SET | {"docker": {"externals": "at-start"}},
    "volume": SET | {"docker": {"externals": "image-volume"}},
    "ahead": SET | {"pullAhead": True, "sizes": {"big": {"cpu": 4}, "arm": {"arch": "arm64"}}},
    "old": {"pullAhead": True},
    "disks": SET | {"diskMibps": 300, "sizes": {"fast": {"diskMibps": 1000}, "big": {"cpu": 4}}},
}


@pytest.fixture(scope="module")
def graph():
    return stack(pools={name: BUILD | pool for name, pool in POOLS.items()})


@pytest.mark.parametrize(
    ("pool", "before", "has_probe"),
    [
        ("plain", ["docker"], False),
        ("limited", ["docker"], False),
        ("command", ["externals", "docker"], True),
        ("helper", ["externals", "docker", "helper"], True),
        ("copier", ["externals", "docker"], True),
        ("probe", ["externals", "docker"], True),
        ("chosen", ["docker"], True),
        ("eager", ["externals", "docker"], False),
        ("volume", ["docker"], False),
    ],
)
def test_only_a_pod_that_may_count_on_them_waits_for_the_copy_and_a_probe(graph, pool, before, has_probe):
    pod = template(graph, pool)
    daemon = container(pod, "docker")
    assert [each["name"] for each in pod["spec"]["initContainers"]] == before
    assert ("exec" in daemon.get("startupProbe", {})) == has_probe
    assert mounts(daemon)[EXTERNALS] == "externals"


def test_an_image_volume_is_the_runners_own_image(graph):
    pod = template(graph, "volume")
    (volume,) = [each for each in pod["spec"]["volumes"] if each["name"] == "externals"]
    (mount,) = [each for each in container(pod, "docker")["volumeMounts"] if each["name"] == "externals"]
    assert volume == {"name": "externals", "image": {"reference": container(pod)["image"]}}
    assert f"/{mount['subPath']}" == mount["mountPath"]
    assert "EKS_RUNNERS_EXTERNALS" not in env(container(pod))


class Runner:
    """The runner's container of a pool, with a `docker` that prints its arguments."""

    def __init__(self, pod, root):
        def moved(text):
            for folder in ("/opt/eks-runners", "/home/runner", "/usr/local/sbin", "/var/run/docker.sock"):
                text = text.replace(folder, f"{root}{folder}")
            return text

        self.root, self.source, self.copy = root, Path(moved(EXTERNALS)), Path(moved("/opt/eks-runners/externals"))
        for folder in (self.source / "node24/bin", self.copy, root / "var/run"):
            folder.mkdir(parents=True)
        (self.source / "node24/bin/node").write_text("node")
        for path, text in scripts_of(pod).items():
            self.install(moved(path), moved(text).replace("sleep 30", "sleep 0.2").replace(">= 120", ">= 1"))
        self.install(root / "bin/docker", '#!/bin/sh\n[ -e "$HOME/down" ] && echo refused >&2 && exit 1\necho "$@"')
        self.env = {name: moved(value) for name, value in env(container(pod)).items() if isinstance(value, str)}
        self.env |= {"HOME": str(root), "PATH": f"{root}/usr/local/sbin:{root}/bin:{os.defpath}"}
        self.first = moved(container(pod)["command"][0])

    def install(self, path, text):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
        Path(path).chmod(0o755)

    def listen(self):
        with pytest.MonkeyPatch.context() as patch, socket.socket(socket.AF_UNIX) as listener:
            patch.chdir(self.root / "var/run")  # A socket's whole path may be too long.
            listener.bind("docker.sock")

    def start(self, *command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(list(map(str, command)), env=self.env, text=True, **pipes)

    def run(self, *command):
        """Ends only once any process that it left in the background has."""
        process = self.start(*command)
        said = "".join(process.communicate())
        return process.returncode, said

    @property
    def has_copied(self):
        return (self.copy / "node24/bin/node").exists()


@pytest.fixture
def runner(graph, tmp_path, request):
    if not Path("/proc/self").exists():
        pytest.skip("the scripts are for Linux")
    return Runner(template(graph, getattr(request, "param", "plain")), tmp_path)


@pytest.mark.parametrize("runner", ["plain", "no-role"], indirect=True)
def test_only_a_container_that_mounts_the_externals_has_them_copied(runner):
    assert (runner.run("docker", "run", "image"), runner.has_copied) == ((0, "run image\n"), False)
    mount = f"{runner.source}:/__e:ro"
    assert (runner.run("docker", "create", "-v", mount), runner.has_copied) == ((0, f"create -v {mount}\n"), True)


def test_calls_at_once_copy_once_and_all_wait_for_it(runner):
    runner.install(runner.root / "bin/cp", '#!/bin/sh\necho >> "$HOME/copies"; sleep 0.3; exec /bin/cp "$@"')
    check = f"$EKS_RUNNERS_EXTERNALS && cat {runner.copy}/node24/bin/node"
    calls = [runner.start("sh", "-c", check) for _ in range(3)]
    assert [each.communicate() for each in calls] == [("node", "")] * 3
    assert (runner.root / "copies").read_text() == "\n"


def test_a_copy_that_was_killed_is_made_again(runner):
    runner.install(runner.root / "bin/cp", '#!/bin/sh\nrm "$0"; kill -9 $PPID')
    script = runner.env["EKS_RUNNERS_EXTERNALS"]
    assert (runner.run(script)[0], runner.has_copied) == (-9, False)
    assert (runner.run(script)[0], runner.has_copied) == (0, True)


@pytest.mark.parametrize("program", ["cp", "ln"])
def test_a_full_disk_fails_the_container_with_the_reason(runner, program):
    runner.install(runner.root / "bin" / program, "#!/bin/sh\necho No space left >&2; exit 1")
    status, said = runner.run("docker", "create", "-v", f"{runner.source}:/__e")
    assert (status, "No space left" in said, "create" in said) == (1, True, False)


@pytest.mark.parametrize(("has_job", "copies"), [(False, True), (True, False)])
def test_a_runner_copies_by_itself_only_while_it_is_idle(runner, has_job, copies):
    runner.listen()
    if has_job:
        (runner.source.parent / "_work/_temp").mkdir(parents=True)
    assert (runner.run(runner.first, "ls", runner.copy), runner.has_copied) == ((0, ""), copies)


def test_an_image_whose_path_misses_the_wrapper_copies_before_the_runner(runner):
    runner.listen()
    runner.env["PATH"] = runner.env["PATH"].partition(":")[2]
    assert runner.run(runner.first, "ls", runner.copy) == (0, "node24\n")


@pytest.mark.parametrize(("listens", "words"), [(False, "its socket does not exist"), (True, "refused")])
def test_the_runner_does_not_start_without_its_daemon(runner, listens, words):
    (runner.root / "down").touch()
    if listens:
        runner.listen()
    status, said = runner.run(runner.first, "echo", "started")
    assert (status, words in said, "started" in said) == (1, True, False)


def test_an_image_without_the_cli_starts_once_the_socket_exists(runner):
    runner.listen()
    runner.install(runner.root / "bin/docker", "#!/bin/sh\nexit 127")
    assert runner.run(runner.first, "echo", "started") == (0, "started\n")


def test_each_kind_of_node_gets_one_puller_that_starts_with_the_runners_last_image(graph):
    pullers = {each.name: each.inputs["spec"]["template"]["spec"] for each in graph.all("DaemonSet")}
    order = {name: [each["name"] for each in pod["containers"]] for name, pod in pullers.items()}
    assert order == {
        "runners-pool-ahead-puller": ["runner", "docker"],
        "runners-pool-ahead.arm-puller": ["runner", "docker"],
        "runners-pool-old-puller": ["docker", "runner"],
    }
    puller, pod = pullers["runners-pool-ahead-puller"], template(graph, "ahead")
    assert [each["image"] for each in puller["containers"]] == [
        container(pod, n)["image"] for n in ("runner", "docker")
    ]
    assert all(puller[key] == pod["spec"][key] for key in ("nodeSelector", "tolerations"))
    assert (puller["automountServiceAccountToken"], "volumes" in puller) == (False, False)


def test_a_faster_disk_has_the_iops_that_gp3_needs_for_it_and_its_price(graph):
    def disk(name):
        (device,) = graph.one("EC2NodeClass", f"-{name}-class").inputs["spec"]["blockDeviceMappings"]
        return device["ebs"].get("throughput"), device["ebs"].get("iops")

    def hourly(name):
        selector = template(graph, name)["spec"]["nodeSelector"]
        return nodes_of(graph, selector, listed_prices("us-east-1")).hourly("m5.large")

    assert [disk(name) for name in ("plain", "disks", "disks.fast")] == [(None, None), (300, 3000), (1000, 4000)]
    assert not graph.all("EC2NodeClass", "disks.big-class")
    assert hourly("disks") - hourly("plain") == pytest.approx(175 * 0.04 / 730)
    assert hourly("disks.fast") - hourly("plain") == pytest.approx((875 * 0.04 + 1000 * 0.005) / 730)


def test_writing_the_default_throughput_replaces_no_node():
    assert changed(stack(), stack(pools={"build": BUILD | {"diskMibps": 125}})) == set()


VOLUME = SET | {"docker": {"externals": "image-volume"}}
THEIRS = {"cluster": {"existing": {"name": "shared"}}}


@pytest.mark.parametrize(
    ("pool", "more", "key", "words"),
    [
        ({"docker": {"externals": "at-start"}}, {}, "pool.docker.externals", "controller: scale-set"),
        (VOLUME, {"cluster": {"version": "1.34"}}, "pool.docker.externals", "1.35"),
        (POOLS["copier"] | {"docker": {"externals": "on-demand"}}, {}, "pool.pod.spec.initContainers[0].name", "image"),
        ({"diskMibps": 300}, {"cluster": {"nodes": "managed"}}, "pool.diskMibps", "karpenter"),
        (SET | {"diskMibps": 300}, THEIRS, "pool.diskMibps", "your own nodes"),
        ({"diskMibps": 1001}, {}, "pool.diskMibps", "1000"),
    ],
)
def test_what_cannot_work_is_refused(pool, more, key, words):
    support.assert_only(support.refusals(support.stack(pool, **more)), key, words)


@pytest.mark.parametrize(("pool", "key"), [(VOLUME, "docker.externals"), (SET | {"pullAhead": True}, "pullAhead")])
def test_what_depends_on_an_existing_clusters_nodes_is_warned_of(pool, key):
    _, warnings = support.read(support.stack(pool, **THEIRS))
    assert f"pools.build.{key}" in [each.key for each in warnings]


def test_a_community_pool_does_not_take_the_default_for_the_externals():
    defaults = {"docker": {"externals": "at-start"}, "sizes": {"big": {"docker": {"externals": "at-start"}}}}
    settings, _ = support.read(support.stack({}, poolDefaults=defaults))
    pool = settings.pools["build"]
    assert (pool.docker.externals, pool.sizes["big"].docker.externals) == (None, None)


def test_a_puller_keeps_to_the_runners_nodes_but_not_away_from_their_pods():
    zone = {"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["eu-west-1a"]}]}
    nodes = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [zone]}}}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname"}]}
    pool = BUILD | SET | {"pullAhead": True, "pod": {"spec": {"affinity": nodes | {"podAntiAffinity": apart}}}}
    assert stack(pools={"build": pool}).one("DaemonSet").inputs["spec"]["template"]["spec"]["affinity"] == nodes
