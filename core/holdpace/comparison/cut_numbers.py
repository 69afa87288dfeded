"""Rows that could look better than they are, because a file ends within a number."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from holdpace.comparison.commit_results import MetricLooks
from holdpace.comparison.gaps import Gap
from holdpace.comparison.rows import Draft
from holdpace.schema import CaseKey, Metric, Run
from holdpace.schema.results import CutLoss
from holdpace.statistics.judgement import NOTICEABLE, THRESHOLD

# A lost digit is worth ten times, and an exponent or a unit mostly 1,000. A slowdown makes up for some of it.
_LIKE_A_LOST_DIGIT, _LIKE_A_LOST_SUFFIX = 3, 10
_FLOAT_ERROR = 1e-12


@dataclass
class _Files:
    """How the files of one side end."""

    runs: Sequence[Run]

    @cached_property
    def cut_cases(self) -> set[CaseKey]:
        return {result.key for run in self.runs if run.cut_short for result in run.results}

    @cached_property
    def open_cases(self) -> set[CaseKey]:
        """The cases of the files that end in a number, whichever row it is in."""
        return {
            result.key
            for run in self.runs
            if any(metric.cut_step for each in run.results for metric in each.metrics)
            for result in run.results
        }


@dataclass
class _LastNumber:
    """A sample that ended its file, beside the other side's value (`level`) and metrics."""

    metric: Metric
    level: float
    others: Sequence[Metric]
    stops_early: bool
    is_usual: bool
    """Whether the other side's file ends in a number too, so that a missing newline is no sign of a cut."""

    def may_have_shrunk(self) -> bool:
        """Whether it may be larger than it reads, and than `level`."""
        value, step = self.metric.samples[-1], self.metric.cut_step or 1
        if not value:
            # It stands for less than 1, which beats any count.
            return bool(self.metric.unit or self.level < 1)
        losses = self.metric.cut_losses
        is_plain = self.is_usual and not {"digits", "suffix"}.intersection(losses)
        if value * (_LIKE_A_LOST_SUFFIX if is_plain else _LIKE_A_LOST_DIGIT) < self.level:
            return True
        if self._may_lack_suffix:
            return self._is_own or self._is_odd
        if self._differs and "digits" in losses and not self.is_usual:
            return True
        # A slowdown that shows already is judged as it reads, unless much more of it may be lost.
        judged = value if self._differs and value > self.level else self.level
        decimals_count = "decimals" in losses and value * (1 + step) > judged * (1 + THRESHOLD)
        return (decimals_count or "digits" in losses) and self._is_odd

    def may_have_grown(self) -> bool:
        """Whether it may be smaller than it reads, as it is if `e-05` or `us` was lost."""
        value = self.metric.samples[-1]
        if value and self._may_lack_suffix:
            return self._is_own or self._is_odd
        return value > self.level * _LIKE_A_LOST_SUFFIX

    @property
    def _differs(self) -> bool:
        return not math.isclose(self.metric.samples[-1], self.level, rel_tol=THRESHOLD)

    @property
    def _is_own(self) -> bool:
        """Whether it is not just the other side's number. With a suffix lost, being close says nothing."""
        return self.metric.samples[-1] != self.level

    @property
    def _may_lack_suffix(self) -> bool:
        """If the other side's file ends without an exponent or a unit too, this row has none."""
        is_shared = any("decimals" in each for each in self._endings) if self._endings else self.is_usual
        return "suffix" in self.metric.cut_losses and not is_shared

    @property
    def _is_odd(self) -> bool:
        """Whether it is written otherwise than the other side's, or alone ends a file that stops early."""
        samples = [sample for each in self.others for sample in each.samples] or [self.level]
        is_repeated = self.metric.samples[-1] in samples
        if not is_repeated and any(_lacks_digits(self.metric, each) for each in samples):
            return True
        return _ending(self.metric) not in self._endings if self._endings else self.stops_early

    @property
    def _endings(self) -> list[set[CutLoss]]:
        return [_ending(each) for each in self.others if each.cut_step]


def hold_up_cut_numbers(drafts: Sequence[Draft], base: Sequence[Run], head: Sequence[Run]) -> None:
    """Hold up each row whose last number shows a sign of a cut that would flatter the head."""
    base_files, head_files = _Files(base), _Files(head)
    for draft in drafts:
        if not draft.gap and _may_be_flattered(draft, base_files, head_files):
            draft.gap = Gap.CUT_NUMBER


def _may_be_flattered(draft: Draft, base_files: _Files, head_files: _Files) -> bool:
    row, values = draft.row, draft.values
    if not values or row.base is None:
        return False
    for side, files, other, other_files, is_smaller_flattering in (
        (values.head, head_files, values.base, base_files, row.better == "lower"),
        (values.base, base_files, values.head, head_files, row.better != "lower"),
    ):
        for metric in _open_metrics(side) if side else ():
            level, others = (other.value, other.metrics) if other else (row.base, [])
            # The head's runs hold both halves of a pair.
            stops_early = draft.key in (head_files if draft.paired else files).cut_cases
            is_usual = not draft.paired and draft.key in other_files.open_cases
            last = _LastNumber(metric, level, others, stops_early, is_usual)
            if level > 0 and (last.may_have_shrunk() if is_smaller_flattering else last.may_have_grown()):
                return True
    return False


def _open_metrics(side: MetricLooks) -> Iterator[Metric]:
    """The metrics whose last sample ended its file, unless another sample is close to it."""
    for metric in side.metrics:
        if not metric.cut_step:
            continue
        whole = (value for each in side.metrics for value in each.samples[: -1 if each.cut_step else None])
        if not any(math.isclose(metric.samples[-1], each, rel_tol=NOTICEABLE) for each in whole):
            yield metric


def _ending(metric: Metric) -> set[CutLoss]:
    """How a last number is written. Whether it may lack a suffix depends on its column instead."""
    return {*metric.cut_losses} - {"suffix"}


def _lacks_digits(metric: Metric, other: float) -> bool:
    """Whether `other` has digits after the place at which a last sample ends."""
    steps = min(abs(other / metric.samples[-1] / (metric.cut_step or 1)), 1 / _FLOAT_ERROR)
    return not math.isclose(steps, round(steps), rel_tol=_FLOAT_ERROR)
