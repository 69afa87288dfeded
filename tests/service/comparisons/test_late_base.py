"""What a pass waits for when part of the base is late, and what ends the wait."""

import pytest

from holdpace.schema import EXIT_STATUS
from tests.service.comparisons.test_earned_pass import line, look, upload
from tests.service.comparisons.test_partial_results import CASES, commits, printed, verdict
from tests.support.history import sha
from tests.support.runs import HEAD, metric, result

STEADY = {"steady": 100}
MEMORY = {"a": [metric(5, name="memory", unit="B", better="lower")]}
OLD, NEW = ({"environment": {"cuda_version": version}} for version in ("11.8", "12.4"))


@pytest.fixture
def api(sqlite_api):
    return sqlite_api


def on_main(api, value, base, **more):
    ancestors = [sha(number) for number in reversed(range(base))]
    return look(api, value, base, base_ancestors=ancestors, base_branch="main", **more)


@pytest.mark.parametrize("measured", [range(3), [9], [1, 5, 9]], ids=["far behind", "recent", "now and then"])
def test_a_shard_is_waited_for_though_it_is_several_commits_behind(api, measured):
    upload(api, line([STEADY] * 11), *(line([{"a": 100}], number) for number in measured))
    assert "has not arrived" in on_main(api, 100, 10)["reason"]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (["crash"], "incomplete"),
        (["timeout"], "incomplete"),
        (["wrong_output"], "pass"),
        (["setup_error"], "incomplete"),
        (["crash", 100, 100] * 2 + ["crash"], "incomplete"),
        (["crash", 100, 100] * 2 + ["wrong_output"], "pass"),
    ],
    ids=["crashed", "timed out", "wrong", "not set up", "flaky", "no flake"],
)
def test_a_base_that_failed_is_waited_for_if_it_may_well_work(api, ending, expected):
    upload(api, line([100] * 4 + ending))
    base = 3 + len(ending)
    assert on_main(api, 100, base)["verdict"] == expected
    upload(api, line([140], base))
    assert api.get("compare", head=HEAD)["verdict"] != "pass"


def test_a_fixed_case_waits_if_one_of_its_metrics_does(api):
    both = {"a": [metric(100), *MEMORY["a"]], **STEADY}
    rules = [{"metric": both["a"][0]["name"], "require_base": False}]
    upload(api, line([both] * 4 + ["setup_error"], rules=rules))
    assert "has not arrived" in on_main(api, both, 4)["reason"]


@pytest.mark.parametrize(("arrives", "expected"), [("crash", "pass"), (100, "fail")])
def test_a_late_shard_may_have_fixed_what_the_head_breaks(api, arrives, expected):
    upload(api, line([STEADY] * 4), line([{"a": 100}] + [{"a": "crash"}] * 2))
    assert "has not arrived" in on_main(api, "crash", 3)["reason"]
    upload(api, line([{"a": arrives}], 3))
    assert api.get("compare", head=HEAD)["verdict"] == expected


def test_a_metric_that_another_job_measures_is_waited_for_on_both_sides(api):
    upload(api, line([100] * 4), line([MEMORY] * 3))
    assert on_main(api, 100, 3)["reason"].startswith("the head lacks a result")
    assert "has not arrived" in on_main(api, MEMORY, 3)["reason"]
    upload(api, line([MEMORY], 3))
    assert api.get("compare", head=HEAD)["verdict"] == "pass"


@pytest.mark.parametrize(("later", "expected"), [(100, "pass"), (140, "incomplete")])
def test_a_metric_that_the_base_lacks_is_held_against_the_next_commit(api, later, expected):
    whole = printed(x=100, y=100)
    upload(api, commits([whole, whole, printed(x=100), printed(x=100, y=later)]))
    assert verdict(api, whole, 2) == expected


@pytest.mark.parametrize(("value", "expected"), [(100, "pass"), (50, "fail")])
def test_one_platform_of_a_matrix_does_not_make_up_for_another(api, value, expected):
    upload(api, line([100] * 5, **OLD), line([100] * 3, **NEW))
    on_main(api, 100, 4, **OLD)
    assert "one of the platforms" in on_main(api, value, 4, **NEW)["reason"]
    upload(api, line([100], 4, **NEW))
    assert api.get("compare", head=HEAD)["verdict"] == expected


