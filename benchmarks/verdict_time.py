"""Time whole commands, from their start to their table.

ten-rows: ten model cases on a GPU, the same commit twice. eight-cases: eight functions that import torch on
the CPU, the same commit twice. built-in: `holdpace run` of the CPU's built-in suite. demo: the demo's table.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from holdpace.git import git

DEMO = Path(__file__).parents[1] / "examples" / "demo.py"
TEN_ROWS = "".join(
    f'[[benchmark]]\nname = "{model}"\nmodel = "{model}"\n'
    f'params = {{ {params}, dtype = "fp16", mode = ["eager", "graph"] }}\n'
    for model, params in {
        "resnet50": "batch = [1, 64]",
        "bert-base": "batch = [1, 64]",
        "tinyllama": 'phase = "prefill"',
    }.items()
)
EIGHT_CASES = """
[[benchmark]]
name = "operator"
python = "operators:make"
params = { name = ["gelu", "silu", "normalize", "softplus"], rows = [16, 256] }
"""
OPERATORS = """
import torch

def make(name, rows):
    operator, values = getattr(torch.nn.functional, name), torch.randn(rows, 1024)
    return lambda: operator(values)
"""


def holdpace(python: str, folder: Path, *arguments: str) -> Any:
    """The JSON that a command prints."""
    done = subprocess.run([python, "-P", "-m", "holdpace", *arguments], cwd=folder, stdout=subprocess.PIPE)
    if not done.stdout:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


def same_commit(python: str, folder: Path, files: dict[str, str], device: str) -> str:
    """Compare a commit of these files with itself, and describe the verdict."""
    git(folder, "init")
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-m", "Add a suite")
    comparison = holdpace(python, folder, "ab", "HEAD", "HEAD", "--device", device, "--format", "json")
    rows = [row for row in comparison["rows"] if row["gated"]]
    holding = sum(row["low"] <= 0 <= row["high"] for row in rows if None not in (row["low"], row["high"]))
    outcomes, pairs = dict(Counter(row["outcome"] for row in rows)), [row["evidence"] for row in rows]
    return f"{comparison['verdict']}, {outcomes}, pairs {pairs}, {holding} of {len(rows)} intervals hold zero"


def ten_rows(python: str, folder: Path) -> str:
    return same_commit(python, folder, {"holdpace.toml": TEN_ROWS}, "auto")


def eight_cases(python: str, folder: Path) -> str:
    return same_commit(python, folder, {"holdpace.toml": EIGHT_CASES, "operators.py": OPERATORS}, "cpu")


def built_in(python: str, folder: Path) -> str:
    results = holdpace(python, folder, "run", "--device", "cpu")["results"]
    return str(dict(Counter(result["status"] for result in results)))


def demo(python: str, folder: Path) -> str:
    with subprocess.Popen([python, DEMO, "--exit"], cwd=folder, stdout=subprocess.PIPE, text=True) as running:
        assert running.stdout
        verdicts = (line for line in running.stdout if line.startswith(("Pass", "Fail", "Incomplete")))
        verdict = next(verdicts, "no table")
        running.terminate()
    return verdict.strip()


SCENARIOS: dict[str, Callable[[str, Path], str]] = {
    each.__name__.replace("_", "-"): each for each in (ten_rows, eight_cases, built_in, demo)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--beside", metavar="PYTHON", help="also time the holdpace that this Python has")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("HOLDPACE_")]:
        del os.environ[name]
    for scenario in arguments.scenarios:
        seconds = []
        for python in filter(None, [sys.executable, arguments.beside]):
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
                os.environ["XDG_CACHE_HOME"] = cache
                started = time.perf_counter()
                result = SCENARIOS[scenario](python, Path(folder))
                seconds.append(time.perf_counter() - started)
            print(f"{scenario}, {python}: {seconds[-1]:.0f} s; {result}", flush=True)
        if arguments.beside:
            print(f"{scenario}: {seconds[0] / seconds[1]:.0%} of the other's time", flush=True)


if __name__ == "__main__":
    main()
