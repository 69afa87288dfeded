"""Verdicts where a side has only part of its results: a base that lacks a case, or a command's benchmark."""

import pytest

from holdpace.schema import COMPLETED, PROFILED
from tests.service.comparisons.test_earned_pass import NO_WAIT, line, look, upload
from tests.support.history import sha
from tests.support.runs import metric, result

CASES = [{"benchmark": "a"}, {"benchmark": "steady"}]
PARENT = {"first": 100, "parent": 2, "branch": "parent", "pull_request": 2, "base_commit": sha(2)}


@pytest.fixture
def api(sqlite_api):
    return sqlite_api


def commits(results, first=0, **more):
    """A commit for each result, with the case `steady` beside it."""
    runs = line([{"steady": 100}] * len(results), first, **more)
    return [run | {"results": [each, *run["results"]]} for run, each in zip(runs, results, strict=True)]


def printed(launches=1, **values):
    """The result of a command that prints several benchmarks. Each has a rate or a status."""
    rates = [
        metric(*[x] * launches, name=f"{name}: rate") for name, x in values.items() if isinstance(x, int)
    ]
    failures = [
        {"name": name, "status": x, "message": "no"} for name, x in values.items() if isinstance(x, str)
    ]
    return result("a", rates, failures=failures or None)


def paired(head, base):
    return head | {"base": {name: base.get(name) for name in ("metrics", "failures")}}


def verdict(api, of_a, base, **more):
    return look(api, [of_a, result("steady", 100)], base, **more)["verdict"]


GOOD, FAILING = printed(x=100, y=100), printed(x=100, y="crash")


@pytest.mark.parametrize(
    ("ending", "head", "expected"),
    [
        ([result("a", "timeout")], FAILING, "fail"),
        ([FAILING, FAILING], printed(x=100, y=10), "fail"),
        ([FAILING, FAILING], GOOD, "pass"),
        ([FAILING, FAILING], FAILING, "pass"),
        ([FAILING], FAILING, "incomplete"),
        ([FAILING], printed(x=100), "incomplete"),
        ([printed(3, x=100, y="crash")], FAILING, "pass"),
    ],
)
def test_a_failed_base_does_not_open_the_gate_for_a_printed_benchmark(api, ending, head, expected):
    upload(api, commits([GOOD] * 2 + ending, **NO_WAIT))
    assert verdict(api, head, 1 + len(ending)) == expected


@pytest.mark.parametrize(
    ("past", "looks", "expected"),
    [
        ([GOOD, FAILING] * 2, [FAILING, GOOD], ["incomplete", "pass"]),
        ([GOOD, FAILING] * 2, [FAILING, printed(x=100)], ["incomplete", "incomplete"]),
        ([GOOD, FAILING] * 2, [printed(x="crash", y=100)], ["fail"]),
        ([GOOD, FAILING] * 2, [printed(x=100, y="wrong_output")], ["fail"]),
        ([GOOD] + [FAILING] * 3, [FAILING], ["fail"]),
    ],
)
def test_a_printed_benchmark_that_is_flaky_on_the_default_branch_is_not_blamed(api, past, looks, expected):
    upload(api, commits([*past, GOOD]))
    assert [verdict(api, each, len(past)) for each in looks] == expected


@pytest.mark.parametrize(("since", "expected"), [(FAILING, "incomplete"), (GOOD, "fail")])
def test_a_printed_benchmark_that_an_upgrade_broke_is_not_blamed(api, since, expected):
    old, new = ({"environment": {"torch": version}} for version in ("1.0", "2.0"))
    upload(api, commits([GOOD], **old), commits([since], 1, **new))
    assert verdict(api, FAILING, 0, **new) == expected


@pytest.mark.parametrize(
    "looks",
    [
        [(FAILING, {}), (paired(printed(3, x=100, y=100), printed(3, x=100, y=100)), {})],
        [(GOOD, {}), (paired(printed(3, x=100, y="crash"), printed(3, x=100, y=100)), {})],
        [(FAILING, {"environment": {"gpu": "A100"}}), (GOOD, {"environment": {"gpu": "H100"}})],
    ],
    ids=["before pairs", "in pairs", "on another card"],
)
def test_a_printed_benchmarks_failure_counts_in_any_run(api, looks):
    upload(api, commits([GOOD], environment={"gpu": "H100"}))
    assert [verdict(api, each, 0, **more) for each, more in looks][-1] == "fail"


@pytest.mark.parametrize(
    ("bases", "latest", "expected"),
    [
        ([GOOD, GOOD], GOOD, "fail"),
        ([FAILING, GOOD], GOOD, "pass"),
        ([GOOD] + [FAILING] * 2, FAILING, "pass"),
    ],
)
def test_a_printed_failure_in_an_earlier_test_merge_counts_unless_a_base_has_it(api, bases, latest, expected):
    upload(api, commits(bases))
    verdict(api, FAILING, 0, merge_commit="e" * 6)
    assert verdict(api, latest, len(bases) - 1, merge_commit="f" * 6) == expected


@pytest.mark.parametrize(
    ("unpaired", "in_pairs", "expected"),
    [
        (result("a", 100, output_digest="other"), {}, "incomplete"),
        (result("a", [metric(100), metric(10, name="size", unit="B", better="lower")]), {}, "fail"),
        (result("a", 100, output_digest="same"), {"failed_launches": 3}, "incomplete"),
    ],
    ids=["an output", "a limit", "failed launches"],
)
def test_pairs_and_looks_hide_nothing_that_only_one_of_them_shows(api, unpaired, in_pairs, expected):
    upload(
        api, commits([result("a", 100, output_digest="same")], rules=[{"metric": "size", "at_most": "5 B"}])
    )
    verdict(api, unpaired, 0)
    side = result("a", metric(100) if in_pairs else metric(100, 100.1, 99.9))
    assert look(api, [paired(side, side) | in_pairs], 0, max_pairs=12)["verdict"] == expected