def test_a_later_commit_ends_the_wait_only_on_its_own_platform(api):
    upload(api, line([100] * 4, **OLD), line([100] * 4, **NEW), line([100], 5, **OLD))
    assert [on_main(api, 100, 4, **each)["verdict"] for each in (OLD, NEW)] == ["pass", "incomplete"]


@pytest.mark.parametrize("later", [STEADY, "crash"], ids=["removed", "broken"])
def test_later_commits_at_which_a_case_does_not_work_do_not_end_the_wait(api, later):
    upload(api, line([100] * 4), line([later] * 6, 5))
    assert "has not arrived" in on_main(api, 100, 4)["reason"]


@pytest.mark.parametrize("nightly_at", [2, 3])
def test_a_case_that_pushes_leave_out_is_not_waited_for(api, nightly_at):
    pushed = {"cases": CASES, "left_out": [{"benchmark": "a", "reason": "on"}]}
    upload(api, line([STEADY] * 4, **pushed), line([100], nightly_at), line([STEADY], 5, **pushed))
    assert on_main(api, 100, 4, cases=CASES)["verdict"] == "pass"


def test_a_case_can_come_back_once_the_base_is_seen_to_have_removed_it(api):
    upload(api, line([100] * 3 + [STEADY]))
    assert on_main(api, 100, 3)["verdict"] == "incomplete"
    upload(api, line([STEADY], 3))
    assert api.get("compare", head=HEAD)["verdict"] == "pass"


def test_a_nightly_project_passes_against_an_ancestor_only_if_it_chooses_to(api):
    upload(api, *(line([100], number) for number in (0, 5, 10)))
    assert "set require_base = false" in on_main(api, 100, 13)["reason"]
    rules = {"rules": [{"require_base": False}]}
    api.http.put("/api/v1/projects/engine/rules", json=rules, headers=api.token("admin")).raise_for_status()
    comparison = api.get("compare", head=HEAD)
    assert (comparison["verdict"], "an ancestor stands in" in comparison["summary"]) == ("pass", True)


@pytest.mark.parametrize("worked", [0, 2])
def test_a_printed_benchmark_that_always_times_out_holds_up_nobody(api, worked):
    stuck = printed(x=100, y="timeout")
    upload(api, commits([printed(x=100, y=100)] * worked + [stuck] * 2))
    assert verdict(api, stuck, worked + 1) == "pass"


def test_other_commits_decide_a_push_that_is_no_longer_polled(api):
    api.app.state.settings = api.app.state.settings.model_copy(update={"queue_timeout_seconds": 0})
    upload(api, line([100] * 3))
    on_main(api, 100, 4)
    api.work()
    assert "has not arrived" in api.get("pulls/1")["pushes"][0]["summary"]
    upload(api, line([100], 5))
    api.work()
    assert api.get("pulls/1")["pushes"][0]["standing"] == "pass"
    upload(api, line([200], 3))
    api.work()
    assert api.get("pulls/1")["pushes"][0]["standing"] != "pass"


@pytest.mark.parametrize(
    "later",
    [
        result("a", 100, definition="other"),
        result("a", metric(0.01, unit="s", better="lower")),
        result("a", 100, conditions=[{"disturbed": "another process"}]),
        result("a", 30),
    ],
    ids=["definition", "unit", "disturbed", "slower"],
)
def test_a_later_commit_that_is_no_match_for_the_stand_in_does_not_end_the_wait(api, later):
    usual = result("a", 100, definition="usual")
    upload(api, commits([usual] * 4), commits([later], 5))
    assert 'has ("a")' in on_main(api, [usual, result("steady", 100)], 4)["summary"]


@pytest.mark.parametrize(("later", "expected"), [("crash", "pass"), ("setup_error", "incomplete")])
def test_a_later_commit_shows_the_base_broken_only_by_the_same_failure(api, later, expected):
    upload(api, line([100, "crash", "crash"]), line([later], 4))
    assert on_main(api, "crash", 3)["verdict"] == expected


