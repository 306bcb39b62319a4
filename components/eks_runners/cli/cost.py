"""`eks-runners cost STACK`"""

import argparse
import json
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from eks_runners.errors import UsageError, UserError
from eks_runners.garbage import collect_less_often

if TYPE_CHECKING:
    from eks_runners.cost import Prices
    from eks_runners.cost.minutes import LabelPrice

_WIDTH = 110


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stack", metavar="STACK", help="a stack's name, or the path of a stack file")
    parser.add_argument(
        "--minutes",
        metavar="[LABEL=]N",
        type=_minutes,
        action="append",
        help="minutes of jobs a month: one number to split evenly, or once for each label",
    )
    parser.add_argument("--job-minutes", metavar="N", type=_number(0.1, 7200), help="a job's length (default: 10)")
    parser.add_argument(
        "--spot-discount", metavar="PERCENT", type=_number(0, 99), help="how far spot is below on-demand (default: 50)"
    )
    parser.add_argument("--live-prices", action="store_true", help="ask AWS's price API; needs pricing:GetProducts")
    parser.add_argument("--json", action="store_true", help="print the estimate as JSON")


def _number(least: float, most: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            if least <= float(text) <= most:
                return float(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"is {text!r}; write a number from {least:g} to {most:.0f}")

    return read


def _minutes(text: str) -> tuple[str, float]:
    label, _, count = text.rpartition("=")
    return label, _number(0, 1e12)(count)


def run(args: argparse.Namespace) -> int:
    from eks_runners.cost import idle_bill, listed_prices
    from eks_runners.cost.minutes import JOB_MINUTES, label_prices, month
    from eks_runners.cost.text import Estimate, as_json, as_text
    from eks_runners.spec.stack_file import open_stack

    collect_less_often()
    stack = open_stack(args.stack)
    region = stack.settings.region
    prices = _live_prices(region, stack.config.get("aws:profile")) if args.live_prices else listed_prices(region)
    if args.spot_discount is not None:
        prices = replace(prices, spot_discount=args.spot_discount / 100)

    from eks_runners.testing import run_stack  # Loads the SDKs, so only once the settings are accepted.

    with redirect_stdout(sys.stderr):  # Whatever the program prints is not our result.
        graph = run_stack(stack)
    job_minutes = args.job_minutes or JOB_MINUTES
    bill, labels = idle_bill(graph, prices), label_prices(graph, prices, job_minutes)
    used = month(bill.monthly, labels, _by_label(args.minutes, labels)) if args.minutes else None
    estimate = Estimate(stack=stack.stack, bill=bill, labels=labels, job_minutes=job_minutes, month=used)

    missing = estimate.missing if prices.rates else [f"There are no prices for {region}."]
    if not args.live_prices and any("no price" in text for text in missing):
        missing = [*missing, "The package's table lacks them. --live-prices asks AWS."]
    if args.json:
        print(json.dumps(as_json(estimate), indent=2))
        for text in missing:
            print(f"warning: {text}", file=sys.stderr)
        return 0
    for block in as_text(estimate):
        print(block if "\n" in block else _wrapped(block), end="\n\n")
    for heading, notes in (("Not priced", missing), ("Assumptions", estimate.assumptions)):
        if notes:
            print(
                heading,
                *(_wrapped(f"- {note}", "  ") for note in notes),
                sep="\n",
                end="\n\n" if notes is missing else "\n",
            )
    return 0


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _by_label(given: Sequence[tuple[str, float]], labels: Mapping[str, "LabelPrice"]) -> dict[str, float]:
    """GitHub matches labels without regard to case."""
    if len(given) == 1 and not given[0][0]:
        running = [label for label, price in labels.items() if not price.is_paused] or list(labels)
        return {label: given[0][1] / len(running) for label in running}
    known = {label.lower(): label for label in labels}
    minutes: dict[str, float] = {}
    for name, count in given:
        if not name:
            raise UsageError("Give --minutes one number, or LABEL=N for each label, not both.")
        if not (label := known.get(name.lower())):
            raise UsageError(f"--minutes names the label {name!r}, which the stack lacks; it has {', '.join(labels)}.")
        minutes[label] = minutes.get(label, 0) + count
    return minutes


def _live_prices(region: str, profile: str | None) -> "Prices":
    from eks_runners.cost.price_api import API_REGION, ask_prices
    from eks_runners.doctor.aws import Aws
    from eks_runners.doctor.checks import Unavailable

    if region.startswith("cn-"):
        raise UserError(f"AWS lists no prices in US dollars for {region}; leave out --live-prices.")
    try:
        return ask_prices(region, partial(Aws(API_REGION, profile).call, "pricing", "get_products"))
    except Unavailable as error:
        cure = "Sign in with the right pricing:GetProducts, or leave out --live-prices."
        raise UserError(f"Cannot read AWS's prices: {error}. {cure}") from None
