"""Root file systems unpacked from Debian's packages, and kept in the user's cache. No package's script runs."""

import fcntl
import hashlib
import shutil
import tempfile
from pathlib import Path

from eks_runners.sandbox import programs
from tests.live.rig.machine import run

_SUITE = "trixie"
_SHELL = ("base-files", "bash", "coreutils", "dash", "grep", "libc-bin", "sed")
_LINKS = {
    "usr/bin/awk": "mawk",
    "usr/sbin/iptables": "iptables-nft",
    "usr/sbin/iptables-restore": "iptables-nft-restore",
    "usr/sbin/iptables-save": "iptables-nft-save",
}

LINUX = ("containernetworking-plugins", "docker.io", "docker-cli", "iproute2", "mount", "procps", "util-linux")
"""A node, and the Docker daemon's image."""
AWS_CLI = ("awscli", "curl")
RUNNER = ("ca-certificates", "docker-cli", "dumb-init", "findutils", "gzip", "jq", "libicu76", "procps", "sudo", "tar")


def root(packages):
    """The path of a tar file of the packages, a shell, and their dependencies."""
    recipe = hashlib.sha256(Path(__file__).read_bytes() + repr(packages).encode()).hexdigest()[:12]
    archive = programs.cache_folder() / f"debian-{recipe}.tar"
    archive.parent.mkdir(parents=True, exist_ok=True)
    with archive.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
                folder = Path(scratch, "root")
                run("mmdebstrap", "--variant=extract", f"--include={','.join(_SHELL + packages)}", _SUITE, folder)
                _finish(folder)
                run("tar", "-C", folder, "-cf", f"{folder}.tar", ".")
                Path(f"{folder}.tar").rename(archive)
    return archive


def _finish(folder):
    """Drop what no test reads, and do the little of the packages' scripts that matters."""
    unused = [folder / name for name in ("dev", "var/run", *(f"usr/share/{n}" for n in ("doc", "locale", "man")))]
    if aws := next(folder.glob("usr/lib/python3/dist-packages/awscli"), None):
        unused += [aws / "examples"]
        (folder / "usr/bin/aws").rename(folder / "usr/lib/aws")  # Only the CLI's own image has it on PATH.
    for path in filter(Path.is_dir, unused):
        shutil.rmtree(path)
    (folder / "var/run").symlink_to("../run")
    for name in ("etc/hostname", "etc/resolv.conf"):
        (folder / name).unlink(missing_ok=True)
    for link, target in _LINKS.items():
        if (folder / link).with_name(target).is_symlink() or (folder / link).with_name(target).exists():
            (folder / link).symlink_to(target)
    (folder / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n")
    (folder / "etc/group").write_text("root:x:0:\n")
    if (folder / "usr/bin/python3").exists():
        run("chroot", folder, "python3", "-m", "compileall", "-q", "/usr/lib/python3", "/usr/lib/python3.13")
