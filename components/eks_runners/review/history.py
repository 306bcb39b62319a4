"""Compares a stack file with its version at a git ref."""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from eks_runners.errors import UsageError, UserError
from eks_runners.graph import Engine, Graph
from eks_runners.review.change import Change
from eks_runners.review.comparison import Update
from eks_runners.review.markdown import code
from eks_runners.spec.stack_file import StackFile, parse_stack

Declare = Callable[[StackFile, Engine], Graph]
"""Runs today's program on a stack file."""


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


def change_since(ref: str, data: bytes | None, stack: StackFile, declare: Declare) -> Change:
    """What would change from `data`, the stack's file at the ref."""
    note = (
        f"From mocks: today's program on the stack file, against its version at {code(ref)}. Changes to the program "
        "and drift do not show, ids are made up, and replacements are inferred."
    )
    before, moved, notes = Graph(()), False, [note]
    if data is None:
        notes.insert(0, f"{code(ref)} has no such file, so this is a new stack.")
    else:
        try:
            earlier = parse_stack(data, stack.path)
            moved = not _share_account(earlier, stack) or earlier.settings.region != stack.settings.region
            before = declare(earlier, Update(before))
        except UserError:
            notes.insert(0, f"The file at {code(ref)} is refused, so everything is shown as if the stack were new.")
    return replace(change_from(before, stack, declare, moved=moved), notes=tuple(notes))


def change_from(before: Graph, stack: StackFile, declare: Declare, *, moved: bool = False) -> Change:
    """What `pulumi up` would do to a stack whose state is `before`. Raises UserError if no state would do."""
    update = Update(before, moved=moved)
    try:
        return update.finish(declare(stack, update))
    except UserError as error:
        update = Update(before, moved=moved, unseen=True)
        return replace(update.finish(declare(stack, update)), refusal=str(error))


def _share_account(earlier: StackFile, stack: StackFile) -> bool:
    """Whether both may be in one account. If so, the earlier gets the same ARNs from mocks, which follow this key."""
    key = "aws:allowedAccountIds"
    old, new = (set(each.settings.account_ids) for each in (earlier, stack))
    if old and new and not old & new:
        return False
    earlier.config.pop(key, None)
    earlier.config.update({key: stack.config[key]} if new else {})
    return True
