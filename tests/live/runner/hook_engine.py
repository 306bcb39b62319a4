"""Runs a job's containers through the script in ACTIONS_RUNNER_CONTAINER_HOOKS, with actions/runner's requests."""

import json
import uuid

from console import Failed


def _mount(mount):
    return {
        "userProvidedValue": mount.written,
        "sourceVolumePath": mount.source,
        "targetVolumePath": mount.target,
        "readOnly": mount.read_only,
    }


def _describe(container):
    return {
        "image": container.image,
        "dockerfile": None,
        "entryPointArgs": [word.strip() for word in (container.arguments or "").split(" ") if word.strip()],
        "entryPoint": container.entrypoint,
        "workingDirectory": container.workdir,
        "createOptions": container.options,
        "registry": None,
        "environmentVariables": container.env,
        "portMappings": container.ports,
        "systemMountVolumes": [_mount(mount) for mount in container.mounts if not mount.written],
        "userMountVolumes": [_mount(mount) for mount in container.mounts if mount.written],
    }


class HookEngine:
    def __init__(self, folders, console, script, variables):
        """`variables` returns the GITHUB_ and RUNNER_ variables, which the hook gets with the runner's own paths."""
        self._folders, self._console, self._script, self._variables = folders, console, script, variables
        self._state, self._alpine, self._started = None, False, False

    def pull(self, image):
        """The hook pulls its own images."""

    def start(self, job, services):
        self._started = True
        response = self._call(
            "prepare_job", {"container": job and _describe(job), "services": [*map(_describe, services)]}
        )
        self._alpine = response.get("isAlpine")
        if job and self._alpine is None:
            raise Failed("The hook's response to prepare_job lacks isAlpine.")

    def is_alpine(self):
        return self._alpine

    def run_script(self, command, workdir, env, prepend):
        arguments = {
            "entryPointArgs": " ".join(command[1:]).split(" "),
            "entryPoint": command[0],
            "environmentVariables": env,
            "prependPath": prepend,
            "workingDirectory": workdir,
        }
        self._call("run_script_step", arguments)

    def run_container(self, container):
        self._call("run_container_step", _describe(container))

    def stop(self):
        if self._started:
            self._call("cleanup_job", {})

    def _call(self, command, arguments):
        file = self._folders.temp / "_runner_hook_responses" / f"{uuid.uuid4()}.json"
        file.parent.mkdir(exist_ok=True)
        file.touch()
        request = json.dumps({"command": command, "responseFile": str(file), "args": arguments, "state": self._state})
        node = self._folders.externals / "node20" / "bin" / "node"
        program = [str(node)] if self._script.endswith(".js") else ["bash", "-e"]
        try:
            self._console.execute(
                [*program, self._script], env=self._variables(), cwd=self._folders.workspace, stdin=f"{request}\n"
            )
        except Failed as failure:
            raise Failed(f"The container hook failed in {command}: {failure}") from None
        response = json.loads(file.read_text() or "{}") if file.exists() else {}
        file.unlink(missing_ok=True)
        if response.get("state") is not None:
            self._state = response["state"]
        return response
