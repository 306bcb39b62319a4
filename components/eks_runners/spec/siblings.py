"""Compares a stack file with the others in its folder."""

from collections.abc import Iterator

from eks_runners.errors import UserError
from eks_runners.settings.origins import at_origins
from eks_runners.settings.problems import Problem, show, warning
from eks_runners.settings.project import read_file, stack_files
from eks_runners.spec.stack_file import StackFile, parse_stack


def sibling_warnings(file: StackFile) -> list[Problem]:
    """A warning for each pool whose jobs could go to another stack's runners. Refused files are left out."""
    if not file.path.name.startswith("Pulumi."):
        return []
    clashes = [problem for other in _siblings(file) for problem in _clashes(file, other)]
    return file.document.located(at_origins(file.settings, clashes))


def _siblings(file: StackFile) -> Iterator[StackFile]:
    for stack, path in stack_files(file.path.parent).items():
        try:
            if stack != file.stack:
                yield parse_stack(read_file(path), path)
        except UserError:
            continue


def _clashes(file: StackFile, other: StackFile) -> Iterator[Problem]:
    for name, pool in file.settings.pools.items():
        for their_name, theirs in other.settings.pools.items():
            if str(pool.runs_on).lower() == str(theirs.runs_on).lower() and pool.scope.overlaps(theirs.scope):
                yield warning(
                    ("pools", name, "runsOn"),
                    f"is {show(pool.runs_on)}, as for pool {their_name} in {other.path.name}, so a job would get "
                    "either stack's role, and scale sets would adopt each other; give each stack its own runsOn",
                )
                break
