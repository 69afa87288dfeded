"""Building a checkout and measuring one case. Whatever goes wrong becomes the case's result."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from holdpace.schema import Measurement, Result
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.retakes import Retaker
from holdpace_runners.measuring.samples import Sample, failed, measurement_of, take_sample
from holdpace_runners.process.supervisor import Process
from holdpace_runners.profiling.timeline import Trace
from holdpace_runners.suite.cases import SuiteCase

BUILD_FAILED = "the build failed"
_BUILD_TIMEOUT = 4 * 3600


def build(command: str | None, root: Path, variables: Mapping[str, str] | None = None) -> Measurement | None:
    """None if all went well. A build failure is the result of every case."""
    if not command:
        return None
    try:
        with Process(["/bin/sh", "-c", command], root, _BUILD_TIMEOUT, variables=variables) as process:
            if not process.wait():
                return None
            failure = process.failure()
    except CaseError as error:
        return failed(error)
    status = failure.status if failure.status == "timeout" else "compile_error"
    return failed(CaseError(status, f"{BUILD_FAILED}: {failure.message}", failure.log))


def measure(case: SuiteCase, sample_taken: Callable[[], object], trace: Trace | None) -> Measurement:
    def take(first: bool) -> dict[None, Sample]:
        return {None: take_sample(case, check=first, trace=trace if first else None)}

    samples: list[Sample] = []
    retaker = Retaker()
    try:
        while len(samples) < case.samples:
            samples += retaker.undisturbed(partial(take, not samples)).values()
            sample_taken()
    except CaseError as error:
        return failed(error)
    return measurement_of(case, samples)


def result_of(case: SuiteCase, head: Measurement, base: Measurement | None = None) -> Result:
    return Result(benchmark=case.benchmark, params=case.params, base=base, **dict(head))
