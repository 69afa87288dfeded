"""Count the verdicts of the real `holdpace ab`, on identical commits and on a planted slowdown.

Each argument is SCENARIO:SAME:PLANTED, with how many comparisons of each kind to run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from holdpace.git import git
from holdpace.percentages import change_text, interval_text

CODE = """
import time

def arithmetic():
    return lambda: sum(number * number for number in range(20_000 + 200 * {extra}))

def kernels():
    from dataclasses import replace
    from holdpace_runners.models.executor_benchmarks import launch_cost

    return replace(launch_cost({extra}), items=1)

def resnet(batch):
    import torch, transformers
    from holdpace_runners import TorchModel

    def spend_host_time(*_):
        until = time.perf_counter() + {extra}e-6
        while time.perf_counter() < until:
            pass

    torch.manual_seed(0)
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    for layer in model.modules():
        if isinstance(layer, (torch.nn.Conv2d, torch.nn.BatchNorm2d, torch.nn.ReLU)):
            layer.register_forward_pre_hook(spend_host_time)
    model.to(memory_format=torch.channels_last)
    return TorchModel(model, lambda rng: [rng.standard_normal((batch, 3, 224, 224))], items=batch)
"""
# The slowdown is in a file: if the head edited the command, both sides would run the base's.
SCRIPT = "sum(range({extra}_000_000))\n"


@dataclass(frozen=True)
class Scenario:
    """A benchmark, and the slowdown that is planted in it.

    `{extra}` in the suite and in the code is the first of `extras` on the base, and the second on the head.
    """

    planted: str
    suite: str
    extras: tuple[int, int]


SCENARIOS = {
    "resnet-graph": Scenario(
        "one more block in the last stage",
        'model = "resnet50"\nconfig.depths = [3, 4, 6, {extra}]\n'
        'params = {{ batch = 64, dtype = "fp16", mode = "graph" }}',
        (3, 4),
    ),
    "resnet-eager": Scenario(
        "15 \u00b5s of host time before each launch",
        'python = "measured:resnet"\nparams = {{ batch = 1, dtype = "fp16" }}',
        (0, 15),
    ),
    "resnet-cpu": Scenario(
        "three more blocks", 'model = "resnet50"\nconfig.depths = [3, 4, {extra}, 3]', (6, 9)
    ),
    "kernels": Scenario("2% more launches", 'python = "measured:kernels"\nparams.mode = "graph"', (500, 510)),
    "function": Scenario("10% more arithmetic", 'python = "measured:arithmetic"', (0, 10)),
    "command": Scenario("20% more arithmetic", 'command = ["{python}", "-S", "script.py"]', (10, 12)),
}


def make_repository(folder: Path, scenario: Scenario) -> None:
    """Make a repository of two commits: the base, and then the slower head."""
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    git(folder, "init")
    for extra in scenario.extras:
        (folder / "holdpace.toml").write_text(
            '[[benchmark]]\nname = "case"\n' + scenario.suite.format(extra=extra, python=sys.executable)
        )
        (folder / "measured.py").write_text(CODE.format(extra=extra))
        (folder / "script.py").write_text(SCRIPT.format(extra=extra))
        git(folder, "add", "--all")
        git(folder, *author, "commit", "--allow-empty", "-m", f"Set extra to {extra}")


def count_verdicts(label: str, folder: Path, head: str, times: int, options: list[str]) -> None:
    """Compare `head` with the base commit so many times, and print how often each verdict came."""
    verdicts, outcomes, seconds = Counter[str](), Counter[str](), []
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HOLDPACE_")}
    for _ in range(times):
        started = time.perf_counter()
        command = [sys.executable, "-m", "holdpace", "ab", "HEAD~", head, *options, "--format", "json"]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        seconds.append(time.perf_counter() - started)
        if not done.stdout:
            sys.exit(done.stderr)
        comparison = json.loads(done.stdout)
        verdicts[comparison["verdict"]] += 1
        for row in (row for row in comparison["rows"] if row["gated"]):
            outcomes[row["outcome"]] += 1
            metric = row["unit"], row["better"]
            interval = interval_text(row["low"], row["high"], *metric)
            change = f"{change_text(row['change'], *metric)} ({interval})"
            evidence = f"{row['evidence']} pairs, {seconds[-1]:.0f} s {row['message'] or ''}"
            print(f"  {row['outcome']} {change}, {evidence}", file=sys.stderr, flush=True)
    if times:
        print(
            f"{label}: {dict(verdicts)}; rows {dict(outcomes)}; median {median(seconds):.0f} s a verdict",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Scenarios: {', '.join(SCENARIOS)}")
    parser.add_argument("plans", nargs="+", metavar="SCENARIO:SAME:PLANTED")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--max-pairs", default="12")
    arguments = parser.parse_args()
    options = ["--device", arguments.device, "--max-pairs", arguments.max_pairs]
    for name, same, planted in (plan.split(":") for plan in arguments.plans):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
            os.environ["XDG_CACHE_HOME"] = cache
            make_repository(Path(folder), SCENARIOS[name])
            count_verdicts(f"{name}, {SCENARIOS[name].planted}", Path(folder), "HEAD", int(planted), options)
            count_verdicts(f"{name}, same commit", Path(folder), "HEAD~", int(same), options)


if __name__ == "__main__":
    main()
