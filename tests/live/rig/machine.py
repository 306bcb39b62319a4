"""What the live tests need of the machine, and the namespaces that keep them apart from it."""

import ctypes
import os
import platform
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

from eks_runners.sandbox import programs

CONTROL_PLANE = "10.64.255.1"
"""The address of the API server, of DNS and of the nodes' gateway."""
INTERNET = "203.0.113.1"
"""What every public name resolves to. The range is reserved for documentation."""
BRIDGE = "vpc"
SCRATCH = Path("/dev/shm")
"""After `isolate`, a file system in memory that goes with the last process."""
NODE_ROOT_ID = 1_000_000_000
"""The id that a node's root has on the machine. As real root, the kubelet would change the kernel's settings."""
UNPRIVILEGED = {"user": NODE_ROOT_ID, "group": NODE_ROOT_ID, "extra_groups": []}

_NEW_MOUNTS, _NEW_NETWORK = 0x20000, 0x40000000
_REMOVE_AFTER_INPUT_ENDS = """
trap '' INT TERM HUP
cat
for _ in $(seq 100); do find "$@" -depth -type d -delete 2>/dev/null && break; sleep 0.2; done
"""


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}: {done.stderr[-3000:]}")
    return done.stdout


def refusal():
    """Why no node can run here, or None."""
    if reason := programs.unsupported():
        return reason
    if platform.machine() != "x86_64":
        return f"the live tests' images are for x86_64, and this is {platform.machine()}"
    if os.geteuid():
        return "a node needs root, to get its cgroups and its range of user ids"
    if missing := [name for name in ("ip", "mmdebstrap", "nsenter", "unshare") if not shutil.which(name)]:
        return f"a node needs {', '.join(missing)}, from the Debian packages iproute2, mmdebstrap and util-linux"
    try:
        run("unshare", "--net", "--mount", "ip", "link", "add", "type", "veth")
        inside = ("--map-root-user", "--net", "--cgroup", "--pid", "--fork", "--mount-proc", "true")
        run("unshare", *inside, cwd="/", **UNPRIVILEGED)
        with cgroups():
            return None
    except (OSError, RuntimeError) as error:
        return f"this machine refuses the namespaces or cgroups of a node: {error}"


def isolate():
    """Move this thread, and all that it starts from now on, into a network with no route out. There is no way back."""
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_MOUNTS | _NEW_NETWORK):
        raise OSError(ctypes.get_errno(), "unshare")
    run("mount", "--make-rprivate", "/")
    run("mount", "-t", "tmpfs", "-o", "size=500g", "scratch", SCRATCH)  # The kubelet offers this size as its disk.
    (SCRATCH / "resolv.conf").write_text(f"nameserver {CONTROL_PLANE}\n")
    run("mount", "--bind", SCRATCH / "resolv.conf", "/etc/resolv.conf")
    links = f"""
        link set lo up
        address add {INTERNET}/32 dev lo
        link add {BRIDGE} address 02:00:00:00:00:01 up type bridge
        address add {CONTROL_PLANE}/24 dev {BRIDGE}
    """
    run("ip", "-batch", "-", input=links)
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")  # Of this network alone.


def hierarchies():
    """Each cgroup hierarchy that a kubelet uses: its controllers (none under cgroup v2), and this process's place."""
    entries = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if legacy := {controllers: place for controllers, place in entries if controllers}:
        return legacy
    return {"": "/"}  # Under v2, a cgroup with processes cannot give controllers to its children.


@contextmanager
def cgroups():
    """New cgroups that a node's root owns. They are removed even if this process is killed."""
    name = f"eks-runners-{uuid.uuid4().hex[:8]}"
    folders = [Path("/sys/fs/cgroup", kind.removeprefix("name="), at[1:], name) for kind, at in hierarchies().items()]
    made = []
    try:
        for folder in folders:
            folder.mkdir()
            made.append(folder)
            for file in ("cpuset.cpus", "cpuset.mems") if "cpuset" in folder.parts else ():
                (folder / file).write_text((folder.parent / file).read_text())
            for path in (folder, *folder.iterdir()):
                os.chown(path, NODE_ROOT_ID, NODE_ROOT_ID)
    except OSError:
        for folder in made:
            folder.rmdir()
        raise
    command = ["sh", "-c", _REMOVE_AFTER_INPUT_ENDS, "sh", *folders]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.__stderr__, start_new_session=True):
        yield folders
