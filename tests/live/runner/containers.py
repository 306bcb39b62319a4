"""A job's folders, and the containers that actions/runner makes for it: their mounts, paths and variables."""

import os
import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path

_SOCKET = "/var/run/docker.sock"


class Folders:
    def __init__(self, root, work_folder, repository):
        name = repository.split("/")[1]
        self.root, self.externals, self.work = root, root / "externals", root / work_folder
        self.workspace = self.work / name / name
        self.actions, self.temp = self.work / "_actions", self.work / "_temp"
        self.tools = Path(os.environ.get("RUNNER_TOOL_CACHE") or self.work / "_tool")
        self.home, self.workflow = self.temp / "_github_home", self.temp / "_github_workflow"
        self.commands = self.temp / "_runner_file_commands"

    def create(self):
        for folder in (self.workspace, self.actions, self.tools, self.home, self.workflow, self.commands):
            folder.mkdir(parents=True, exist_ok=True)


@dataclass
class Mount:
    source: str | None
    target: str
    read_only: bool = False
    written: str | None = None
    """The workflow's own text, for a mount that it asked for."""

    @classmethod
    def parse(cls, text):
        parts = text.split(":")
        read_only = len(parts) > 1 and parts[-1] == "ro"
        if read_only or len(parts) == 3:
            parts.pop()
        return cls(parts[0] if len(parts) > 1 else None, parts[-1], read_only, text)


@dataclass
class Container:
    image: str
    env: dict
    mounts: list
    paths: dict = field(default_factory=dict)
    """Where the container sees each of the runner's folders. The first match counts."""
    ports: list = field(default_factory=list)
    options: str | None = None
    alias: str | None = None
    workdir: str | None = None
    entrypoint: str | None = None
    arguments: str | None = None
    id: str | None = None

    def __post_init__(self):
        self.name = f"{re.sub(r'[^A-Za-z0-9_]', '', self.image)}_{uuid.uuid4().hex[:6]}"
        for name in ("http_proxy", "https_proxy", "no_proxy"):
            if value := os.environ.get(name) or os.environ.get(name.upper()):
                self.env = {name.upper(): value, name: value, **self.env}

    def translate(self, value):
        value = str(value)
        for outside, inside in self.paths.items():
            if value == str(outside) or value.startswith(f"{outside}/"):
                return inside + value.removeprefix(str(outside))
        return value

    def translate_all(self, env):
        return {name: self.translate(value) for name, value in env.items()}


def service_container(spec, alias):
    spec = {"image": spec} if isinstance(spec, str) else spec
    if "credentials" in spec:
        raise NotImplementedError("The stand-in runner does not log in to registries.")
    mounts = [Mount.parse(volume) for volume in spec.get("volumes", [])]
    container = Container(
        spec["image"],
        spec.get("env", {}),
        mounts,
        ports=spec.get("ports", []),
        options=spec.get("options"),
        alias=alias,
    )
    container.name = f"{uuid.uuid4().hex}_{container.name}"
    return container


def job_container(spec, folders):
    container = service_container(spec, None)
    container.paths = {
        folders.workflow: "/github/workflow",
        folders.home: "/github/home",
        folders.work: "/__w",
        folders.tools: "/__t",
        folders.externals: "/__e",
    }
    shared = [folders.work, folders.externals, folders.temp, folders.actions, folders.tools]
    shared += [folders.home, folders.workflow]
    own = [Mount(str(folder), container.translate(folder), folder == folders.externals) for folder in shared]
    container.mounts = [Mount(_SOCKET, _SOCKET), *container.mounts, *own]
    container.env["HOME"] = "/github/home"
    container.workdir = container.translate(folders.workspace)
    return container


def step_container(image, inputs, env, folders):
    shared = {
        folders.temp: "/github/runner_temp",
        folders.home: "/github/home",
        folders.workflow: "/github/workflow",
        folders.commands: "/github/file_commands",
        folders.workspace: "/github/workspace",
    }
    mounts = [Mount(_SOCKET, _SOCKET), *(Mount(str(outside), inside) for outside, inside in shared.items())]
    container = Container(image, {}, mounts, dict(reversed(shared.items())), workdir="/github/workspace")
    container.entrypoint, container.arguments = inputs.get("entrypoint"), inputs.get("args")
    container.env |= container.translate_all({**env, "HOME": folders.home})
    return container
