"""`eks-runners doctor`."""

import argparse
import dataclasses
import json

from eks_runners.doctor import GROUPS, Check, examine
from eks_runners.errors import UsageError, UserError

_ACCOUNT = "account"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stack", nargs="?", metavar="STACK", help="a stack's name or the path of its file")
    parser.add_argument("--cluster", metavar="NAME", help="examine every ARC pool in this EKS cluster instead")
    parser.add_argument("--context", metavar="NAME", help="reach the cluster through this kubeconfig context")
    parser.add_argument("--region", help="the AWS region, when there is no stack")
    parser.add_argument(
        "--only",
        action="append",
        choices=[*GROUPS, _ACCOUNT],
        default=[],
        help="run only this group; repeatable. `account` needs no deployment, and runs only when it is named",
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

    file = None
    if args.stack:
        if args.cluster or args.region:
            raise UsageError("A stack names its own cluster and region: leave out --cluster and --region.")
        from eks_runners.spec.stack_file import open_stack

        file = open_stack(args.stack)
    elif _ACCOUNT in args.only:
        raise UsageError("--only account compares an account with a stack: name the stack.")
    checks: list[Check] = []
    others = [group for group in args.only if group != _ACCOUNT]
    with Console(stderr=True).status("Connecting") as status:

        def progress(done: int, total: int) -> None:
            status.update(f"Examined {done} of {total} chains")

        if file and _ACCOUNT in args.only:
            from eks_runners.doctor.account_checks import check_account

            checks += check_account(file, progress=progress)
        if others or not args.only:
            checks += examine(
                file.settings if file else None,
                cluster=args.cluster,
                context=args.context,
                region=args.region,
                only=others,
                offline=args.offline,
                mint_tokens=args.mint_tokens,
                progress=progress,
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
