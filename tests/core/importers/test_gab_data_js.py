import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdpace.errors import HoldpaceError
from tests.support.tables import read, values


def entry(number, tool="cargo", benches=(("a", 5, "ns/iter"),)):
    commit = {"id": f"{number:040x}", "timestamp": f"2024-01-{number:02}T10:00:00+02:00", "url": ""}
    commit["author"] = {"name": "maintainer", "email": "maintainer@example.com"}
    benches = [{"name": name, "value": value, "unit": unit} for name, value, unit in benches]
    return {"commit": commit, "date": 1_710_000_000_000 + number, "tool": tool, "benches": benches}


def script(**suites):
    return "window.BENCHMARK_DATA = " + json.dumps({"lastUpdate": 1, "entries": suites})


def test_entries_come_oldest_first_without_their_authors():
    runs = read(script(Benchmark=[entry(1), entry(3)], gpu=[entry(2)]) + ";\n")
    assert [(run.committed_at.isoformat(), *values(run)) for run in runs] == [
        ("2024-01-01T08:00:00+00:00", "a"),
        ("2024-01-02T08:00:00+00:00", "a suite=gpu"),
        ("2024-01-03T08:00:00+00:00", "a"),
    ]
    assert not any("maintainer" in run.to_json() for run in runs)


def test_a_run_is_the_same_after_the_file_has_grown_and_dropped_entries():
    early = read(script(Benchmark=[entry(1), entry(2)]))
    again = entry(2, benches=[("a", 6, "ns/iter")])
    late = read(script(Benchmark=[entry(2), again, entry(3)], gpu=[entry(2)]))
    assert [run.digest() for run in late].count(early[1].digest()) == 1


@pytest.mark.parametrize(
    ("tool", "unit", "better"),
    [
        ("jmh", "ops/ms", "higher"),
        ("jmh", "us/op", "lower"),
        ("pytest", "iter/sec", "higher"),
        ("go", "MB/s", "higher"),
        ("go", "allocs/op", "lower"),
        ("customBiggerIsBetter", "ms", "higher"),
        ("customSmallerIsBetter", "points", "lower"),
    ],
)
def test_directions(tool, unit, better):
    [run] = read(script(Benchmark=[entry(1, tool, [("a", 1, unit)])]))
    assert run.results[0].metrics[0].better == better


def test_the_values_of_a_go_line_are_one_case():
    benches = [("B", 2, "s/op\t 16 B/op"), ("B - s/op", 2, "s/op"), ("B - B/op", 16, "B/op")]
    old, new = read(script(Benchmark=[entry(1, "go", benches[:1]), entry(2, "go", benches)]))
    assert (values(old), values(new)) == ({"B": {"time": [2]}}, {"B": {"time": [2], "B/op": [16]}})


def test_google_benchmarks_aggregates_and_errors_are_no_timings():
    named = [("a", 1), ("a", 3), ("a_mean", 2), ("a_stddev", 1), ("a_BigO", None), ("b", 0)]
    [run] = read(script(Benchmark=[entry(1, "googlecpp", [(*each, "s/iter") for each in named])]))
    assert values(run) == {"a": {"time": [2]}, "b": "crash"}
    assert run.results[0].metrics[0].iterations == [[1, 3]]


def test_code_is_refused_and_an_unknown_direction_asked_for():
    with pytest.raises(HoldpaceError, match="not valid JSON"):
        read(script(Benchmark=[entry(1)]) + "; alert(1)")
    with pytest.raises(HoldpaceError, match="--better"):
        read(script(Benchmark=[entry(1, "go", [("a", 1, "widgets")])]))


@given(
    st.sampled_from(["commit", "date", "tool", "benches", "name", "value", "unit", "id", "timestamp"]),
    st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.just([{}]) | st.just(10**400),
    st.sampled_from(["go", "googlecpp"]),
)
def test_no_damage_ends_in_a_traceback(key, value, tool):
    damaged = entry(1, tool)
    for holder in (damaged["commit"], damaged["benches"][0], damaged):
        holder[key] = value
    with suppress(HoldpaceError):
        read(script(Benchmark=[damaged]))
