import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdpace.percentages import change_text, interval_text, mean_change_text, percent_text

TIME, RATE, SIZE = ("s", "lower"), ("tokens/s", "higher"), ("B", "lower")


def test_percentages_keep_their_digits():
    shown = list(map(percent_text, (-0.05167, 0.1012, 0.00004, 0, 25)))
    assert shown == ["5.17%", "10.12%", "0.004%", "0.00%", "2,500.00%"]


@pytest.mark.parametrize(
    ("unit", "better", "rise", "fall"),
    [
        (*TIME, "slower", "faster"),
        ("ms/token", "lower", "slower", "faster"),
        (*RATE, "faster", "slower"),
        ("B/s", "higher", "faster", "slower"),
        ("TFLOPS", "higher", "faster", "slower"),
        (*SIZE, "larger", "smaller"),
        ("B/op", "lower", "larger", "smaller"),
        ("MiB", "higher", "larger", "smaller"),
        ("s", "higher", "better", "worse"),
        ("errors/s", "lower", "worse", "better"),
        ("W", "lower", "worse", "better"),
        ("", "higher", "better", "worse"),
        (None, None, "higher", "lower"),
    ],
)
def test_the_word_follows_the_unit_and_the_direction(unit, better, rise, fall):
    assert change_text(0.12, unit, better) == f"12.00% {rise}"
    assert change_text(-0.04, unit, better) == f"4.00% {fall}"
    assert change_text(0, unit, better) == "no change"


def test_an_interval_names_the_side_of_each_end():
    assert interval_text(0.04, 0.06, *TIME) == interval_text(-0.06, -0.04, *RATE) == "4.00% to 6.00% slower"
    assert interval_text(-0.01, 0.02, *TIME) == "1.00% faster to 2.00% slower"
    assert interval_text(-0.01, 0.02, *RATE) == "2.00% faster to 1.00% slower"
    assert interval_text(-0.02, 0, *RATE) == "0.00% to 2.00% slower"
    assert interval_text(0.25, 0.25, *SIZE) == "25.00% larger"


@given(st.integers(-9000, 90_000), st.sampled_from([TIME, RATE, SIZE]))
def test_the_mean_of_one_row_reads_as_that_row(steps, metric):
    change = steps * 0.00010007
    gain = change if metric is RATE else 1 / (1 + change) - 1
    assert mean_change_text(gain, [metric]) == change_text(change, *metric)


def test_the_mean_of_unlike_metrics_uses_the_words_that_they_share():
    assert mean_change_text(-0.2, [TIME, RATE]) == "20.00% slower"
    assert mean_change_text(0.1, [RATE, SIZE]) == "10.00% better"
