"""A project's CSV export reads back with all that its verdicts rest on."""

import csv
import io
import random
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdpace import HoldpaceError, Run
from holdpace.column_options import ColumnOptions
from holdpace.export_table import COLUMNS, export_rows
from holdpace.reports.spreadsheet import render_csv
from holdpace.schema import Measurement, Metric
from holdpace.text import CONTROL_CHARACTER
from tests.support.runs import BASE, HEAD, metric, result, run
from tests.support.tables import read, values, workbook

MARKED = metric(
    0.0, -2.5, 1e-9, name="time", unit="s", better="lower", rounding=0.5, cut_step=0.1, cut_losses=["digits"]
) | {"gated": False, "iterations": [[1.0, 2.0], [], [3.0]]}
DOUBTFUL = {
    "message": 'RuntimeError: "CUDA error"\nSegmentation fault (core dumped)\n',
    "conditions": [{"disturbed": "another process"}],
    "definition": "f00",
    "failed_launches": 1,
    "failures": [{"name": "part", "status": "crash", "message": "gone"}],
    "unmeasured": True,
    "output_checked": False,
    "output_change": {"message": "differs", "required": True, "fingerprint": {"digest": "d"}},
    "output_doubt": "does not repeat",
    "output_digest": "abc",
    "omitted_metrics": ["p99"],
    "unread": {"cycles": 5.0},
    "note": "a remark",
    "metrics": [MARKED],
}
OF_A_RUN = {
    "pull_request": 7,
    "base_commit": BASE,
    "base_branch": "main",
    "merge_commit": "cccccc",
    "base_ancestors": ["dddddd"],
    "parents": ["eeeeee"],
    "ancestors": ["eeeeee", BASE],
    "tags": ["v1"],
    "subject": "Make it faster",
    "committed_at": "2026-01-05T10:00:00.25Z",
    "measured_at": "2026-01-06T10:00:00Z",
    "environment": {"gpu": "H200", "cards": [1, {"power": None}]},
    "base_environment": {},
    "max_looks": 3,
    "max_pairs": 12,
    "rules": [{"match": "net", "at_most": "2 ms"}, {}],
    "head_rules": [],
    "cases": [{"benchmark": "net"}, {"benchmark": "absent", "params": {"n": 1}}],
    "left_out": [{"benchmark": "absent", "params": {"n": 1}, "reason": "paths"}],
    "cut_short": "likely",
}
FULL = run(
    HEAD,
    [
        result("net", 1, base=DOUBTFUL) | DOUBTFUL,
        result("wrong", "wrong_output", base={"status": "timeout"}) | DOUBTFUL,
    ],
    **OF_A_RUN,
)


def exported(*documents, excluded=()):
    runs = list(map(Run.model_validate, documents))
    return runs, render_csv(COLUMNS, export_rows((each, each.id in excluded) for each in runs))


def cells_of(text):
    return list(csv.reader(io.StringIO(text)))


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def test_every_field_but_logs_and_causes_reads_back():
    assert set(FULL) == set(Run.model_fields)
    assert set(Measurement.model_fields) - set(DOUBTFUL) == {"status", "log"}
    assert set(MARKED) == set(Metric.model_fields)
    runs, text = exported(FULL)
    assert read(text) == runs


def test_iterations_are_kept_only_where_they_are_judged():
    _, text = exported(run(BASE, [result("net", metric(2, iterations=[[1, 3]]), log="a long log")]))
    assert "iterations" not in text
    assert "a long log" not in text


ODD_NAMES = [
    "nan",
    "total",
    "# a",
    "a",
    "a ",
    "'a",
    "=a'b",
    "e\u0301",
    "é",
    "a=1 b",
    "null",
    "{",
    "1.10",
    "...",
]
NAMES = st.sampled_from(ODD_NAMES) | st.text(st.characters(codec="utf-8"), min_size=1, max_size=5).filter(
    lambda text: text.strip() and not CONTROL_CHARACTER.search(text)
)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
METRICS = st.fixed_dictionaries(
    {
        "name": NAMES,
        "unit": st.sampled_from(["", "s", "%", "1000 tokens", "MS", " x"]),
        "better": st.sampled_from(["higher", "lower"]),
        "gated": st.booleans(),
        "samples": st.lists(NUMBERS, min_size=1, max_size=3),
    }
)
RESULTS = st.fixed_dictionaries(
    {
        "benchmark": NAMES,
        "params": st.dictionaries(NAMES, NAMES | st.none() | st.booleans() | st.integers(), max_size=2),
        "status": st.sampled_from(["ok", "ok", "crash", "skipped"]),
        "metrics": st.lists(METRICS, min_size=1, max_size=2, unique_by=lambda each: each["name"]),
    }
)
RUNS = st.fixed_dictionaries(
    {
        "id": NAMES,
        "commit": st.sampled_from([BASE, "012345", "123e45", "f" * 40]),
        "branch": NAMES,
        "testbed": NAMES,
        "measured_at": st.sampled_from([None, "2026-01-05T10:00:00Z", "0001-01-01T00:00:00Z"]),
        "results": st.lists(RESULTS, max_size=3, unique_by=lambda each: each["benchmark"]),
    }
)


