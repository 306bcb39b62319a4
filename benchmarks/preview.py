"""How long a first `pulumi preview` takes under the real engine, in the sandbox, as ratios measured in one run.

    python -m benchmarks.preview [--runs N]

Each figure is a median, with the stacks taking turns. CPU time is the whole machine's, so run nothing
else meanwhile. Half the pools use each controller.
"""

import argparse
import os
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from eks_runners.sandbox.deployment import Deployment
from eks_runners.sandbox.servers import Servers

FLAT = Path(__file__).with_name("flat.py").read_text()
SIZES = {"medium": {"cpu": 2, "memory": "4Gi"}, "large": {"cpu": 8, "memory": "16Gi"}, "arm": {"arch": "arm64"}}


def config(count: int, **more: Any) -> dict[str, Any]:
    controllers = ("community", "scale-set")
    pools = {
        f"p{n}": {"scope": f"acme/r{n}", "controller": controllers[n % 2], "aws": {"ecrPush": [f"r{n}"]}, **more}
        for n in range(count)
    }
    return {
        "aws:region": "eu-west-1",
        "eks-runners:github": {"appId": 1, "installationId": 2},
        "eks-runners:pools": pools,
    }


def busy_seconds() -> float:
    """Of the whole machine: the engine does not wait for its plugins, so their time is in nobody's account."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def preview(stack: Deployment) -> tuple[float, float]:
    """Seconds of wall time, and of CPU time."""
    start, used = time.perf_counter(), busy_seconds()
    stack.pulumi("preview")
    return time.perf_counter() - start, busy_seconds() - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with Servers() as servers, ExitStack() as cleanup:
        stacks = {"20 x 4": cleanup.enter_context(Deployment(servers, config(20, sizes=SIZES)))}
        for count in (1, 10, 50, 80, 100, 200):
            ours = stacks[str(count)] = cleanup.enter_context(Deployment(servers, config(count)))
            if count in (1, 10, 100):
                flat = stacks[f"flat {count}"] = cleanup.enter_context(Deployment(servers, config(count), FLAT))
                plan = ours.run(sys.executable, "-m", "eks_runners", "plan", ours.name, "--json").stdout
                (flat.folder / "plan.json").write_text(plan)
        # Each stack's first run also starts its stand-in for the AWS plugin.
        for stack in stacks.values():
            stack.pulumi("preview", "--target", "**aws:ec2/vpc:Vpc**", check=False)
        rounds = [{name: preview(stack) for name, stack in stacks.items()} for _ in range(runs)]
    wall, cpu = ({name: statistics.median(each[name][n] for each in rounds) for name in stacks} for n in (0, 1))

    for name in stacks:
        print(f"{name:9} {wall[name]:6.1f} s, CPU {cpu[name]:6.1f} s")
    print(f"20 pools of four labels / 80 pools: {wall['20 x 4'] / wall['80']:.2f}")
    for count in (1, 10, 100):
        print(f"ours / flat, {count} pools: {wall[str(count)] / wall[f'flat {count}']:.2f}")
    at_50, at_200 = ((cpu[str(count)] - cpu["10"]) / (count - 10) for count in (50, 200))
    print(f"CPU for each pool past the tenth, 200 / 50 pools: {at_200:.3f} / {at_50:.3f} = {at_200 / at_50:.2f}")


if __name__ == "__main__":
    main()
