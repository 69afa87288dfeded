"""Short ways to write runs, as the JSON that a sender would write."""

import itertools

from holdpace import Run, compare

BASE, HEAD = "aaaaaa", "bbbbbb"
_ids = itertools.count()


def metric(*samples, name="rate", unit="inferences/s", better="higher", **more):
    return {"name": name, "unit": unit, "better": better, "samples": list(samples), **more}


def result(benchmark, value, params=None, **more):
    """`value` is a rate, a status, a metric or a list of metrics."""
    if isinstance(value, str):
        return {"benchmark": benchmark, "params": params or {}, "status": value, **more}
    metrics = value if isinstance(value, list) else [value if isinstance(value, dict) else metric(value)]
    return {"benchmark": benchmark, "params": params or {}, "status": "ok", "metrics": metrics, **more}


def run(commit, results, **more):
    """`results` is a list of results, or a value for each benchmark. None leaves one out."""
    if isinstance(results, dict):
        results = [result(name, value) for name, value in results.items() if value is not None]
    return {
        "id": f"run-{next(_ids)}",
        "commit": commit,
        "branch": "main",
        "testbed": "gpu",
        "results": results,
    } | more


def compared(base, head, **more_of_the_head):
    return compare(
        Run.model_validate(run(BASE, base)), Run.model_validate(run(HEAD, head, **more_of_the_head))
    )


def compared_runs(bases, heads):
    return compare([Run.model_validate(each) for each in bases], [Run.model_validate(each) for each in heads])
