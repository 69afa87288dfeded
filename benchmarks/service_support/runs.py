"""Synthetic runs of a straight line of commits, with all that `holdpace run` says about a commit."""

import hashlib
import json
import random
from datetime import UTC, datetime, timedelta
from typing import Any

RESULTS, SAMPLES, TESTBED = 43, 10, "h100"


def commit(number: int) -> str:
    return hashlib.sha1(str(number).encode()).hexdigest()


def time_of(number: int) -> datetime:
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=10 * number)


def benchmark(index: int) -> str:
    return f"torchvision-model-{index // 4}"


def run(number: int, results: int = RESULTS, samples: int = SAMPLES, ancestors: int = 50) -> dict[str, Any]:
    """Make the run of one commit. Its samples have 1% of noise, and all their 17 digits."""
    rng = random.Random(number)
    return {
        "id": f"ci-{number}",
        "commit": commit(number),
        "branch": "main",
        "testbed": TESTBED,
        "parents": [commit(number - 1)],
        "ancestors": [commit(number - back) for back in range(1, ancestors + 1)],
        "committed_at": time_of(number).isoformat(),
        "measured_at": time_of(number + 1).isoformat(),
        "environment": {"device": "NVIDIA H100 80GB HBM3", "driver": "580.65.06", "torch": "2.11.0+cu129"},
        "results": [
            {
                "benchmark": benchmark(index),
                "params": {"batch": 4 ** (index % 4), "dtype": "fp16", "engine": "torch", "device": "cuda"},
                "status": "ok",
                "metrics": [
                    {
                        "name": "rate",
                        "unit": "inferences/s",
                        "better": "higher",
                        "samples": [(100 + 37 * index) * rng.gauss(1, 0.01) for _ in range(samples)],
                    }
                ],
            }
            for index in range(results)
        ],
    }


def imported(number: int, results: int) -> dict[str, Any]:
    """Make a run as a history file gives it: one value a result, and no ancestry."""
    whole = run(number, results, samples=1, ancestors=0)
    return {field: whole[field] for field in ("id", "commit", "branch", "testbed", "committed_at", "results")}


def body(number: int) -> bytes:
    """Make the request body that uploads one run."""
    return json.dumps(run(number)).encode()


def lnt_body(number: int) -> bytes:
    """Make the same run as `body`, in LNT's format."""
    ours = run(number)
    started = time_of(number).strftime("%Y-%m-%d %H:%M:%S")
    tests = [
        {"name": f"{each['benchmark']}/{each['params']['batch']}", "score": each["metrics"][0]["samples"]}
        for each in ours["results"]
    ]
    about = {"llvm_project_revision": str(number + 1), "start_time": started, "end_time": started}
    report = {"format_version": "2", "machine": {"name": TESTBED}, "run": about | ours["environment"]}
    return json.dumps(report | {"tests": tests}).encode()
