import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace.reports.spreadsheet import render_csv


def cells(text):
    return list(csv.reader(io.StringIO(text, newline=""), quoting=csv.QUOTE_NONNUMERIC))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", "  =1", "\n=1", "\xa0@x"])
def test_a_formula_stays_text(text):
    assert cells(render_csv([text], [[text]])) == [[f"'{text}"]] * 2


def test_numbers_stay_numbers():
    written = render_csv(["a"], [[-0.05, -3, 1e-9, None, True, "a-b"]])
    assert written == '"a"\r\n-0.05,-3,1e-09,"","true","a-b"\r\n'


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text("=+-@\t\r\n \"',;a1"), min_size=1, max_size=4))
def test_text_comes_back_whole_and_never_as_a_formula(row):
    for given_text, cell in zip(row, cells(render_csv(["a"], [row]))[1], strict=True):
        assert cell in (given_text, f"'{given_text}")
        assert not cell.lstrip(" ").startswith(tuple("=+-@\t\r"))
