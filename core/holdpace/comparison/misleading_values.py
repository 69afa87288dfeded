"""Values that show less than they seem to: zero, rounded or old, or times beside a grown error."""

from collections.abc import Sequence

from holdpace.comparison.confounders import withdraw
from holdpace.comparison.gaps import Gap
from holdpace.comparison.rows import Draft, RowValues
from holdpace.metric_kinds import DIFFERENCES, is_aside, is_numerical_error, words_of

# That of 0.002, which stands for anything from 0.0015 to 0.0025.
_ONE_DIGIT = 0.49
# Two measurements do not agree in this many digits by chance.
_TELLING_DIGITS, _TELLING_VALUES = 8, 5
# An error moves with the inputs and the order of a sum, and one below the floor is that of 32-bit floats.
_ERROR_GROWTH, _ERROR_FLOOR = 10, 1e-4


def fail_vanished_times(drafts: Sequence[Draft]) -> None:
    """Fail a time that fell to 0, unless it is a difference. What may be a time without a unit is held up."""
    for draft in drafts:
        row, name = draft.row, draft.row.metric or ""
        if row.base is None or row.head is None or not row.head <= 0 < row.base or row.better != "lower":
            continue
        if not row.gated or words_of(name.rpartition(": ")[2]) & DIFFERENCES:
            continue
        if draft.gap is Gap.ZERO_TIME:
            # From 0.001, it may only have been rounded the other way. It stays held up.
            if draft.values and _rounding(draft.values) > _ONE_DIGIT:
                continue
            row.outcome, row.head_status, row.remeasure, draft.gap = "broken", "crash", False, None
            row.change = row.low = row.high = None
            row.message = f"nothing was measured: {name} is {row.head:g}"
        elif not (row.unit or is_aside(name, "") or float(row.base).is_integer()):
            withdraw(draft, Gap.ZERO_TIME, f"the value is {row.head:g}")


def allow_for_rounding(drafts: Sequence[Draft]) -> None:
    """Let no row claim to see a change that its printed digits hide.

    A sweep's smallest sizes often round coarsely, so only a table that is mostly blind cannot pass.
    """
    judged = [(draft, draft.values) for draft in drafts if draft.values and draft.row.gated]
    blind = []
    for draft, values in judged:
        row = draft.row
        if row.outcome in ("unchanged", "unsure") and (rounding := _rounding(values)):
            row.detectable = max(row.detectable or 0, rounding)
            blind += [draft] if rounding > _ONE_DIGIT else []
    for draft in blind if len(blind) * 2 > len(judged) else ():
        draft.gap = draft.gap or Gap.ROUNDED


def _rounding(values: RowValues) -> float:
    sides = (values.head, values.base) if values.base else (values.head,)
    return max(metric.rounding or 0 for side in sides for metric in side.metrics)


def hold_up_old_samples(drafts: Sequence[Draft]) -> None:
    """Hold up rows whose samples start as the base's do: their tool appended to a file that was left."""
    sides = [
        (draft, draft.values.base.metrics[0].samples, draft.values.head.metrics[0].samples)
        for draft in drafts
        if draft.values and draft.values.base and not draft.paired
    ]
    if any(base[0] != head[0] for _, base, head in sides):
        return
    stale, digits = [], {}
    for draft, base, head in sides:
        if base != head and len(set(head)) > 1 and not is_aside(draft.row.metric or "", draft.row.unit or ""):
            stale.append((draft, head[: len(base)] == base))
            digits[base[0]] = _digits(base[0])
    # A coarse timer repeats its values, with all their digits. So one or two equal ones tell little.
    has_whole_base = all(is_whole for _, is_whole in stale) and sum(digits.values()) >= _TELLING_DIGITS
    if has_whole_base or sum(each >= _TELLING_DIGITS for each in digits.values()) >= _TELLING_VALUES:
        for draft, _ in stale:
            draft.gap = draft.gap or Gap.OLD_SAMPLES


def _digits(value: float) -> int:
    return len(f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0"))


def hold_up_grown_errors(drafts: Sequence[Draft]) -> None:
    """Hold up a case whose numerical error grew many times or is no number, though no check judges it."""
    for draft in drafts:
        row = draft.row
        if row.gated or draft.rule.gated is not None or row.base is None or row.head_status != "ok":
            continue
        has_grown = row.head is None or row.head > _ERROR_GROWTH * max(row.base, _ERROR_FLOOR)
        may_have_grown = has_grown or draft.gap is Gap.CUT_NUMBER
        if may_have_grown and row.better == "lower" and is_numerical_error(row.metric or "", row.unit or ""):
            row.gated, draft.gap = True, draft.gap or Gap.GROWN_ERROR
            row.outcome = "missing" if row.head is None else "incomparable"
            row.message = row.message or draft.gap.reason