def test_a_case_that_the_base_may_have_added_waits_for_its_shard(api):
    upload(api, line([STEADY] * 4), line([STEADY], 5, cases=CASES))
    assert 'has ("a")' in on_main(api, 100, 4)["summary"]


@pytest.mark.parametrize("commit", [4, 5])
@pytest.mark.parametrize("measured", [STEADY, {}])
def test_what_a_nightly_run_leaves_out_may_still_come_from_a_push(api, commit, measured):
    left_out = [
        each | {"reason": "on", "event": "nightly"} for each in CASES if each["benchmark"] not in measured
    ]
    upload(api, line([100] * 4), line([measured], commit, cases=CASES, left_out=left_out))
    assert "has not arrived" in on_main(api, 100, 4, cases=CASES)["reason"]


@pytest.mark.parametrize(("start", "expected"), [(2, "pass"), (50, "pass"), (3, "incomplete")])
def test_a_base_that_left_a_case_out_excuses_no_commit_below_it(api, start, expected):
    placed = {"branch": "parent", "pull_request": 2, "base_commit": sha(start)}
    left_out = [{"benchmark": "a", "reason": "paths"}]
    upload(api, line([100] * 3), line([STEADY], 100, 2, cases=CASES, left_out=left_out, **placed))
    upload(api, line([STEADY], 50, 2, cases=CASES, left_out=left_out, **placed | {"base_commit": sha(2)}))
    assert look(api, 100, 100, cases=CASES)["verdict"] == expected


@pytest.mark.parametrize("unpaired_too", [False, True])
def test_pairs_whose_base_was_not_set_up_wait_for_its_own_run(api, unpaired_too):
    upload(api, line([100] * 4))
    if unpaired_too:
        on_main(api, 100, 4)
    pairs = [
        result("a", 100, base={"status": "setup_error"}),
        result("steady", 100, base={"metrics": [metric(100)]}),
    ]
    assert "has not arrived" in on_main(api, pairs, 4, cases=CASES)["reason"]
    upload(api, line([100], 4))
    assert api.get("compare", head=HEAD)["verdict"] == "pass"


@pytest.mark.parametrize(
    "ending", [["setup_error"], ["crash", 100, 100] * 2 + ["crash"]], ids=["setup", "flaky"]
)
def test_a_printed_benchmark_that_may_well_work_on_the_base_is_waited_for(api, ending):
    upload(api, commits([printed(x=100, y=each) for each in [100] * 3 + ending]))
    assert verdict(api, printed(x=100, y=100), 2 + len(ending)) == "incomplete"


@pytest.mark.parametrize("without", [{"a": "skipped", **STEADY}, STEADY], ids=["skipped", "long gone"])
def test_a_sharded_project_can_bring_a_case_back_once_the_base_is_measured_again(api, without):
    shard = {"other": 100, "never": "skipped"}
    upload(api, line([100] + [without] * 8), line([shard] * 9))
    assert on_main(api, {"a": 100, **STEADY, **shard}, 8)["verdict"] == "incomplete"
    upload(api, line([without | shard], 8))
    assert api.get("compare", head=HEAD)["verdict"] == "pass"


@pytest.mark.parametrize(("second", "expected"), [(100, "pass"), (140, "incomplete")])
def test_the_commit_after_a_spike_ends_the_wait_unless_it_shows_a_gain(api, second, expected):
    upload(api, line([100] * 4), line([70, second], 5))
    assert on_main(api, 100, 4)["verdict"] == expected


def test_a_shard_with_nothing_due_does_not_speak_for_the_others(api):
    upload(
        api, line([100] * 4), line([{}], 4, cases=CASES, left_out=[{"benchmark": "steady", "reason": "on"}])
    )
    assert "has not arrived" in on_main(api, 100, 4, cases=CASES)["reason"]


@pytest.mark.parametrize("status", ["crash", "timeout"])
def test_a_fix_passes_once_its_base_has_failed_again(api, status):
    upload(api, line([100] * 4 + [status]))
    assert "has not arrived" in on_main(api, 100, 4)["reason"]
    upload(api, line([status], 4))
    assert api.get("compare", head=HEAD)["verdict"] == "pass"


