"""Reads a stack file without the engine: into what the engine would deliver, then through the one reader."""

import dataclasses
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from eks_runners.errors import UserError
from eks_runners.settings.model import NAMESPACE, Settings
from eks_runners.settings.pem import throwaway
from eks_runners.settings.problems import KeyPath, Problem, SettingsError, fold, show, warning
from eks_runners.settings.project import Project as Project
from eks_runners.settings.project import find_project as find_project
from eks_runners.settings.project import read_file, stack_files, stack_name
from eks_runners.settings.pulumi_yaml import Node, YamlError, load, scalar_text
from eks_runners.spec.reader import read_settings
from eks_runners.spec.stack import StackSpec

_TEXT_PARENTS = {"env", "tags", "nodeselector", "labels", "watchrepositories", "ecrpull", "ecrpush", "s3read",
                 "s3write", "secretsread", "statements", "scope", "group", "runson", "context", "name"}  # fmt: skip


@dataclass(frozen=True)
class StackFile:
    """A stack file that was accepted. Nothing in it was decrypted, so `settings.secrets` is empty."""

    path: Path
    stack: str
    project: Project | None
    settings: Settings
    warnings: list[Problem]
    document: "Document" = dataclasses.field(repr=False, compare=False)

    @cached_property
    def config(self) -> dict[str, str]:
        """What the engine would deliver, by full key, with a throwaway for every needed secret and no other secret."""
        needed = StackSpec(self.settings).needed_secrets
        clear = {key: value for key, value in self.document.config.items() if key not in self.document.secret_keys}
        return clear | {NAMESPACE + name: throwaway(is_app) for name, is_app in needed.items()}

    @property
    def secret_keys(self) -> set[str]:
        return {NAMESPACE + name for name in StackSpec(self.settings).needed_secrets}


def open_stack(ref: str) -> StackFile:
    """The stack of that name in the current project, or in the file at that path. Raises UserError."""
    path = Path(ref)
    if not (ref.endswith((".yaml", ".yml", ".json")) or (os.path.exists(ref) and not os.path.isdir(ref))):
        project = find_project(Path.cwd())
        files = project.stack_files() if project else stack_files(Path())
        name = ref.rpartition("/")[2]  # Pulumi also takes organization/project/stack.
        if name not in files:
            cure = f"use one of {', '.join(files)}, or" if files else "run this in a Pulumi project, or"
            raise UserError(f"There is no stack {show(ref)} here; {cure} give a stack file's path.")
        path = Path(os.path.relpath(files[name]))
    return parse_stack(read_file(path), path)


def parse_stack(data: bytes, path: Path) -> StackFile:
    """The stack in `data`, as if it were the file at `path`. Raises SettingsError, each problem with its line."""
    project = find_project(path.parent)
    document = Document(data, path, project)
    problems = list(document.problems())
    try:
        settings, warnings = read_settings(
            stack_name(path),
            document.config,
            document.secret_keys,
            sealed=True,
            project=project.name if project else "",
        )
    except SettingsError as error:
        refused = {problem.path for problem in error.problems}
        problems = [problem for problem in problems if problem.path not in refused] + error.problems
        if "environment" in document.root.children():
            problems = [_noting_esc(problem) for problem in problems]
        raise SettingsError(document.located([problem for problem in problems if not problem.is_warning])) from None
    if refusals := [problem for problem in problems if not problem.is_warning]:
        raise SettingsError(document.located(refusals))
    return StackFile(path, stack_name(path), project, settings, document.located(problems + warnings), document)


