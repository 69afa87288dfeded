"""What holds for the results of every tool and table: `--gate`, and that no time is zero."""

import re
from collections.abc import Sequence

from holdpace.errors import HoldpaceError, suggest
from holdpace.metric_kinds import is_rate, is_time
from holdpace.patterns import matches_metric
from holdpace.schema import Measurement, Run
from holdpace.statistics.robust import median
from holdpace.text import one_line

# The rounding of 0.004, beside which another sample may well be 0.000.
_COARSE = 0.25
# The readers' words for a failure that nothing shows but the lack of a result.
_ENDS_EARLY = re.compile(
    r"the (?:output|summary|row|XML) (?:ends|is cut off|breaks off)|it printed no result"
)


def _measurements(runs: Sequence[Run]) -> list[Measurement]:
    return [side for run in runs for result in run.results for side in (result, result.base) if side]


def gate_only(runs: Sequence[Run], patterns: Sequence[str]) -> None:
    """Gate the metrics that the patterns pick, and no other. A pattern that picks none is refused."""
    metrics = [metric for side in _measurements(runs) for metric in side.metrics]
    names = {metric.name for metric in metrics}
    picked = set()
    for pattern in patterns if names else ():
        own = {name for name in names if matches_metric(pattern, name)}
        if not own:
            raise HoldpaceError(
                f"--gate: no metric is called {one_line(pattern)!r}; {suggest(pattern, names)}"
            )
        picked |= own
    for metric in metrics:
        metric.gated = metric.name in picked


def fail_unmeasured(runs: Sequence[Run], *, each_sample: bool) -> None:
    """Mark a result as crashed if all its gated times and rates are zero or less.

    One zero among several may be real, as a copy's time is, or one of hyperfine's samples.
    The comparison does not pass a fall to it. In a table `each_sample` is a row, which fails by itself
    unless the others are so small that its 0 may be rounding.
    """
    for side in _measurements(runs):
        if side.status != "ok" or all(min(each.samples) > 0 for each in side.metrics):
            continue
        speeds = [
            each
            for each in side.metrics
            if each.gated and (is_time if each.better == "lower" else is_rate)(each.name, each.unit)
        ]
        values = [
            min(each.samples) if each_sample and (each.rounding or 0) < _COARSE else median(each.samples)
            for each in speeds
        ]
        if speeds and max(values) <= 0:
            side.message = one_line(f"nothing was measured: {speeds[0].name} is {values[0]:g}")
            side.status, side.metrics, side.unmeasured = "crash", [], True


def doubt_early_ends(runs: Sequence[Run]) -> None:
    """Mark the failures that may only be a cut in the file, so that no head passes as their fix."""
    for side in _measurements(runs):
        if side.failed and _ENDS_EARLY.match(side.message or ""):
            side.unmeasured = True
