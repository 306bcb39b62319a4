"""`eks-runners sandbox`: deploys a stack to local servers, or runs a command against them."""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from eks_runners.errors import UsageError, UserError

if TYPE_CHECKING:
    from eks_runners.sandbox.deployment import Deployment
    from eks_runners.spec.stack_file import StackFile

_MEANING = {
    "applied": "created by the real AWS provider in moto, or in a real Kubernetes API server",
    "validated": "checked by the real provider or against the chart's values, but not created",
    "emulated": "played by the sandbox",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s STACK [--charts DIR] [--pull-charts] [--resources] [-- CMD...]"
    parser.add_argument("stack", metavar="STACK", help="a stack's name, or the path of a stack file")
    parser.add_argument(
        "--charts",
        metavar="DIR",
        type=Path,
        default=os.environ.get("EKS_RUNNERS_CHARTS") or None,
        help="a folder of <chart>/<version>/ to check against (default: $EKS_RUNNERS_CHARTS)",
    )
    parser.add_argument("--pull-charts", action="store_true", help="first download the charts that the folder lacks")
    parser.add_argument("--resources", action="store_true", help="list each resource as applied, validated or emulated")
    # PARSER, unlike "*", may follow options and keeps a `--` of the command's own.
    command = parser.add_argument(
        "command", metavar="CMD", nargs=argparse.PARSER, help="run this in the empty sandbox instead of deploying"
    )
    command.required = False


def run(args: argparse.Namespace) -> int:
    from eks_runners.cli import main
    from eks_runners.sandbox.programs import Unavailable
    from eks_runners.spec.stack_file import open_stack

    stack = open_stack(args.stack)
    if args.charts and not (args.charts.is_dir() or args.pull_charts):
        raise UsageError(f"The charts folder {args.charts} does not exist; add --pull-charts to create and fill it.")
    try:
        return _run(args, stack)
    except Unavailable as reason:
        if args.command:
            raise UserError(f"The sandbox cannot run: {reason}") from None
        print(f"The sandbox cannot run: {reason}\nRunning `eks-runners plan` instead, on mocks.", file=sys.stderr)
        return main(["plan", args.stack])


def _run(args: argparse.Namespace, stack: "StackFile") -> int:
    from eks_runners.sandbox import programs
    from eks_runners.spec.stack_file import find_project

    if reason := programs.unsupported():
        raise programs.Unavailable(reason)
    try:
        from eks_runners.sandbox import chart_folder, rehearsal
        from eks_runners.sandbox.deployment import Deployment
        from eks_runners.sandbox.servers import Servers
    except ModuleNotFoundError as error:
        raise UserError(f"The sandbox needs {error.name}: pip install 'eks-runners[sandbox]'") from None

    settings, charts = stack.settings, args.charts and args.charts.resolve()
    if not args.command and (missing := " and ".join(rehearsal.prerequisites(settings))):
        raise UserError(
            f"The stack uses {missing}, but the sandbox's AWS starts empty. Write a script that creates the like, "
            "sets the new ids with `pulumi config set` and runs `pulumi up`; "
            f"then run `eks-runners sandbox {args.stack} -- CMD` with it."
        )
    if args.pull_charts:
        charts = charts or programs.cache_folder() / "charts"
        print(f"Pulling the charts that {charts} lacks.", file=sys.stderr)
        chart_folder.pull(charts, rehearsal.charts_of(settings), programs.install() / "helm")
    existing = settings.cluster.existing
    print("Starting moto, etcd and the Kubernetes API server.", file=sys.stderr)
    with (
        Servers(settings.region, existing.issuer if existing else None) as servers,
        Deployment(servers, stack.path, stack.project or find_project(Path.cwd()), charts=charts) as deployment,
    ):
        if args.command:
            return _execute(args.command[args.command[0] == "--" :], deployment)
        rehearsal.store_credentials(deployment)
        _rehearse(deployment)
        _summarise(deployment, by_resource=args.resources, has_charts=bool(charts))
    return 0


def _execute(command: list[str], deployment: "Deployment") -> int:
    if os.sep in command[0]:  # The user means a path from here, and the command starts in the project's copy.
        command[0] = os.path.abspath(command[0])
    previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the command's to handle, as in a shell.
    try:
        status = subprocess.run(command, cwd=deployment.folder, env=deployment.env).returncode
    except OSError as error:
        raise UsageError(f"Cannot run {command[0]}: {error.strerror}.") from None
    finally:
        signal.signal(signal.SIGINT, previous)
    return status if status >= 0 else 128 - status


def _rehearse(deployment: "Deployment") -> None:
    from rich.console import Console

    from eks_runners.sandbox.rehearsal import STAGES

    print(f"Stack {deployment.name}, on the real Pulumi engine and local servers", flush=True)
    for name, stage in STAGES.items():
        start = time.monotonic()
        try:
            with Console(stderr=True).status(name):
                result = stage(deployment)
        except UserError:
            print(f"  FAIL  {name}", flush=True)
            raise
        print(f"  ok    {name:14}{time.monotonic() - start:3.0f} s  {result}", flush=True)


def _summarise(deployment: "Deployment", *, by_resource: bool, has_charts: bool) -> None:
    entries = sorted(deployment.ledger.entries.items(), key=lambda entry: (entry[0].type, entry[0].name))
    print()
    for level, meaning in _MEANING.items():
        resources = [(urn, why) for urn, (actual, why) in entries if actual == level]
        print(f"{len(resources):4} {level}: {meaning}")
        if by_resource:
            for urn, why in resources:
                print(f"       {urn.type}  {urn.name}" + (f"  ({why})" if why else ""))
        else:
            for why, count in Counter(why for _, why in resources if why).most_common():
                print(f"     {count:4} {why}")
    print(
        "\nNothing ran on AWS or reached GitHub. No pod ran, so waits, Helm hooks and admission webhooks were skipped."
    )
    if not has_charts:
        print("Add --pull-charts or --charts DIR to check chart values and custom resources against the real charts.")
    if not by_resource:
        print("Add --resources to list each resource.")
