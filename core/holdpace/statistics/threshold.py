"""The rule for when nothing is known about noise: a fixed threshold."""

from holdpace.statistics.checks import check_better, check_fraction, measured
from holdpace.statistics.judgement import Better, Judgement, Outcome, moved, relative_change

THRESHOLD = 0.03


def judge_threshold(base: float, head: float, better: Better, threshold: float = THRESHOLD) -> Judgement:
    """A change of more than `threshold` counts, and so does any change from zero."""
    check_better(better)
    check_fraction("threshold", threshold)
    (base,), (head,) = measured("base", [base]), measured("head", [head])
    return Judgement(
        outcome=threshold_outcome(base, head, better, threshold),
        base=base,
        head=head,
        change=relative_change(base, head),
        detectable=threshold if base > 0 else None,
        rule="threshold",
        evidence=1,
    )


def threshold_outcome(base: float, head: float, better: Better, threshold: float) -> Outcome:
    # Rounded so that 100 to 97 is exactly 3%, whatever binary fractions make of it.
    if head == base or (base != 0 and round(abs(head / base - 1), 12) <= threshold):
        return "unchanged"
    return moved(base, head, better)
