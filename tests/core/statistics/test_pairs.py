"""The pairs rule, one behaviour at a time. test_error_rates.py has its error rates."""

import numpy as np
import pytest

from holdpace import PairedRow, judge_pairs


def launches(pairs, level=100.0, noise=0.003, blocks=8, seed=0):
    random = np.random.default_rng(seed)
    return (
        level * random.lognormal(0, noise, (pairs, 1)) * random.lognormal(0, 0.002, (pairs, blocks))
    ).tolist()


def judge(base, head, better="lower", max_pairs=12, min_effect=0.0):
    return judge_pairs([PairedRow(base, head, better, min_effect)], max_pairs)[0]


@pytest.mark.parametrize(
    ("level", "better", "outcome"),
    [
        (102, "lower", "regressed"),
        (102, "higher", "improved"),
        (98, "lower", "improved"),
        (98, "higher", "regressed"),
        (100, "lower", "unchanged"),
    ],
)
def test_direction(level, better, outcome):
    judged = judge(launches(12), launches(12, level, seed=1), better)
    assert (judged.outcome, judged.remeasure, judged.rule) == (outcome, False, "pairs")
    assert judged.low < level / 100 - 1 < judged.high
    assert judged.evidence <= 6


@pytest.mark.parametrize("pairs", [1, 2])
def test_no_number_of_blocks_stands_in_for_pairs(pairs):
    judged = judge(launches(pairs, blocks=1000), launches(pairs, 200, blocks=1000, seed=1))
    assert (judged.outcome, judged.remeasure, judged.detectable) == ("unsure", True, None)


def test_a_single_allowed_pair_gets_the_threshold():
    judged = judge([[100]], [[104]], max_pairs=1)
    assert (judged.outcome, judged.remeasure, judged.rule) == ("regressed", False, "threshold")


def test_what_a_pair_shares_cancels():
    machine = np.random.default_rng(2).lognormal(0, 0.3, (12, 8))
    assert judge(machine * launches(12), machine * launches(12, 102, seed=1)).outcome == "regressed"


def test_a_disturbed_block_has_no_say():
    head = np.array(launches(3, seed=1))
    head[:, 2] *= 50
    assert judge(launches(3), head).outcome == "unchanged"


@pytest.mark.parametrize("later", [100.0, 1.0, 0.0, -5.0])
def test_nobody_reruns_until_green(later):
    decided = judge(launches(3), launches(3, 120, seed=1))
    assert decided.outcome == "regressed"
    assert judge(launches(3) + launches(9), launches(3, 120, seed=1) + [[later] * 8] * 9) == decided


def test_a_launch_or_block_with_no_partner_is_left_out():
    base, head = [[100, 101], [100.2], [99.9, 100, 100.1]], [[120, 121], [120.1], [120, 120.2, 119.9]]
    assert judge([*base, [1.0]], [[*head[0], 5.0], *head[1:]]) == judge(base, head)


def test_exact_metrics():
    judged = judge([[1000]] * 3, [[1001]] * 3)
    assert (judged.outcome, judged.rule, judged.base, judged.head) == ("regressed", "exact", 1000, 1001)
    assert judge([[1000]] * 3, [[1000]] * 3).outcome == "unchanged"
    assert judge([[1000]] * 3, [[1001]] * 3, min_effect=0.01).outcome == "unchanged"


def test_a_timer_that_flickers_is_not_exact():
    judged = judge([[100, 100, 101]] * 3, [[101, 100, 101]] * 3)
    assert judged.rule == "pairs"
    assert judged.outcome != "regressed"


def test_zeros():
    zeros, others = [[0.0]] * 3, [[1.0], [30.0], [5.0]]
    assert judge(zeros, zeros).outcome == "unchanged"
    risen, fallen = judge(zeros, others), judge(others, zeros, "higher")
    assert (risen.outcome, risen.change) == ("regressed", None)
    assert (fallen.outcome, fallen.change) == ("regressed", -1)


def test_negative_values():
    assert judge(launches(12, -100), launches(12, -100, seed=1)).outcome == "unchanged"
    judged = judge(launches(12, -100), launches(12, -90, seed=1))
    assert (judged.outcome, judged.change) == ("regressed", None)


@pytest.mark.parametrize("level", [1e-300, 1e300])
def test_magnitude_does_not_matter(level):
    judged = judge(launches(12, level), launches(12, 1.1 * level, seed=1))
    assert (judged.outcome, judged.change) == ("regressed", pytest.approx(0.1, abs=0.01))


def test_min_effect():
    small = judge(launches(12), launches(12, 102, seed=1), min_effect=0.05)
    assert (small.outcome, small.evidence, small.detectable) == (
        "unchanged",
        3,
        pytest.approx(0.05, abs=0.01),
    )
    assert judge(launches(12), launches(12, 108, seed=1), min_effect=0.05).outcome == "regressed"


def test_no_rows():
    assert judge_pairs([]) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"base": []}, "row 0: base and head each need at least one launch"),
        ({"base": [[]]}, "launch 0 of the base holds no value"),
        ({"head": [[float("nan")]]}, "launch 0 of the head holds a value that is not a number"),
        ({"head": [[float("inf")]]}, "infinite"),
        ({"head": [1.0]}, "must be a flat list"),
        ({"head": None}, "must each be a list of launches"),
        ({"better": "less"}, "better must be"),
        ({"min_effect": float("nan")}, "min_effect must be"),
        ({"max_pairs": 0}, "max_pairs must be"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        judge(**{"base": [[1.0]], "head": [[1.0]]} | arguments)


def test_a_large_difference_that_noise_hides_is_unsure_and_not_unchanged():
    row = PairedRow(base=[[10], [16], [9], [14]], head=[[9], [5], [10], [6]], better="higher")
    [judgement] = judge_pairs([row], max_pairs=4)
    assert (judgement.outcome, judgement.remeasure, judgement.low < 0 < judgement.high) == (
        "unsure",
        False,
        True,
    )
