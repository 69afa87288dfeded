"""Rows that could look better than they are, because a file ends within a number."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from holdpace.comparison.commit_results import MetricLooks
from holdpace.comparison.gaps import Gap
from holdpace.comparison.rows import Draft
from holdpace.schema import CaseKey, Metric, Run
from holdpace.statistics.judgement import NOTICEABLE, THRESHOLD

# A lost digit makes a value ten times smaller, and a slowdown may make up for some of that.
_LIKE_A_LOST_DIGIT = 3
# `%.3g` writes an exponent from 1,000 on. Without it, even a hundredfold slowdown is such a gain.
_LIKE_A_LOST_EXPONENT = 10
# Without `us` or `e-05`, a value is at least 1,000 times larger.
_LIKE_A_LOST_SMALL_UNIT = 100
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
            is_odd = draft.key in (head_files if draft.paired else files).cut_cases
            # If the other side ends so too, that is how these files are made.
            is_odd = is_odd and _may_lack_digits(metric) and not any(map(_may_lack_digits, others))
            if is_smaller_flattering:
                is_usual = draft.key in other_files.open_cases
                if is_odd or _may_have_shrunk(metric, level, others, is_usual=is_usual):
                    return True
            elif 0 < level * (1 + THRESHOLD if is_odd else _LIKE_A_LOST_SMALL_UNIT) < metric.samples[-1]:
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


def _may_lack_digits(metric: Metric) -> bool:
    return bool(metric.cut_step) and metric.cut_loss != "suffix"


def _may_have_shrunk(metric: Metric, level: float, others: Sequence[Metric], *, is_usual: bool) -> bool:
    """Whether a last sample is too small or too coarse beside the other side's value and samples."""
    value, step = metric.samples[-1], metric.cut_step or 1
    if not value:
        # It stands for less than 1, which beats any count.
        return level > 0 and bool(metric.unit or level < 1)
    may_lack_whole_digits = metric.cut_loss in ("digits", None)
    factor = _LIKE_A_LOST_EXPONENT if is_usual and not may_lack_whole_digits else _LIKE_A_LOST_DIGIT
    if value * factor < level:
        return True
    if may_lack_whole_digits and not (is_usual or math.isclose(value, level, rel_tol=THRESHOLD)):
        return True
    samples = [sample for each in others for sample in each.samples] or [level]
    return _may_lack_digits(metric) and any(_lacks_digits(value, step, each) for each in samples)


def _lacks_digits(value: float, step: float, other: float) -> bool:
    """Whether `other` has digits after the place at which a number ends."""
    steps = min(abs(other / value / step), 1 / _FLOAT_ERROR)
    return not math.isclose(steps, round(steps), rel_tol=_FLOAT_ERROR)
