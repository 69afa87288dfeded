"""Which looks count, against the rule written out one look at a time."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from holdpace.comparison.commit_results import combine
from holdpace.comparison.looks import DISTURBED, SOUND, counted_looks, median_looks
from holdpace.schema import Run
from tests.support.runs import BASE, result, run

# The case, the value, whether the device was disturbed, and max_looks.
LOOKS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(1, 5), st.booleans(), st.integers(1, 5)), min_size=1, max_size=14
)


def first_look_and_value(looks, case):
    own = [index for index, look in enumerate(looks) if look[0] == case]
    own = [index for index in own if not looks[index][2]] or own
    by_value = sorted(own[: looks[own[0]][3]], key=lambda index: looks[index][1])
    return own[0], looks[max(by_value[(len(by_value) - 1) // 2], by_value[len(by_value) // 2])][1]


@given(LOOKS)
def test_a_commit_has_the_median_of_its_first_undisturbed_looks(looks):
    expected = [first_look_and_value(looks, case) for case in sorted({look[0] for look in looks})]

    cases, values, disturbed, max_looks = map(np.array, zip(*looks, strict=True))
    precedence = np.where(disturbed, DISTURBED, SOUND)
    first, counted = counted_looks(cases, np.arange(len(looks)), precedence, max_looks)
    chosen = counted[median_looks(cases[counted], values[counted])]
    assert list(zip(first, values[chosen], strict=True)) == expected

    runs = [
        run(
            BASE,
            [result(str(case), value, conditions=[{"disturbed": "heat"}] if bad else [])],
            max_looks=most,
        )
        for case, value, bad, most in looks
    ]
    side = combine([Run.model_validate(each) for each in runs])
    combined = [case.metrics["rate"].value for _, case in sorted(side.cases.items())]
    assert combined == [value for _, value in expected]
