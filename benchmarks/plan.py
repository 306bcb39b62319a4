"""How long `plan`, `validate` and `--help` take, as ratios measured in one run.

    python -m benchmarks.plan [--peer PYTHON]

Each figure is the median wall time of whole processes, imports included, with the commands taking turns. Half the
pools use each controller. PYTHON is an interpreter with cloudsnorkel.cdk-github-runners, which needs Node.js.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.preview import config

HERE = Path(__file__).parent
CLI = [sys.executable, "-m", "eks_runners"]
SIZES = (1, 10, 100, 200)


def write_stack(folder: Path, count: int) -> Path:
    path = folder / str(count) / "Pulumi.bench.yaml"
    path.parent.mkdir()
    path.write_text(json.dumps({"config": config(count)}))
    return path


def run(command: list[str | Path]) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        commands: dict[str, list[str | Path]] = {"--help": [*CLI, "--help"]}
        for count in SIZES:
            stack = write_stack(Path(scratch), count)
            commands[f"plan {count}"] = [*CLI, "plan", stack]
            if count in (1, 10) and args.peer:
                commands[f"peer {count}"] = [args.peer, HERE / "cdk_peer.py", str(count)]
            if count == 1:
                commands["validate"] = [*CLI, "validate", stack]
        rounds = [{name: run(command) for name, command in commands.items()} for _ in range(args.runs)]
    took = {name: statistics.median(each[name][0] for each in rounds) for name in commands}

    for name, seconds in took.items():
        print(f"{name:10} {seconds:6.2f} s")
    print(f"peak memory, 200 pools: {max(each['plan 200'][1] for each in rounds):.0f} MB")
    for count in (1, 10) if args.peer else ():
        print(f"peer / plan, {count} pools: {took[f'peer {count}'] / took[f'plan {count}']:.2f}")
    for name in ("--help", "validate"):
        print(f"{name} / plan: {took[name] / took['plan 1']:.2f}")


if __name__ == "__main__":
    main()
