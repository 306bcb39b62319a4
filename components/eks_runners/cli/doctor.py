"""`eks-runners doctor`."""

import argparse
import dataclasses
import json

from eks_runners.doctor import GROUPS, examine
from eks_runners.errors import UsageError, UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stack", nargs="?", metavar="STACK", help="a stack's name or the path of its file")
    parser.add_argument("--cluster", metavar="NAME", help="examine every ARC pool in this EKS cluster instead")
    parser.add_argument("--context", metavar="NAME", help="reach the cluster through this kubeconfig context")
    parser.add_argument("--region", help="the AWS region, when there is no stack")
    parser.add_argument(
        "--only", action="append", choices=list(GROUPS), default=[], help="run only this group; repeatable"
    )
    parser.add_argument("--offline", action="store_true", help="ask only AWS and the cluster")
    parser.add_argument(
        "--mint-tokens",
        action="store_true",
        help="judge trust policies by real ServiceAccount tokens; needs `create serviceaccounts/token`",
    )
    parser.add_argument("--json", action="store_true", help="print every check as JSON")
    parser.add_argument("-v", "--verbose", action="store_true", help="also list the checks that pass")


def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    from eks_runners.doctor import tree

    settings = None
    if args.stack:
        if args.cluster or args.region:
            raise UsageError("A stack names its own cluster and region: leave out --cluster and --region.")
        from eks_runners.spec.stack_file import open_stack

        settings = open_stack(args.stack).settings
    with Console(stderr=True).status("Connecting") as status:
        checks = examine(
            settings,
            cluster=args.cluster,
            context=args.context,
            region=args.region,
            only=args.only,
            offline=args.offline,
            mint_tokens=args.mint_tokens,
            progress=lambda done, total: status.update(f"Examined {done} of {total} chains"),
        )
    if args.json:
        print(json.dumps({"checks": [dataclasses.asdict(check) for check in checks]}, indent=2))
    else:
        console = Console(soft_wrap=True)  # A cure that was wrapped could not be pasted.
        for line in tree.lines(checks, args.verbose):
            console.print(line)
    if checks and all(check.status == "skipped" for check in checks):
        raise UserError(f"Nothing could be examined: {checks[0].message}.")
    return int(any(check.status == "fail" for check in checks))