@pytest.mark.parametrize(
    ("parent", "head"), [("timeout", 100), ("timeout", 70), (None, 100), (None, "crash")]
)
def test_the_default_branch_does_not_stand_in_for_a_case_of_a_stacked_base(api, parent, head):
    upload(api, line([100] * 3), line([parent], **PARENT))
    assert look(api, head, 100)["reason"].startswith("the base is off the default branch")


def test_a_stacked_base_may_leave_out_a_case_that_it_did_not_touch(api):
    left_out = [{"benchmark": "a", "reason": "paths"}]
    upload(api, line([100] * 3), line([None], **PARENT, cases=CASES, left_out=left_out))
    assert look(api, 100, 100, cases=CASES)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("values", "head", "expected"),
    [
        ([100, 100, "timeout", 150], 100, "incomplete"),
        ([100, 100, None, 70], 70, "incomplete"),
        ([100, 100, None, 100], 70, "fail"),
        ([100, 100, None, 100], 100, "pass"),
        (["crash", "crash", None, 100], "crash", "incomplete"),
        (["crash", "crash", "crash", 100], "crash", "pass"),
        ([100, 100, 100, 150], 100, "pass"),
    ],
)
def test_a_case_that_the_base_lacks_is_held_against_the_next_commit(api, values, head, expected):
    upload(api, line(values))
    assert look(api, head, 2)["verdict"] == expected


@pytest.mark.parametrize(("ending", "expected"), [([None], "incomplete"), (["crash"] * 2, "pass")])
def test_a_sensitivity_waits_for_a_case_of_the_base_unless_that_is_broken(api, ending, expected):
    upload(api, line([100] * 2 + ending, rules=[{"sensitivity": 0.1}]))
    comparison = look(api, 100, 1 + len(ending))
    assert comparison["verdict"] == expected
    assert comparison["summary"].endswith('earlier runs stand in for the base in 1 row ("a")')


@pytest.mark.parametrize(("definition", "expected"), [("usual", "pass"), ("fewer iterations", "incomplete")])
def test_earlier_commits_stand_in_only_under_the_heads_definition(api, definition, expected):
    base = line([None], 1, cases=CASES, left_out=[{"benchmark": "a", "reason": "on"}])
    upload(api, commits([result("a", 100, definition="usual")]), base)
    assert verdict(api, result("a", 100, definition=definition), 1, cases=CASES) == expected


def with_memory(value, **more):
    return [metric(100), metric(value, **{"name": "memory", "unit": "B", "better": "lower"} | more)]


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        (100, with_memory(10, gated=False), "fail"),
        (100, with_memory(1, gated=False, unit="pages"), "incomplete"),
        ("timeout", 100, "incomplete"),
    ],
)
def test_a_metric_that_a_rule_gates_falls_back_on_earlier_commits_too(api, base, head, expected):
    upload(api, line([with_memory(1, gated=False), base], rules=[{"metric": "memory", "gated": True}]))
    assert verdict(api, result("a", head), 1) == expected


def beside(name, value):
    return [metric(100), metric(value, name=name, unit="", better="lower", gated=False)]


@pytest.mark.parametrize(
    ("earlier", "head", "expected"),
    [
        (beside(COMPLETED, 1000), beside(COMPLETED, 500), "fail"),
        (beside(COMPLETED, 1000), beside(COMPLETED, 1000), "pass"),
        (100, beside(PROFILED, 1), "incomplete"),
        (beside(PROFILED, 1), 100, "incomplete"),
        (beside(PROFILED, 1), beside(PROFILED, 1), "pass"),
        (beside("max_err", 1e-5), 100, "incomplete"),
    ],
)
def test_a_failed_base_switches_off_no_check_of_the_figures_beside_a_speed(api, earlier, head, expected):
    upload(api, line([earlier, "timeout"], **NO_WAIT))
    assert verdict(api, result("a", head), 1) == expected


@pytest.mark.parametrize(
    ("last", "expected"), [({}, "incomplete"), ({"metric": "max_err", "gated": False}, "pass")]
)
def test_a_rule_that_gates_a_case_does_not_excuse_its_grown_error(api, last, expected):
    rules = [{"gated": False}, {"match": "a", "gated": True}, last]
    upload(api, line([beside("max_err", 1e-5)], rules=rules))
    assert verdict(api, result("a", beside("max_err", 0.5)), 0) == expected


def test_a_fixed_case_does_not_hide_an_ungated_metric_that_got_much_worse(api):
    upload(api, line([with_memory(1, gated=False), "timeout"], **NO_WAIT))
    summary = look(api, {"a": with_memory(10, gated=False), "steady": 100}, 1)["summary"]
    assert summary.startswith('1 fixed, 1 unchanged; 1 ungated row got much worse ("a [memory]")')


def test_one_testbed_does_not_make_up_for_another_on_which_nothing_was_compared(api):
    upload(api, line([100]), line([100], testbed="other"))
    look(api, 100, 0)
    renamed = look(api, {"b": 10}, 0, testbed="other", cases=[{"benchmark": "b"}])
    assert renamed["reason"].startswith("no case was measured on both")
