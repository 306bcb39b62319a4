"""`eks-runners validate STACK`"""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stack", metavar="STACK", help="a stack's name, or the path of a stack file")


def run(args: argparse.Namespace) -> int:
    from eks_runners.spec.siblings import sibling_warnings
    from eks_runners.spec.stack_file import open_stack

    file = open_stack(args.stack)
    for warning in file.warnings + sibling_warnings(file):
        print(f"warning: {warning}", file=sys.stderr)
    count = len(file.settings.pools)
    print(f"{file.path} is valid: {count} pool{'' if count == 1 else 's'} in {file.settings.region}.")
    return 0
