"""The facts of a series' page, for its chart and for the table that says the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from holdpace.reports.numbers import number_text
from holdpace.schema import Status
from holdpace.text import one_line
from holdpace.units import readable_unit
from holdpace_service.dashboard.chart_annotations import Step, noise_band, steps_of
from holdpace_service.history.failures import Attempt
from holdpace_service.history.queries import StoredSeries
from holdpace_service.runs.timeline import HistoryRun
from holdpace_service.web.addresses import Addresses


@dataclass
class Mark:
    """A measured value, or a failure in its place."""

    run: HistoryRun
    value: float | None = None
    failure: Status | None = None
    band: tuple[float, float] | None = None
    step: Step | None = None
    previous: HistoryRun | None = None
    """The run of the last value before it."""

    @property
    def new_environment(self) -> bool:
        return self.value is not None and bool(
            self.previous and self.previous.environment != self.run.environment
        )

    @property
    def notes(self) -> list[str]:
        notes = [self.step.text] if self.step else []
        notes += [self.failure.replace("_", " ")] if self.failure else []
        return notes + ["environment changed"] * self.new_environment

    def comparison(self, urls: Addresses, testbed: str) -> str | None:
        """With the value before. One commit in two environments is two runs."""
        if self.previous is None:
            return None
        if self.previous.commit == self.run.commit:
            return urls.page("compare", base_run=self.previous.name, head_run=self.run.name)
        return urls.comparison(self.previous.commit, self.run.commit, testbed)


def marks_of(series: StoredSeries | None, failures: Sequence[Attempt]) -> list[Mark]:
    """Oldest first."""
    marks = []
    if series:
        marks = [Mark(point.run, point.value) for point in series.points]
        steps = steps_of(series.values, series.key)
        for step in steps:
            marks[step.found.index].step = step
        for mark, band in zip(marks, noise_band(series.values, steps), strict=False):
            mark.band = band
    marks += [Mark(attempt.run, failure=attempt.status) for attempt in failures]
    marks.sort(key=lambda mark: mark.run.position)
    for earlier, mark in pairwise(marks):
        mark.previous = earlier.previous if earlier.value is None else earlier.run
    return marks


def chart_of(
    lines: dict[str, list[Mark]], unit: str, urls: Addresses, commit_url: Callable[[str], str | None]
) -> dict[str, Any]:
    """By testbed, the page's own first. Commits stand evenly, in the order of the history."""
    everything = [mark for marks in lines.values() for mark in marks]
    runs = dict(sorted({mark.run.position: mark.run for mark in everything}.items()))
    x_of = {place: x for x, place in enumerate(runs)}
    shown, size = readable_unit(unit, max((abs(mark.value or 0) for mark in everything), default=0))

    def point(mark: Mark, testbed: str) -> dict[str, Any]:
        facts = {
            "x": x_of[mark.run.position],
            "y": None if mark.value is None else mark.value / size,
            "text": None if mark.value is None else number_text(mark.value / size),
            "band": mark.band and [float(f"{end / size:.6g}") for end in mark.band],
            "step": mark.step and {"outcome": mark.step.outcome, "text": mark.step.text},
            "environment": mark.new_environment or None,
            "notes": mark.notes or None,
            "run": urls.run(mark.run.name),
            "comparison": mark.comparison(urls, testbed),
        }
        return {name: fact for name, fact in facts.items() if fact is not None}

    return {
        "unit": one_line(shown, 40),
        "commits": [
            {"id": run.commit[:10], "date": run.time.date().isoformat(), "url": commit_url(run.commit)}
            for run in runs.values()
        ],
        "lines": [
            {"testbed": one_line(testbed, 60), "points": [point(mark, testbed) for mark in marks]}
            for testbed, marks in lines.items()
        ],
    }
