import pytest

from holdpace import Metric, Result, Run, compare


def run(commit, *, profiled):
    metrics = [Metric(name="device_time", unit="s", better="lower", samples=[2e-6] * 3)]
    if profiled:
        metrics.append(Metric(name="profiled", unit="", better="lower", gated=False, samples=[1.0] * 3))
    return Run(commit=commit * 40, results=[Result(benchmark="op", metrics=metrics)])


@pytest.mark.parametrize("base", [False, True])
@pytest.mark.parametrize("head", [False, True])
def test_equal_times_pass_only_if_the_same_clock_took_them(base, head):
    comparison = compare([run("a", profiled=base)], [run("b", profiled=head)])
    assert comparison.verdict == ("pass" if base == head else "incomplete")
