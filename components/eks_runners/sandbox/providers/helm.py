"""Stands in for `helm.v3.Release`. Follows `provider/pkg/provider/helm_release.go` of pulumi-kubernetes."""

import json
import subprocess
from pathlib import Path
from typing import Any

import yaml

from eks_runners.sandbox import chart_folder
from eks_runners.sandbox.providers import wire
from eks_runners.sandbox.providers.base import Call, Ledger, Level, Refused, diff_response
from eks_runners.sandbox.providers.objects import Objects
from eks_runners.sandbox.providers.wire import UNKNOWN, Json
from eks_runners.sandbox.servers import Servers

RELEASE = "kubernetes:helm.sh/v3:Release"
NO_CHART = "not installed, since its chart is not at hand"
_LONGEST_NAME = 53


class Releases:
    def __init__(self, ledger: Ledger, servers: Servers, charts: Path | None) -> None:
        self._ledger, self._servers, self._charts = ledger, servers, charts
        self._objects = Objects(servers)
        self._manifests: dict[tuple[str, str], list[Json] | None] = {}  # None: Helm did not install the release.
        self._templated_crds: dict[tuple[str, str], list[Json]] = {}  # Those that Helm would remove with a release.

    def check(self, call: Call, suffix: str) -> Json:
        inputs = {"name": call.old_inputs.get("name", f"{call.urn.name}-{suffix[:8]}"), "namespace": "default"}
        inputs |= call.inputs
        if len(inputs["name"]) > _LONGEST_NAME:
            raise Refused(f"the release name {inputs['name']} is longer than Helm's limit of {_LONGEST_NAME}")
        return inputs

    def diff(self, call: Call) -> Any:
        changed = {path[0] for path in wire.differences(call.old_inputs, call.inputs)}
        return diff_response(changed, changed & {"name", "namespace"})

    def apply(self, call: Call) -> tuple[str, Json]:
        inputs = call.inputs
        if call.preview:
            return "", {**inputs, "status": UNKNOWN}
        key = namespace, name = inputs["namespace"], inputs["name"]
        if not call.state and self._exists(namespace, name):
            raise Refused(f"cannot re-use the name {name}: a release in {namespace} still has it")
        home = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
        if inputs.get("createNamespace"):
            self._objects.apply(home)
        elif not self._objects.get(home):
            raise Refused(f'namespaces "{namespace}" not found')
        chart_name, version = inputs["chart"].rpartition("/")[2], inputs.get("version", "")
        chart = self._charts / chart_name / version if self._charts and version else None
        values = [*map(_value_file, inputs.get("valueYamlFiles", ())), inputs.get("values", {})]
        if chart and (problems := [each for layer in values for each in chart_folder.value_problems(chart, layer)]):
            raise Refused(f"{chart_name} {version}: {'; '.join(problems)}")
        if chart and chart_folder.is_whole(chart):
            self._install(call, chart, values)
            self._ledger.entries[call.urn] = Level.APPLIED, ""
        else:
            self._install_crds(chart_name, version, inputs)
            self._manifests.setdefault(key, None)
            checked = Level.VALIDATED, "values checked, but the chart's templates are not in the charts folder"
            self._ledger.entries[call.urn] = checked if chart and chart.is_dir() else (Level.EMULATED, NO_CHART)
        revision = call.state.get("status", {}).get("revision", 0) + 1
        status = {"name": name, "namespace": namespace, "chart": chart_name, "version": version, "revision": revision}
        return f"{namespace}/{name}", {**inputs, "status": {**status, "status": "deployed"}}

    def read(self, call: Call, identifier: str) -> Json | None:
        return call.state if self._exists(*identifier.split("/")) else None

    def delete(self, call: Call) -> None:
        self._uninstall(call.state["namespace"], call.state["name"])
        for crd in self._templated_crds.pop((call.state["namespace"], call.state["name"]), ()):
            self._objects.delete(crd)
        if (chart := call.state["status"]["chart"]).endswith("-crd"):
            self._objects.undefine(chart.removesuffix("-crd"))

    def _exists(self, namespace: str, name: str) -> bool:
        """Where Helm installed the release, Helm knows best: somebody may have uninstalled it."""
        if self._manifests.get((namespace, name)) is None:
            return (namespace, name) in self._manifests
        return name in self._helm(namespace, "list", "--all", "--short").split()

    def _install(self, call: Call, chart: Path, values: list[Json]) -> None:
        key = namespace, name = call.inputs["namespace"], call.inputs["name"]
        flags = ["--install", "--no-hooks", "--output=json", f"--skip-crds={call.inputs.get('skipCrds', False)}"]
        # Helm's own check downloads every schema of the cluster, and only warns. The dry run below refuses.
        flags += ["--disable-openapi-validation", "--reset-values", "--values=-"]
        merged: Json = {}
        for layer in values:
            merged = _merge(merged, layer)
        release = json.loads(self._helm(namespace, "upgrade", name, str(chart), *flags, stdin=json.dumps(merged)))
        self._manifests[key] = manifest = chart_folder.documents(release.get("manifest", ""))
        hooks = [item for hook in release.get("hooks", ()) for item in chart_folder.documents(hook["manifest"])]
        try:
            for item in manifest + hooks:
                self._objects.apply(item, namespace=namespace, force=True, dry_run=True)
        except Refused:
            if not call.state:  # The engine does not know of the release, so the next run starts afresh.
                self._uninstall(namespace, name)
            raise

    def _uninstall(self, namespace: str, name: str) -> None:
        if (manifest := self._manifests.get((namespace, name))) is not None:
            for item in manifest:
                if item["metadata"].get("finalizers"):
                    self._objects.release(item, namespace)
            self._helm(namespace, "uninstall", name, "--no-hooks")
        self._manifests.pop((namespace, name), None)

    def _install_crds(self, chart: str, version: str, inputs: Json) -> None:
        """Install the CRDs that the whole chart would, as far as the folder has them."""
        values = inputs.get("values", {})
        if chart == "cert-manager":  # Its CRDs are templates behind a switch.
            wanted = values.get("crds", {}).get("enabled") or values.get("installCRDs")
            removable = not values.get("crds", {}).get("keep", True)
        else:
            removable = chart.endswith("-crd")
            wanted = removable or not inputs.get("skipCrds")
        if self._charts and wanted:
            files = sorted((self._charts / chart.removesuffix("-crd") / version).glob("crds/*.yaml"))
            crds = [crd for file in files for crd in chart_folder.documents(file.read_text())]
            for crd in crds:
                self._objects.apply(crd, force=True)
            self._templated_crds[inputs["namespace"], inputs["name"]] = crds if removable else []

    def _helm(self, namespace: str, *arguments: str, stdin: str = "") -> str:
        command = ["helm", *arguments, f"--namespace={namespace}"]
        done = subprocess.run(command, input=stdin, env=self._servers.env, capture_output=True, text=True)
        if done.returncode:
            raise Refused(done.stderr.strip())
        return done.stdout


def _value_file(asset: Json) -> Json:
    if "text" not in asset:
        raise Refused("the sandbox reads only a StringAsset in valueYamlFiles")
    return dict(yaml.safe_load(asset["text"]) or {})


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merge(base.get(key), value) for key, value in over.items()}
    return over