class Document:
    """A stack file as the engine sees it. Secrets stay encrypted."""

    def __init__(self, data: bytes, path: Path, project: Project | None) -> None:
        self.path = path
        try:
            self.root, self.duplicates = load(data)
            section = self.root.children().get("config", Node(1, None))
            for node in (self.root, section):
                if not isinstance(node.value, dict | None):
                    raise YamlError(node.line, "is not a stack file; write config: and, under it, keys with values")
        except YamlError as error:
            raise SettingsError([Problem((), error.message, place=f"{path}:{error.line}")]) from None
        namespace = f"{project.name}:" if project else NAMESPACE
        self.nodes: dict[str, Node] = {}
        for key, node in section.children().items():
            if (full := _full_key(key, namespace)) in self.nodes:
                self.duplicates.append((("config", key), self.nodes[full].line, node.line))
            self.nodes[full] = node
        shared = {_full_key(key, namespace): node for key, node in project.config.items()} if project else {}
        self.config = {key: _deliver(node) for key, node in (shared | self.nodes).items()}
        self.secret_keys = {key for key, node in self.nodes.items() if _holds_secret(node)}

    def problems(self) -> Iterator[Problem]:
        """What only the file shows."""
        for path, first, second in self.duplicates:
            inner = (str(path[1]).removeprefix(NAMESPACE), *path[2:]) if path[0] == "config" and path[1:] else path
            yield Problem(inner, f"is given twice, here and on line {first}; keep one", place=f"{self.path}:{second}")
        for key, node in self.root.children().items():
            place = f"{self.path}:{node.line}"
            if str(key).startswith((NAMESPACE, "aws:")):
                yield Problem(
                    (key,), "is outside config:, where Pulumi ignores it; indent it under config:", place=place
                )
            elif key == "environment":
                message = "brings in values that only Pulumi can read; run `pulumi preview` to check them too"
                yield dataclasses.replace(warning((key,), message), place=place)
        for key, top in self.nodes.items():
            if key.startswith(NAMESPACE) and key not in self.secret_keys:
                for path, node in top.walk((key.removeprefix(NAMESPACE),)):
                    if _is_altered(path, node):
                        message = (
                            f"is typed {show(node.source)}, which YAML reads as {show(node.value)}; put it in quotes"
                        )
                        yield Problem(path, message)

    def located(self, problems: list[Problem]) -> list[Problem]:
        """The problems in the file's order, each with the line of its key, or of the nearest key above it."""
        placed = [p if p.place else dataclasses.replace(p, place=f"{self.path}:{self._line(p.path)}") for p in problems]
        return sorted(placed, key=lambda problem: int(problem.place.rpartition(":")[2]))

    def _line(self, path: KeyPath) -> int:
        starts = (path[:length] for length in range(len(path), -1, -1))
        return next(line for start in starts if (line := self._lines.get(start) or self._lines.get(_folded(start))))

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        """Each key's line by its path, as typed and in the form that all styles of a key share."""
        lines: dict[KeyPath, int] = {(): self.root.children().get("config", self.root).line}
        for key, top in self.nodes.items():
            lines |= {path: node.line for path, node in top.walk((key.removeprefix(NAMESPACE),))}
        return {_folded(path): line for path, line in lines.items()} | lines


def _noting_esc(problem: Problem) -> Problem:
    if not problem.message.startswith("is missing"):
        return problem
    return dataclasses.replace(problem, message=f"{problem.message} (only Pulumi reads the ESC environment)")


def _folded(path: KeyPath) -> KeyPath:
    return tuple(fold(part) if isinstance(part, str) else part for part in path)


def _full_key(key: str, namespace: str) -> str:
    return key.replace(":config:", ":", 1) if ":" in key else namespace + key


def _deliver(node: Node) -> str:
    """A top-level scalar reaches the program as text, anything else as JSON."""
    if isinstance(node.value, dict | list):
        return json.dumps(node.plain(), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "" if node.value is None else scalar_text(node.value)


def _holds_secret(node: Node) -> bool:
    children = node.children()
    if children.keys() == {"secure"} and isinstance(children["secure"].value, str):
        return True
    return any(map(_holds_secret, children.values()))


def _is_altered(path: KeyPath, node: Node) -> bool:
    """Whether YAML turned the scalar into something else that the reader would accept without knowing."""
    if isinstance(node.value, dict | list | None) or scalar_text(node.value) == node.source:
        return False
    parts = [fold(str(part)) for part in (path[2:] if path[0] == "pools" else path)]
    keys = {part for before, part in pairwise(["", *parts]) if before != "sizes"}  # A size may have any name.
    if keys & {"pod", "helmvalues"}:  # A file mode there is meant to be octal.
        return False
    is_octal = re.fullmatch(r"[+-]?0\d+", node.source) and node.value != int(node.source)
    return bool(is_octal or keys & _TEXT_PARENTS)
