"""The baseline for `pulumi preview`: registers the resources of a `plan --json` with the SDKs' own classes.

It has no components, reads no settings and looks nothing up. The plan is the file `plan.json` beside it.
"""

import json
import re
from functools import reduce
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path
from typing import Any

from eks_runners import garbage

garbage.collect_less_often()  # As the standard program does, before it imports the SDKs.

import pulumi  # noqa: E402

planned = json.loads(Path("plan.json").read_text())["resources"]
# The control plane is registered by pulumi-eks, not by the program.
wanted = {r["urn"]: r for r in planned if not r["type"].startswith(("eks-runners:", "aws:eks/cluster:"))}
made: dict[str, pulumi.Resource] = {}


def declare(resource: dict[str, Any], opts: pulumi.ResourceOptions) -> pulumi.Resource:
    package, module, kind = resource["type"].split(":")
    inputs = {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in resource["inputs"].items()}
    if package == "pulumi":
        return import_module(f"pulumi_{kind}").Provider(resource["name"], opts=opts)
    if package == "kubernetes" and module.endswith(("alpha1", ".aws/v1", "karpenter.sh/v1")):
        path, kind = ["apiextensions"], "CustomResource"
    elif package == "kubernetes":
        path = [module.split("/")[0].split(".")[0], module.split("/")[1]]
        inputs.pop("compat", None)
    else:
        path = [] if module == "index" else [module.partition("/")[0]]
    if resource["type"] == "eks:index:Cluster":
        inputs["service_role"] = made[inputs["service_role"]]
    return reduce(getattr, [*path, kind], import_module(f"pulumi_{package}"))(resource["name"], opts=opts, **inputs)


needs = {urn: [other for other in resource["dependencies"] if other in wanted] for urn, resource in wanted.items()}
for urn in TopologicalSorter(needs).static_order():
    made[urn] = declare(wanted[urn], pulumi.ResourceOptions(depends_on=[made[other] for other in needs[urn]]))
