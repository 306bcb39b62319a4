"""Compares a stack file with its version at a git ref."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from eks_runners.errors import UsageError, UserError
from eks_runners.graph import Graph, Resource
from eks_runners.review.change import Change
from eks_runners.review.comparison import compare
from eks_runners.review.markdown import code
from eks_runners.review.values import RELEASE, at, is_inside
from eks_runners.settings import GitHub
from eks_runners.settings.model import NAMESPACE
from eks_runners.spec.stack import StackSpec
from eks_runners.spec.stack_file import StackFile, parse_stack


def file_at(path: Path, ref: str) -> bytes | None:
    """The file as the ref has it, or None if it has no such file. Raises UsageError for a ref that git lacks."""

    def git(*words: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(["git", "-C", str(path.parent), *words], capture_output=True, check=False)
        except FileNotFoundError:
            raise UsageError("--against needs git, which is not on PATH; install it.") from None

    commit = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if commit.returncode or not commit.stdout.strip().isalnum():
        said = commit.stderr.decode(errors="replace").strip() or "fetch it first, as a shallow clone may lack it"
        raise UsageError(f"--against: git finds no commit {ref!r} for {path}; {said}")
    name = commit.stdout.decode().strip()
    if not git("--literal-pathspecs", "ls-tree", name, "--", path.name).stdout:
        return None
    shown = git("cat-file", "blob", f"{name}:./{path.name}")
    if shown.returncode:
        raise UsageError(f"--against: git cannot read {path} at {ref!r}: {shown.stderr.decode(errors='replace')}")
    return shown.stdout


def change_since(ref: str, data: bytes | None, stack: StackFile, declare: Callable[[StackFile], Graph]) -> Change:
    """What would change from `data`, the stack's file at the ref. `declare` runs today's program on a stack file."""
    after = declare(stack)
    note = (
        f"From mocks: today's program on the stack file, against its version at {code(ref)}. Changes to the program "
        "and drift do not show, ids are made up, and replacements are inferred."
    )
    if data is None:
        return compare(Graph(()), after, notes=(f"{code(ref)} has no such file, so this is a new stack.", note))
    try:
        earlier = parse_stack(data, stack.path)
        moved = not _share_account(earlier, stack) or earlier.settings.region != stack.settings.region
        before = declare(earlier)
    except UserError:
        why = f"The file at {code(ref)} is refused, so everything is shown as if the stack were new."
        return compare(Graph(()), after, notes=(why, note))

    old, new = _credentials(earlier), _credentials(stack)
    differing = {holder for holder in old.keys() & new.keys() if old[holder] != new[holder]}
    secrets = [secret for secret in after.all("Secret") if _holder(secret) in differing]
    owners = {secret.parent for secret in secrets}
    # A release beside the Secret carries the credential's digest, which is what restarts its pod.
    rotated = [r.urn for r in secrets + after.all(RELEASE) if r.parent in owners]
    return compare(before, after, rotated=rotated, moved=moved, notes=(note,))


def _share_account(earlier: StackFile, stack: StackFile) -> bool:
    """Whether both may be in one account. If so, the earlier gets the same ARNs from mocks, which follow this key."""
    key = "aws:allowedAccountIds"
    old, new = (set(map(str, json.loads(each.config.get(key, "[]")))) for each in (earlier, stack))
    if old and new and not old & new:
        return False
    earlier.config.pop(key, None)
    earlier.config.update({key: stack.config[key]} if new else {})
    return True


def _holder(secret: Resource) -> str | None:
    place = (str(at(secret.inputs, "metadata", key)) for key in ("namespace", "name"))
    return None if is_inside(secret, "CommunityController") else "/".join(place)


def _credentials(stack: StackFile) -> dict[str | None, tuple[object, ...]]:
    """What tells one credential from another, by its Secret's `namespace/name`. None is the community controller's."""

    def identity(github: GitHub) -> tuple[object, ...]:
        ciphertext = stack.document.config.get(f"{NAMESPACE}{github.secret_key}")
        return github.app_id, github.installation_id, github.secrets_manager, ciphertext

    spec = StackSpec(stack.settings)
    return {None: identity(stack.settings.github)} | {
        f"{spec.namespace(name)}/{pool.secret_name}": identity(github)
        for name, pool in spec.pools.items()
        if (github := spec.own_credential(name))
    }
