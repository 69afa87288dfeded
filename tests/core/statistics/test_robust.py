"""The running median and the medians of rows, against the plain definition."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from holdpace.statistics.robust import median, row_medians, running_median

VALUES = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20)


@given(VALUES, st.integers(0, 5))
def test_a_running_median_is_the_middle_of_each_window(values, reach):
    padded = values[:1] * reach + values + values[-1:] * reach
    expected = [sorted(padded[at : at + 2 * reach + 1])[reach] for at in range(len(values))]
    assert running_median(np.array(values), reach).tolist() == expected


@given(VALUES)
def test_the_median_of_a_row_passes_over_its_gaps(values):
    assert row_medians(np.array([[np.nan, *values]])).tolist() == [median(np.array(values))]