def test_a_release_waits_for_the_base_that_it_is_compared_with(api):
    upload(api, line([100] * 4), line([100], 4, testbed="other"), line([100], 9, parent=8))
    assert "has not arrived" in api.get("compare", head=sha(9), base=sha(4), testbed="gpu")["reason"]


def test_a_base_whose_machine_lacked_the_compiler_is_waited_for(api):
    upload(api, commits([result("a", 100)] * 4 + [result("a", "compile_error", unmeasured=True)]))
    assert "has not arrived" in look(api, 100, 4)["reason"]


def test_the_fix_of_a_printed_benchmark_that_failed_twice_does_not_wait(api):
    upload(api, commits([printed(x=100, y=100)] * 4 + [printed(x=100, y="crash")] * 2))
    assert look(api, [printed(x=100, y=100), result("steady", 100)], 5)["verdict"] == "pass"


def listed(*names, **more):
    return [{"benchmark": name, **more} for name in names]


@pytest.mark.parametrize(
    ("tip", "head", "expected"),
    [([100], 100, "pass"), (["crash"], 100, "incomplete"), (["crash"] * 2, "crash", "pass")],
)
def test_a_stack_waits_for_a_commit_below_it_that_may_work(api, tip, head, expected):
    upload(api, line([100] * (5 - len(tip)) + tip))
    placed = {"branch": "parent", "pull_request": 2, "base_commit": sha(4)}
    upload(api, line([STEADY], 100, 4, cases=CASES, left_out=listed("a", reason="paths"), **placed))
    assert look(api, head, 100, cases=CASES)["verdict"] == expected


@pytest.mark.parametrize(
    ("tip", "heads", "expected"),
    [
        (printed(x=100, y="crash"), [printed(x=100, y=100)], "incomplete"),
        (printed(x=100, y=100), [printed(x=100, y=100)], "pass"),
        (result("a", "crash"), [result("a", "crash"), result("a", 100)], "incomplete"),
    ],
)
def test_a_stack_waits_for_whatever_failed_below_it_and_works_in_the_head(api, tip, heads, expected):
    working = heads[-1]
    upload(api, commits([*[working, working, tip] * 2, working, working, working, working, tip]))
    left_out = [{"benchmark": tip["benchmark"], "reason": "paths"}]
    cases, placed = listed(tip["benchmark"], "steady"), {"branch": "parent", "pull_request": 2}
    upload(api, line([STEADY], 100, 10, cases=cases, left_out=left_out, base_commit=sha(10), **placed))
    found = [look(api, [head, result("steady", 100)], 100, cases=cases) for head in heads]
    assert found[-1]["verdict"] == expected


@pytest.mark.parametrize(
    ("below", "head", "expected"),
    [
        ("crash", printed(x=100, y="crash"), "incomplete"),
        (100, printed(x=100, y="crash"), "fail"),
        ("crash", result("a", "crash"), "fail"),
    ],
)
def test_a_stack_is_blamed_only_for_a_benchmark_that_worked_below_it(api, below, head, expected):
    upload(api, commits([printed(x=100, y=100)] * 2 + [printed(x=100, y=below)] * 3))
    placed = {"branch": "parent", "pull_request": 2, "base_commit": sha(4)}
    upload(api, line([STEADY], 100, 4, cases=CASES, left_out=listed("a", reason="paths"), **placed))
    assert look(api, [head, result("steady", 100)], 100, cases=CASES)["verdict"] == expected


WORKS, Y_FAILS = printed(x=100, y=100), printed(x=100, y="crash")


