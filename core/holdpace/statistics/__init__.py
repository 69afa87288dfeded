"""Telling a change from noise. Everything here is a pure function of the numbers that it is given."""

from holdpace.statistics.changes import Change, find_changes
from holdpace.statistics.drift import Drift, find_drift
from holdpace.statistics.history import MIN_HISTORY, HistoryRow, judge_history
from holdpace.statistics.judgement import THRESHOLD, Judgement, Rule, judge_threshold, relative_change
from holdpace.statistics.pairs import MIN_PAIRS, PairedRow, judge_pairs
from holdpace.statistics.robust import MAX_HISTORY

__all__ = [
    "MAX_HISTORY",
    "MIN_HISTORY",
    "MIN_PAIRS",
    "THRESHOLD",
    "Change",
    "Drift",
    "HistoryRow",
    "Judgement",
    "PairedRow",
    "Rule",
    "find_changes",
    "find_drift",
    "judge_history",
    "judge_pairs",
    "judge_threshold",
    "relative_change",
]
