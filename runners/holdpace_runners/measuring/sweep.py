"""Measuring a suite's cases, one after another. No case can end the sweep."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from holdpace.schema import Measurement, Result
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.process import Process
from holdpace_runners.measuring.samples import failed, measurement_of, take_sample
from holdpace_runners.measuring.tracing import Trace
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.loading import LoadedSuite

_BUILD_TIMEOUT = 4 * 3600


def sweep(
    suite: LoadedSuite, cases: Sequence[SuiteCase], sample_taken: Callable[[], object], trace: Trace | None
) -> Iterator[Result]:
    unbuilt = build(suite.build, suite.root)
    for case in cases:
        yield result_of(case, unbuilt or _measure(case, sample_taken, trace))


def result_of(case: SuiteCase, measurement: Measurement) -> Result:
    return Result(benchmark=case.benchmark, params=case.params, **dict(measurement))


def build(command: str | None, root: Path) -> Measurement | None:
    """None if all went well. A build failure is the result of every case."""
    if not command:
        return None
    with Process(["/bin/sh", "-c", command], root, _BUILD_TIMEOUT) as process:
        if not process.wait():
            return None
        failure = process.failure()
    status = failure.status if failure.status == "timeout" else "compile_error"
    return failed(CaseError(status, f"the build failed: {failure.message}", failure.log))


def _measure(case: SuiteCase, sample_taken: Callable[[], object], trace: Trace | None) -> Measurement:
    samples = []
    try:
        for first in (index == 0 for index in range(case.samples)):
            samples.append(take_sample(case, check=first, trace=trace if first else None))
            sample_taken()
    except CaseError as error:
        return failed(error)
    return measurement_of(case, samples)
