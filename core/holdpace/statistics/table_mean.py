"""The geometric mean of a table, judged as a series of its own.

A loss that every row shares may hide in the noise of each, but most of that noise cancels in their mean.
The mean is one of costs, so a judgement's base is 1, and a change of 0.1 is 10% slower in any unit.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from holdpace.statistics.history import MIN_HISTORY, MOST_LOOKS, HistoryRow, judge_series
from holdpace.statistics.hold_up import HoldUp
from holdpace.statistics.judgement import Better, Judgement, differs, is_exact, is_worse_by, with_gaps
from holdpace.statistics.limits import stack_pasts
from holdpace.statistics.pairs import PairedRow, judge_pairs
from holdpace.statistics.robust import MAX_HISTORY, Floats, quantile

_FEWEST_ROWS = 3
# The share of the rows that is left out at either end, so that no single row makes or hides a change.
_TRIM = 0.1
# A point of the mean needs this share of the rows. A further look needs more, as suspects are no fair sample.
_LEAST_PRESENT, _LEAST_REMEASURED = 0.5, 0.9
# Machines move whole tables by less than this all the time, and another look at every row is costly.
_LEAST_EFFECT = 0.02
_HOLD_UP = HoldUp(least=0.04, most=0.07)
# Each row is centred on the median of this many of its last points.
_CENTRE_POINTS = 10
# Its exponential is finite, and so is the ratio of two.
_LARGEST_COST = 300.0


def judge_history_mean(
    rows: Sequence[HistoryRow], max_looks: int = 3, *, hold_up: bool = True
) -> Judgement | None:
    """Judge the mean of rows that `judge_history` accepts. None if too few of them have a noisy history.

    Pasts are lined up by their ends, so give a gap where a row lacks a commit that the others have. If the
    judgement asks for another look, every row needs one.
    """
    pasts = stack_pasts([with_gaps("past", row.past)[-MAX_HISTORY:] for row in rows])
    looks = np.array([[*row.new, *[np.nan] * MOST_LOOKS][:MOST_LOOKS] for row in rows], float)
    looks = looks.reshape(len(rows), MOST_LOOKS)
    gapless = np.take_along_axis(pasts, np.argsort(~np.isnan(pasts), axis=1, kind="stable"), axis=1)
    values = np.hstack([pasts, looks])
    # Exact rows would only dilute the mean, and show any change by themselves.
    usable = ~np.isnan(gapless[:, -MIN_HISTORY]) & ~(values <= 0).any(axis=1) & ~is_exact(gapless)
    if usable.sum() < _FEWEST_ROWS:
        return None
    centres = quantile(np.log(gapless[usable, -_CENTRE_POINTS:]), 0.5)
    signs = np.array([_cost_sign(row.better) for row in rows])[usable]
    costs = signs[:, None] * (np.log(values[usable]) - centres[:, None])
    past = _mean_ratios(costs[:, :MAX_HISTORY], _LEAST_PRESENT)
    new = _mean_ratios(costs[:, MAX_HISTORY:], _LEAST_REMEASURED)
    if np.count_nonzero(~np.isnan(past)) < MIN_HISTORY:
        return None
    min_effect = _min_effect([rows[at].min_effect for at in np.flatnonzero(usable).tolist()])
    mean = HistoryRow(past, new[~np.isnan(new)].tolist(), "lower", min_effect)
    [judged] = judge_series([mean], max_looks, _HOLD_UP if hold_up else None)
    is_worth_a_look = is_worse_by(0, judged.base, judged.head, "lower", min_effect)
    return replace(
        judged, base=1.0, head=judged.head / judged.base, remeasure=judged.remeasure and is_worth_a_look
    )


def judge_pairs_mean(rows: Sequence[PairedRow], max_pairs: int = 12) -> Judgement | None:
    """Judge the mean of rows that `judge_pairs` accepts, on the pairs that most have. None for too few.

    It asks for no pair of its own: rows that are too noisy to show a loss take all of theirs anyway.
    """
    counts = [min(len(row.base), len(row.head), max_pairs) for row in rows]
    values = np.full((len(rows), 2, max(counts, default=0)), np.nan)
    for at, (row, count) in enumerate(zip(rows, counts, strict=True)):
        values[at, :, :count] = [
            [sorted(blocks)[len(blocks) // 2] for blocks in side[:count]] for side in (row.base, row.head)
        ]
    usable = ~(values <= 0).any(axis=(1, 2)) & differs(values, values[..., :1]).any(axis=(1, 2))
    if usable.sum() < _FEWEST_ROWS:
        return None
    signs = np.array([_cost_sign(row.better) for row in rows])[usable]
    ratios = _mean_ratios(signs[:, None] * np.diff(np.log(values[usable]), axis=1)[:, 0], _LEAST_PRESENT)
    head = [[ratio] for ratio in ratios[~np.isnan(ratios)].tolist()]
    min_effect = _min_effect([rows[at].min_effect for at in np.flatnonzero(usable).tolist()])
    [judged] = judge_pairs([PairedRow([[1.0]] * len(head), head, "lower", min_effect)], len(head))
    is_held = judged.outcome == "unsure" and is_worse_by(
        _HOLD_UP.least, 1.0, judged.head, "lower", min_effect
    )
    return replace(judged, blocks=judged.blocks or is_held)


def _cost_sign(better: Better) -> float:
    return 1.0 if better == "lower" else -1.0


def _min_effect(of_rows: list[float]) -> float:
    """The `min_effect` of the mean: that of a typical row."""
    return max(_LEAST_EFFECT, sorted(of_rows)[(len(of_rows) - 1) // 2])


def _mean_ratios(costs: Floats, least_present: float) -> Floats:
    """The trimmed geometric mean of each column of logarithms. NaN where too few rows are present."""
    present = np.count_nonzero(~np.isnan(costs), axis=0)
    cut = np.ceil(_TRIM * present)
    rank = np.arange(len(costs))[:, None]
    kept = (rank >= cut) & (rank < present - cut)
    means = np.where(kept, np.sort(costs, axis=0), 0).sum(axis=0) / np.maximum(kept.sum(axis=0), 1)
    enough = present >= max(least_present * len(costs), _FEWEST_ROWS)
    return np.where(enough, np.exp(np.clip(means, -_LARGEST_COST, _LARGEST_COST)), np.nan)
