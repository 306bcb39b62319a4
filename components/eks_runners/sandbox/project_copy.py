"""The sandbox's own copy of a Pulumi project and of one stack file, in which no real secret or backend is left."""

import base64
import hashlib
import os
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from eks_runners.sandbox.environment import PASSPHRASE
from eks_runners.spec.stack_file import Project

_STANDARD_PROGRAM = "import eks_runners\n\neks_runners.deploy()\n"
_LEFT_OUT = shutil.ignore_patterns(".*", "__pycache__", "node_modules", "Pulumi.yml", "Pulumi.*.yaml", "Pulumi.*.yml")
_SALT = b"sandbox!"


def copy_project(program: Project | str | None, target: Path) -> None:
    """Write a project into `target`: a copy of one, or one around a program's source, by default the standard one."""
    manifest: dict[str, Any] = {"name": "eks-runners", "runtime": "python"}
    if isinstance(program, Project):

        def left_out(folder: str, names: list[str]) -> set[str]:
            environments = {name for name in names if Path(folder, name, "pyvenv.cfg").exists()}
            itself = {name for name in names if target.is_relative_to(Path(folder, name))}
            return _LEFT_OUT(folder, names) | environments | itself

        shutil.copytree(program.root, target, ignore=left_out, ignore_dangling_symlinks=True)
        original = yaml.safe_load(min(program.root.glob("Pulumi.y*ml")).read_text())
        # Not its backend, plugins or virtualenv: the program runs on the Python that runs the sandbox.
        manifest |= {key: original[key] for key in ("name", "main", "config") if key in original}
    else:
        target.mkdir()
        (target / "__main__.py").write_text(program or _STANDARD_PROGRAM)
    (target / "Pulumi.yaml").write_text(yaml.safe_dump(manifest))


class StackCopy:
    """The stack file that the engine reads. Values keep their spelling, which YAML readers disagree about."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        root = yaml.compose(text)
        sections = {key.value: node for key, node in root.value} if root else {}
        self._nodes = (
            {key.value: _reseal(node) for key, node in sections["config"].value} if "config" in sections else {}
        )
        self.update({})

    @property
    def config(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.path.read_text())["config"])

    def update(self, changes: Mapping[str, Any]) -> None:
        for key, value in changes.items():
            if value is None:
                self._nodes.pop(key, None)
            else:
                self._nodes[key] = _node(value)
        salt = f"v1:{base64.b64encode(_SALT).decode()}:{seal('pulumi')['secure']}"
        root = _node({"encryptionsalt": salt, "config": {}})
        root.value[1][1].value = [(_node(key), node) for key, node in self._nodes.items()]
        root.value[1][1].flow_style = False
        self.path.write_text(yaml.serialize(root))


def seal(text: str) -> dict[str, str]:
    """The secret as Pulumi's passphrase provider stores it."""
    nonce = os.urandom(12)
    parts = (nonce, _cipher().encrypt(nonce, text.encode(), None))
    return {"secure": ":".join(["v1", *(base64.b64encode(part).decode() for part in parts)])}


@cache
def _cipher() -> AESGCM:
    return AESGCM(hashlib.pbkdf2_hmac("sha256", PASSPHRASE.encode(), _SALT, 1_000_000))


def _node(value: Any) -> Any:
    return yaml.compose(yaml.safe_dump(value, sort_keys=False))


def _reseal(node: Any) -> Any:
    """The node with a throwaway in place of each secret."""
    if isinstance(node, yaml.MappingNode):
        if [key.value for key, _ in node.value] == ["secure"]:
            return _node(seal("throwaway"))
        node.value = [(key, _reseal(item)) for key, item in node.value]
    elif isinstance(node, yaml.SequenceNode):
        node.value = [_reseal(item) for item in node.value]
    return node