@pytest.mark.parametrize(
    ("before", "after", "heads", "expected"),
    [
        ([WORKS] * 5, [], [Y_FAILS], "fail"),
        ([WORKS] * 5, [], [printed(x=100, y=100, **{EXIT_STATUS: "crash"})], "fail"),
        ([printed(x=100)] * 5, [], [Y_FAILS], "fail"),
        ([printed(x=100, z="crash")] * 5, [], [Y_FAILS], "fail"),
        ([Y_FAILS] * 5, [], [Y_FAILS], "incomplete"),
        ([Y_FAILS] * 4 + [printed(x=100, **{EXIT_STATUS: "crash"})], [], [Y_FAILS], "incomplete"),
        ([WORKS] * 3 + [result("a", "crash")] * 2, [], [Y_FAILS], "incomplete"),
        ([WORKS] * 5, [Y_FAILS] * 2, [Y_FAILS], "incomplete"),
        ([WORKS, Y_FAILS] * 2 + [WORKS], [], [Y_FAILS], "incomplete"),
        ([WORKS, Y_FAILS] * 2 + [WORKS], [], [Y_FAILS, WORKS], "pass"),
    ],
)
def test_the_commits_around_a_base_without_the_case_say_who_broke_a_benchmark(
    api, before, after, heads, expected
):
    not_due = listed("a", reason="on", event="push")
    upload(api, commits(before), line([STEADY], 5, cases=CASES, left_out=not_due), commits(after, 6))
    found = [look(api, [head, result("steady", 100)], 5, cases=CASES) for head in heads]
    assert found[-1]["verdict"] == expected


def test_a_benchmark_that_last_ran_long_ago_is_not_taken_to_have_worked(api):
    not_due = listed("a", reason="on", event="push")
    upload(api, commits([WORKS] * 2 + [Y_FAILS] * 3), line([STEADY] * 55, 5, cases=CASES, left_out=not_due))
    assert look(api, [Y_FAILS, result("steady", 100)], 59, cases=CASES)["verdict"] == "incomplete"


def test_failures_from_before_a_benchmark_first_worked_do_not_make_it_flaky(api):
    ended = printed(x=100, **{EXIT_STATUS: "crash"})
    lowest = {"branch": "lowest", "pull_request": 3, "base_commit": sha(4)}
    placed = {"branch": "parent", "pull_request": 2, "base_commit": sha(100)}
    upload(api, commits([Y_FAILS, Y_FAILS, WORKS, WORKS, ended]))
    upload(api, commits([WORKS], 100, parent=4, cases=CASES, **lowest))
    upload(api, line([STEADY], 110, 100, cases=CASES, left_out=listed("a", reason="paths"), **placed))
    found = [look(api, [head, result("steady", 100)], 110, cases=CASES) for head in (Y_FAILS, WORKS)]
    assert [each["verdict"] for each in found] == ["fail", "incomplete"]


def test_a_stack_is_not_blamed_for_a_benchmark_that_a_pull_request_below_it_broke(api):
    lowest = {"branch": "lowest", "pull_request": 3, "base_commit": sha(4)}
    placed = {"branch": "parent", "pull_request": 2, "base_commit": sha(101)}
    upload(api, commits([WORKS] * 5), commits([Y_FAILS] * 2, 100, parent=4, cases=CASES, **lowest))
    upload(api, line([STEADY], 110, 101, cases=CASES, left_out=listed("a", reason="paths"), **placed))
    assert look(api, [Y_FAILS, result("steady", 100)], 110, cases=CASES)["verdict"] == "incomplete"


def test_a_stack_may_leave_out_a_case_of_each_suite(api):
    placed = {"branch": "parent", "pull_request": 2, "base_commit": sha(4)}
    for names in ("as", "bt"):
        own = {"cases": listed(*names)}
        upload(api, line([dict.fromkeys(names, 100)] * 5, **own))
        upload(
            api, line([{names[1]: 100}], 100, 4, left_out=listed(names[0], reason="paths"), **own, **placed)
        )
    assert look(api, dict.fromkeys("asbt", 100), 100, cases=listed(*"asbt"))["verdict"] == "pass"


def test_another_suite_with_nothing_due_does_not_end_the_wait(api):
    nightly = line([{}] * 5, cases=listed("big"), left_out=listed("big", reason="on", event="push"))
    upload(api, line([{"a": 100}] * 4, cases=listed("a")), nightly)
    assert "has not arrived" in on_main(api, {"a": 100}, 4, cases=listed("a"))["reason"]


def test_a_push_of_two_commits_waits_for_no_base(api):
    upload(api, line([100] * 4 + ["crash"]), line([100], 6, ancestors=[sha(n) for n in (5, 4, 3, 2)]))
    assert api.get("compare", head=sha(6))["verdict"] == "pass"