@settings(max_examples=150)
@given(st.lists(RUNS, min_size=1, max_size=3, unique_by=lambda each: each["id"]))
def test_any_runs_read_back_in_their_order(documents):
    runs, text = exported(*documents)
    assert read(text) == runs


def test_messages_that_quote_a_tool_are_not_read_as_its_output():
    files = sorted(each for each in (Path(__file__).parent / "tool_output").rglob("*") if each.is_file())
    assert files
    for file in files:
        quoted = file.read_text(errors="replace")[:20_000]
        runs, text = exported(run(BASE, [result("net", 1, message=quoted)]))
        assert read(text) == runs, file.name


def test_long_details_go_on_in_rows_without_a_case():
    cases = [{"benchmark": f"kernel ... {at}"} for at in range(5000)]
    runs, text = exported(run(BASE, {"net": 1}, cases=cases), run(HEAD, {"net": 2}))
    rows = cells_of(text)[1:]
    assert max(len(row[-1]) for row in rows) < 32_767
    assert [row[COLUMNS.index("benchmark")] for row in rows] == ["net", *[""] * 5, "net"]
    assert read(text) == runs
    with pytest.raises(HoldpaceError, match="cut short"):
        read(saved([COLUMNS, *rows[:3]]))


@pytest.mark.parametrize("excluded", [[], ["second"]])
def test_an_export_that_stops_anywhere_is_refused(excluded):
    second = run(HEAD, [result("a", metric(12.5, 13)), result("b", 7)], id="second")
    _, text = exported(run(BASE, {"a": 12.5}), second, run(HEAD, {"a": "crash"}), excluded=excluded)
    for length in range(text.index("12.5"), len(text.rstrip()) - 1):
        with pytest.raises(HoldpaceError, match="cut short"):
            read(text[:length])
    assert read(text.rstrip()) == read(text)


def test_an_export_reads_back_after_a_spreadsheet_has_sorted_and_saved_it():
    runs, text = exported(run(BASE, [result("net", metric(1.5, 2.5, 3.5))]), FULL, run(BASE, {"net": 4.5}))
    headings, *rows = cells_of(text)
    random.Random(0).shuffle(rows)
    at = COLUMNS.index("gated")
    # As a data frame writes them, in a locale with a decimal comma.
    spelling = {"": "", "true": "1,0", "false": "0,0", "1": "1,0", "2": "2,0", "3": "3,0"}
    with_commas = [
        [*row[:at], spelling[row[at]], spelling[row[at + 1]], row[at + 2].replace(".", ","), row[-1]]
        for row in rows
    ]
    for file in (
        saved([headings, *rows]).replace(",7,", ",7.0,"),
        saved([[each.title().replace("_", " ") for each in headings], *rows]),
        saved([[*headings, "Notes"], *([*row, "seen"] for row in rows)]),
        f"```csv\n{text}# a remark\n```\n",
        workbook(runs=[headings, *rows]),
        saved([headings, *with_commas], delimiter=";").encode("utf-8-sig"),
        saved([["", *headings], *([at, *row] for at, row in enumerate(rows))], delimiter="\t"),
    ):
        again = read(file)
        for each in again:
            each.results.sort(key=lambda case: case.benchmark)
        assert again == runs


def test_a_run_may_be_excluded_and_not_removed():
    runs, text = exported(*(run(BASE, {"a": 1}, id=name) for name in "xyz"), excluded=["x"])
    assert read(text) == runs[1:]
    headings, *rows = cells_of(text)
    for kept in (*combinations(rows, 1), *combinations(rows, 2), rows * 2):
        with pytest.raises(HoldpaceError, match="lost or gained runs"):
            read(saved([headings, *kept]))
    with pytest.raises(HoldpaceError, match="holds no runs"):
        read(saved([headings]))


def test_an_export_with_other_rows_or_columns_is_read_only_on_request():
    headings, first, second = rows = cells_of(exported(run(BASE, {"a": 1, "b": 2}))[1])
    at = COLUMNS.index("base_commit")
    for edited in (
        [headings, first],
        [headings, second],
        [*rows, first],
        [[*row, "dtype"] for row in rows],
        [[*row[:at], *row[at + 1 :]] for row in rows],
    ):
        with pytest.raises(HoldpaceError, match="export it again"):
            read(saved(edited))
    plain = ColumnOptions(ignore_columns=["#details"])
    assert values(*read(saved([headings, first]), columns=plain)) == {"a": {"rate": [1]}}


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("benchmark", ""),
        ("excluded", "true"),
        ("excluded", "x"),
        ("side", "x"),
        ("status", "crash"),
        ("unit", "ms"),
        ("value", ""),
        ("value", "2 ms"),
    ],
)
def test_an_edit_that_would_be_lost_is_refused(column, cell):
    rows = cells_of(exported(run(BASE, [result("a", metric(1, 2))]))[1])
    rows[2][COLUMNS.index(column)] = cell
    with pytest.raises(HoldpaceError, match=f"line 3.*{column}"):
        read(saved(rows))


def test_a_table_with_remarks_under_the_same_heading_is_no_export():
    headings = "benchmark,params,commit,branch,testbed,status,metric,unit,better,value,#details\n"
    row = "a,n=1,abcdef1,main,t,ok,time,s,lower,1.5,first try\n"
    assert values(*read(f"{headings}{row}# {row}")) == {"a n=1": {"time": [1.5]}}
