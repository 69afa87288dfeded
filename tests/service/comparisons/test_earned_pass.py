"""What a pass claims, where there is a history: ancestry, further looks, failures and stand-ins."""

import json
import random

import pytest

from holdpace.comparison import Comparison
from holdpace.reports.markdown import render_markdown
from tests.support.api import Api
from tests.support.history import sha
from tests.support.runs import HEAD, metric, result, run


@pytest.fixture
def api(sqlite_api):
    return sqlite_api


def line(values, first=0, parent=None, **more):
    """A commit for each value of the case `a`, or for each dict of cases. Numbers get 0.5% of noise."""
    rng, runs = random.Random(first), []
    for number, value in enumerate(values, first):
        cases = value if isinstance(value, dict) else {"a": value, "steady": 100}
        noisy = {
            name: each * rng.lognormvariate(0, 0.005) if isinstance(each, int) else each
            for name, each in cases.items()
        }
        parents = [sha(parent if number == first and parent is not None else max(number - 1, 0))]
        when = f"2026-01-05T{number // 60:02}:{number % 60:02}:00Z"
        runs.append(run(sha(number), noisy, committed_at=when, **{"parents": parents} | more))
    return runs


def upload(api, *lines):
    body = "\n".join(json.dumps(each) for runs in lines for each in runs)
    assert api.http.post(f"{api.root}/import", content=body, headers=api.headers).status_code == 200


def look(api, value, base, **more):
    cases = value if isinstance(value, dict | list) else {"a": value, "steady": 100}
    api.post(run(HEAD, cases, branch="pr", pull_request=1, base_commit=sha(base), **more))
    return api.get("compare", head=HEAD)


def verdicts(api, values, base, **more):
    return [look(api, value, base, **more)["verdict"] for value in values]


NO_WAIT = {"rules": [{"require_base": False}]}
# No commit's parent was measured.
NIGHTLY = {"parents": ["f" * 12], **NO_WAIT}
SPIKY = [62 if number % 15 == 7 else 100 for number in range(60)]


@pytest.mark.parametrize(
    ("looks", "expected"),
    [([64, 100], ["incomplete", "pass"]), ([64, 64, 64, 100], ["incomplete", "incomplete", "fail", "fail"])],
)
def test_a_much_worse_row_gets_up_to_three_looks_though_one_was_offered(api, looks, expected):
    upload(api, line(SPIKY))
    assert verdicts(api, looks, 59) == expected


def test_a_project_can_let_unconfirmed_rows_through(api):
    upload(api, line(SPIKY))
    held = look(api, 64, 59)
    assert (held["reason"], held["rows"][0]["remeasure"]) == (
        "a change is not confirmed yet: measure again",
        True,
    )
    rules = {"rules": [{"block_unsure": False, "sensitivity": 0.99}]}
    assert api.http.put(f"{api.root}/rules", json=rules, headers=api.token("admin")).status_code == 200
    assert api.get("compare", head=HEAD)["verdict"] == "pass"
    assert api.get("rules")["rules"][0]["sensitivity"] == 0.99
    assert "sensitivity" not in api.get("housekeeping/record")["entries"][0]["edit"]["rules"][0], "for 0.1.0"


@pytest.mark.parametrize(("base_again", "verdict"), [(None, "fail"), (96, "incomplete")])
def test_a_loss_that_every_row_shares_is_found_by_the_geometric_mean(api, base_again, verdict):
    rng = random.Random(3)

    def table(level):
        return {f"b{at}": level * rng.lognormvariate(0, 0.012) for at in range(60)}

    upload(api, line([table(100) for _ in range(30)]), line([table(base_again)], 29) if base_again else [])
    comparison = look(api, table(96), 29)
    assert "regressed" not in {row["outcome"] for row in comparison["rows"]}
    assert comparison["verdict"] == verdict
    assert ("the machine moved" if base_again else "the geometric mean regressed") in comparison["summary"]


@pytest.mark.parametrize("named", [{}, {"parents": []}], ids=["by ancestry", "by time"])
def test_a_release_branchs_own_runs_give_the_level(api, named):
    upload(api, line([100] * 30), line([108] * 12, 100, parent=29, branch="release", **named))
    comparison = look(api, 100, 111)
    assert (comparison["verdict"], comparison["rows"][0]["rule"]) == ("fail", "history")
    assert comparison["rows"][0]["base"] == pytest.approx(108, rel=0.01)


@pytest.mark.parametrize("dropped", [12, 130])
@pytest.mark.parametrize("named", [{}, {"parents": ["dddddd"], "ancestors": ["dddddd", sha(19)]}])
def test_commits_that_were_force_pushed_away_give_no_level(api, dropped, named):
    if dropped > 100 and named:
        named = {"parents": [sha(19)]}
    upload(api, line([100] * 20 + [92] * dropped), line([100], 200, parent=19, **named))
    comparison = look(api, 92, 200)
    assert (comparison["verdict"], comparison["rows"][0]["evidence"]) == ("fail", 21)


def test_looks_on_other_hosts_make_one_point_of_history(api):
    upload(api, *(line([100] * 10, environment={"host": host}) for host in "abc"))
    assert look(api, 100, 9, environment={"host": "d"})["rows"][0]["evidence"] == 10


@pytest.mark.parametrize(
    ("ending", "looks", "expected"),
    [
        (["timeout"], ["wrong_output"], ["fail"]),
        (["timeout"], ["crash"], ["fail"]),
        (["crash"], ["crash"], ["incomplete"]),
        (["crash", "crash"], ["crash"], ["pass"]),
        (["crash", "crash"], ["timeout"], ["incomplete"]),
        (["crash", "crash"], ["wrong_output"], ["fail"]),
        (["crash", "crash", None], ["crash"], ["incomplete"]),
        (["crash"] * 5 + [100] * 5, ["crash"], ["fail"]),
        (["crash", 100, 100] * 2, ["crash", 100], ["incomplete", "pass"]),
        (["crash", 100, 100] * 2, ["crash", 50], ["incomplete", "fail"]),
        (["crash", 100, 100] * 2, ["crash"] * 3 + [100], ["incomplete", "incomplete", "fail", "fail"]),
        (["crash", 100, 100] * 2, ["wrong_output"], ["fail"]),
        (["crash", 100, 100] + ["crash"] * 4 + [100], ["crash"], ["incomplete"]),
        (["timeout", 100, "wrong_output", 100], ["wrong_output", 100], ["fail", "fail"]),
        (["crash", 100] * 10, ["crash"] * 3, ["incomplete"] * 3),
        (["crash", 100] * 5 + ["crash"] * 2, ["crash"], ["incomplete"]),
    ],
)
def test_a_failure_is_weighed_against_those_of_the_default_branch(api, ending, looks, expected):
    values = [100] * 10 + ending
    upload(api, line(values))
    assert verdicts(api, looks, len(values) - 1) == expected


def test_a_flaky_case_is_said_to_be_so_and_asks_for_another_look(api):
    upload(api, line(["crash", 100, 100, 100] * 4))
    comparison = look(api, "crash", 15)
    assert comparison["summary"].startswith('a case failed that is flaky on the default branch ("a")')
    assert comparison["rows"][0]["remeasure"]
    assert look(api, 100, 15)["notes"][-1].startswith("Flaky on the base or the default branch")


@pytest.mark.parametrize("key", ["runtime", "torch"])
@pytest.mark.parametrize(("since", "verdict"), [("crash", "incomplete"), (100, "fail")])
def test_a_case_that_an_upgrade_broke_on_the_default_branch_is_not_blamed(api, key, since, verdict):
    upload(api, line([100] * 3, environment={key: "1.0"}), line([since] * 3, 3, environment={key: "2.0"}))
    comparison = look(api, "crash", 2, environment={key: "2.0"})
    assert (comparison["verdict"], "default branch too" in comparison["summary"]) == (verdict, since != 100)


@pytest.mark.parametrize(
    ("memory", "verdict"),
    [
        ({}, "pass"),
        ({"samples": [2]}, "fail"),
        ({"samples": [2], "gated": False}, "fail"),
        (None, "incomplete"),
    ],
)
def test_where_the_base_failed_every_gated_metric_falls_back_on_earlier_commits(api, memory, verdict):
    usual = [metric(100), metric(1, name="memory", better="lower")]
    upload(api, line([usual] * 10 + ["timeout"], **NO_WAIT))
    head = usual[:1] if memory is None else [usual[0], usual[1] | memory]
    assert look(api, {"a": head, "steady": 100}, 10)["verdict"] == verdict


@pytest.mark.parametrize("past", [[100] * 10 + [None], [100], [10] * 10 + [100]])
@pytest.mark.parametrize("status", ["crash", "skipped"])
def test_pairs_whose_base_gave_no_value_fall_back_on_its_own_runs_or_earlier_ones(api, past, status):
    upload(api, line(past))
    pair = result("a", 10, base={"status": status, "failed_launches": 6 if status == "crash" else None})
    assert look(api, [pair], len(past) - 1, cases=[{"benchmark": "a"}])["verdict"] == "fail"


def test_pairs_that_list_no_cases_miss_a_late_shard(api):
    upload(api, line([100]))
    pair = result("a", metric(100, 101, 99), base={"metrics": [metric(99, 100, 101)]})
    assert look(api, [pair], 0)["summary"].startswith('the head lacks a result ("steady")')


def test_pairs_know_a_flaky_case_though_their_base_has_no_run(api):
    upload(api, line(["crash", 100, 100] * 3))
    pair = result("a", "crash", base={"metrics": [metric(100)]})
    assert "flaky" in look(api, [pair], 9, base_ancestors=[sha(8)], cases=[{"benchmark": "a"}])["reason"]


def test_a_shard_that_is_late_on_both_sides_is_missed(api):
    upload(api, line([{"a": 100}] * 10), line([None] * 11))
    comparison = look(api, None, 10)
    assert (comparison["verdict"], comparison["rows"][0]["outcome"]) == ("incomplete", "missing")


def test_a_case_that_the_base_removed_is_not_missed(api):
    upload(api, line([100] * 10 + [None]))
    assert look(api, None, 10)["summary"] == "1 unchanged"


@pytest.mark.parametrize(("memory", "verdict"), [(1, "incomplete"), (10, "fail")])
def test_a_metric_that_only_the_base_lacks_is_not_new(api, memory, verdict):
    upload(api, line([[metric(100), metric(1, name="memory", better="lower")]] * 10 + [[metric(100)]]))
    head = {"a": [metric(100), metric(memory, name="memory", better="lower")], "steady": 100}
    assert look(api, head, 10)["verdict"] == verdict


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        ([100, 10, 100], ["pass", "incomplete", "pass"]),
        ([100, 70, 70], ["pass", "pass", "incomplete"]),
    ],
)
def test_an_ordinary_first_look_does_not_hide_slow_later_ones(api, looks, expected):
    upload(api, line([100] * 10))
    assert verdicts(api, looks, 9) == expected


@pytest.mark.parametrize(("base_again", "verdict"), [(50, "pass"), (100, "incomplete")])
def test_one_slow_value_of_the_base_does_not_make_a_slow_head_an_improvement(api, base_again, verdict):
    upload(api, line([100] * 20 + [50]))
    assert look(api, 70, 20)["reason"].endswith("may be a spike: measure the base again")
    upload(api, line([base_again], 20))
    assert api.get("compare", head=HEAD)["verdict"] == verdict


def test_a_slow_second_look_of_the_base_does_not_make_a_slow_head_an_improvement(api):
    upload(api, line([100] * 21, max_looks=3), line([50], 20, max_looks=3))
    assert look(api, 70, 20)["verdict"] == "incomplete"


@pytest.mark.parametrize(("base_again", "verdict"), [(70, "incomplete"), (100, "fail")])
def test_the_base_as_the_pull_requests_own_job_measured_it_shows_a_moved_machine(api, base_again, verdict):
    upload(api, line([100] * 10), line([base_again], 9, branch="pr", pull_request=1))
    assert look(api, 70, 9)["verdict"] == verdict


@pytest.mark.parametrize(("failures", "verdict"), [(1, "incomplete"), (2, "pass")])
def test_a_case_that_a_new_runtime_broke_can_be_fixed(api, failures, verdict):
    old, new = ({"environment": {"runtime": version}} for version in ("1.0", "2.0"))
    upload(api, line([100] * 10, **old), line(["crash"] * failures, 10, **new))
    comparison = look(api, 100, 9 + failures, **new)
    assert (comparison["verdict"], comparison["rows"][0]["outcome"]) == (verdict, "fixed")


def test_a_small_table_holds_up_a_level_that_is_far_worse_though_it_is_common(api):
    upload(api, line([100, 60, 100] * 10))
    assert verdicts(api, [60, 100], 29) == ["incomplete", "pass"]


@pytest.mark.parametrize(("again", "verdict"), [(100, "pass"), (87, "fail")])
def test_many_rows_that_each_lost_too_little_to_block_are_measured_again(api, again, verdict):
    rng = random.Random(3)

    def table(level):
        return {f"b{at}": (level if at < 15 else 100) * rng.lognormvariate(0, 0.02) for at in range(150)}

    upload(api, line([table(100) for _ in range(15)]))
    first, _, last = verdicts(api, [table(87), table(again), table(again)], 14)
    assert (first, last) == ("incomplete", verdict)


@pytest.mark.parametrize(
    ("past", "head", "verdict"),
    [
        ([100, 96, 101, 97, 103, 100], 93, "pass"),
        ([100, 96, 101, 97, 103, 100], 80, "fail"),
        ([100, 100, 50, 100, 100], 93, "fail"),
        ([125, 120, 115, 110, 105, 100], 93, "fail"),
    ],
)
def test_a_short_history_excuses_its_own_scatter_but_no_spike_or_trend(api, past, head, verdict):
    upload(api, line(past))
    assert look(api, head, len(past) - 1)["verdict"] == verdict


def test_a_first_commit_that_failed_once_is_not_broken_if_the_case_has_worked_since(api):
    upload(api, line(["timeout", 100, 100]))
    assert look(api, "timeout", 0)["verdict"] == "incomplete"


def test_a_failure_in_pairs_against_another_base_counts_unless_that_base_failed_alike(api):
    upload(api, line([100] * 2))
    look(api, 100, 1)
    assert look(api, [result("a", "wrong_output", base={"status": "timeout"})], 0)["verdict"] == "fail"


def test_a_pull_requests_standing_follows_a_base_that_is_measured_again(database):
    api = Api(database)
    upload(api, line([100] * 10))
    look(api, 70, 9)
    standings = []
    for runs in ([], line([70], 9)):
        for each in runs:
            api.post(each)
        api.work()
        standings.append(api.get("pulls/1")["pushes"][0]["standing"])
    assert standings == ["fail", "incomplete"]


@pytest.mark.parametrize(("old_base", "verdict"), [(100, "fail"), ("crash", "pass")])
def test_a_failure_in_an_earlier_test_merge_counts_unless_its_base_had_it(api, old_base, verdict):
    upload(api, line([old_base, 100]))
    look(api, "crash", 0, merge_commit="e" * 6)
    assert look(api, 100, 1, merge_commit="f" * 6)["verdict"] == verdict


@pytest.mark.parametrize("value", [100, 50, "crash"])
@pytest.mark.parametrize("parent", ["a test merge", "another testbed", "passed by", "named"])
def test_a_stand_in_that_skips_commits_off_the_default_branch_decides_nothing(api, parent, value):
    known = {
        "a test merge": line([140], 100, parent=9, pull_request=2, base_commit=sha(9), merge_commit="e" * 6),
        "another testbed": line([140], 100, parent=9, branch="release", testbed="other"),
        "passed by": line([100], 10),
        "named": [],
    }
    upload(api, line([100] * 10), known[parent])
    look(api, value, 100, base_ancestors=[sha(9)], base_branch="parent" if parent == "named" else None)
    assert api.get("compare", head=HEAD, testbed="gpu")["reason"].startswith(
        "the base is off the default branch"
    )


@pytest.mark.parametrize(
    ("following", "head", "verdict"),
    [
        (100, 100, "pass"),
        (100, 70, "fail"),
        (70, 70, "incomplete"),
        (140, 100, "incomplete"),
        ("crash", "crash", "incomplete"),
    ],
)
def test_a_stand_in_decides_no_case_that_changed_around_the_base(api, following, head, verdict):
    upload(api, line([100] * 10), line([following], 11))
    assert look(api, head, 10, base_ancestors=[sha(9)])["verdict"] == verdict


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ({"pull_request": 1}, ["incomplete", "incomplete", "incomplete"]),
        ({"pull_request": 1, "base_branch": "main"}, ["pass", "fail", "fail"]),
        ({}, ["incomplete", "fail", "fail"]),
    ],
)
def test_a_stand_in_with_no_later_commit_decides_if_the_base_is_on_the_default_branch(api, sent, expected):
    upload(api, line([100] * 10, **NIGHTLY))
    for number, (value, verdict) in enumerate(zip([100, 70, "crash"], expected, strict=True), 100):
        placed = {"branch": "work", "base_commit": sha(11), "base_ancestors": [sha(10), sha(9)]}
        api.post(run(sha(number), {"a": value, "steady": 100}, **placed, **sent))
        comparison = api.get("compare", head=sha(number))
        assert comparison["verdict"] == verdict
        assert verdict != "incomplete" or "nothing shows that it is on the default" in comparison["reason"]
        assert f'skips ("{sha(11)[:12]}", "{sha(10)[:12]}"): measure the base' in comparison["notes"][0]
    report = render_markdown(Comparison.model_validate(comparison))
    assert f"An ancestor stands in where the base was not measured: `{sha(9)[:12]}`" in report
    assert "an ancestor stands in for the base" in comparison["summary"]


def test_a_rule_with_a_sensitivity_waits_for_the_base_itself(api):
    rules = {"rules": [{"sensitivity": 0.1}]}
    upload(api, line([100] * 10, **rules))
    placed = {"branch": "work", "base_branch": "main", "base_commit": sha(11), "base_ancestors": [sha(9)]}
    api.post(run(sha(100), {"a": 100, "steady": 100}, pull_request=1, **placed, **rules))
    comparison = api.get("compare", head=sha(100))
    assert (comparison["verdict"], "no ancestor stand in" in comparison["reason"]) == ("incomplete", True)
    upload(api, line([100], 11, **rules))
    assert api.get("compare", head=sha(100))["verdict"] == "pass"


@pytest.mark.parametrize(("head", "verdict"), [(100, "pass"), (70, "fail")])
def test_a_later_commit_on_another_testbed_places_the_base(api, head, verdict):
    upload(api, line([100] * 10, **NIGHTLY), line([100], 11, testbed="other"))
    assert look(api, head, 10, base_ancestors=[sha(9)])["verdict"] == verdict


def test_a_base_that_came_through_a_merge_queue_is_on_the_default_branch(api):
    upload(api, line([100] * 10), line([100], 10, branch="queue", testbed="other"))
    assert look(api, 70, 10, base_ancestors=[sha(9)], base_branch="main")["verdict"] == "fail"


def test_a_skipped_commit_that_left_every_case_out_does_not_pass_the_base_by(api):
    cases = [{"benchmark": name} for name in ("a", "steady")]
    left_out = [case | {"reason": "ignore_paths"} for case in cases]
    upload(api, line([100] * 10), line([{}], 10, cases=cases, left_out=left_out))
    assert look(api, 70, 11, base_ancestors=[sha(10), sha(9)], base_branch="main")["verdict"] == "fail"


def test_a_base_that_left_every_case_out_is_not_waited_for(api):
    cases = [{"benchmark": name} for name in ("a", "steady")]
    left_out = [case | {"reason": "ignore_paths"} for case in cases]
    upload(api, line([100] * 10), line([{}], 10, cases=cases, left_out=left_out))
    assert look(api, 100, 10, base_branch="main")["verdict"] == "pass"


@pytest.mark.parametrize("arrived", [{}, {"steady": 100}], ids=["whole", "one shard"])
@pytest.mark.parametrize(
    ("commit", "value", "verdict"),
    [(10, 100, "pass"), (10, 140, "fail"), (11, 100, "pass"), (11, 140, "incomplete")],
)
def test_a_late_base_holds_up_a_pass_until_it_or_a_later_commit_arrives(api, arrived, commit, value, verdict):
    upload(api, line([100] * 10), line([arrived], 10) if arrived else [])
    waiting = look(api, 100, 10, base_ancestors=[sha(9)], base_branch="main")
    assert (waiting["verdict"], "has not arrived" in waiting["reason"]) == ("incomplete", True)
    upload(api, line([value], commit))
    assert api.get("compare", head=HEAD)["verdict"] == verdict


def test_a_change_cannot_itself_choose_not_to_wait_for_its_base(api):
    upload(api, line([100] * 10))
    sent = {"base_ancestors": [sha(9)], "base_branch": "main", "rules": [{"require_base": False}]}
    assert "has not arrived" in look(api, 100, 10, **sent)["reason"]


def test_a_commit_of_the_default_branch_does_not_wait_for_its_parent(api):
    upload(api, line([100] * 10), line([100], 11, ancestors=[sha(10), sha(9)], base_commit=sha(10)))
    assert api.get("compare", head=sha(11))["verdict"] == "pass"


@pytest.mark.parametrize(
    ("before", "later", "head", "verdict"),
    [
        (100, [{"steady": 100}], 70, "fail"),
        (100, [{"steady": 100}, 70], 70, "incomplete"),
        (100, [100, 70], 70, "fail"),
        (100, [{"steady": 100}, 140], 100, "incomplete"),
        (100, ["timeout", 140], 100, "incomplete"),
        (100, [108], 100, "incomplete"),
        (100, [108], 108, "pass"),
        (100, [101], 100, "pass"),
        (100, [100, 140], 100, "pass"),
        ("crash", [100], "crash", "incomplete"),
        ("crash", ["crash"], "crash", "pass"),
        ({"steady": 100}, [140], 100, "incomplete"),
        ({"steady": 100}, [100], 100, "pass"),
    ],
)
def test_each_case_is_held_against_the_next_commit_at_which_it_works(api, before, later, head, verdict):
    upload(api, line([before] * 10), line(later, 11))
    assert look(api, head, 10, base_ancestors=[sha(9)])["verdict"] == verdict


@pytest.mark.parametrize(("later", "verdict"), [([], "fail"), ([972], "incomplete")])
def test_the_mean_fails_against_a_stand_in_unless_a_later_commit_is_as_slow(api, later, verdict):
    def table(value):
        return dict.fromkeys("abcdefgh", value)

    upload(api, line([table(1000)] * 30), line(map(table, later), 31))
    assert look(api, table(972), 30, base_ancestors=[sha(29)], base_branch="main")["verdict"] == verdict


def test_a_pull_request_is_not_its_own_base(api):
    api.post(run(HEAD, {"a": 1}, pull_request=1, base_commit=HEAD))
    assert api.get("compare", head=HEAD)["reason"].startswith("the head is its own base")


def tables_on_a_machine(speeds):
    return [{name: round(10_000 * speed) for name in "abcdefgh"} for speed in speeds]


MOVING = tables_on_a_machine([1, 1.06, 0.95, 1.02, 0.93, 1.07, 0.98, 1.04, 0.94, 1] * 4)


@pytest.mark.parametrize(
    ("speeds", "expected"),
    [
        ([0.96, 0.88, 0.91], ["incomplete"] * 3),
        ([0.96, 1.03], ["incomplete", "pass"]),
        ([0.95, 0.97, 0.96], ["incomplete", "incomplete", "pass"]),
    ],
)
def test_one_lucky_look_does_not_clear_a_table_on_a_machine_that_moves_whole_runs(api, speeds, expected):
    upload(api, line(MOVING))
    assert verdicts(api, tables_on_a_machine(speeds), 39, max_looks=3) == expected


@pytest.mark.parametrize(("sensitivity", "verdict"), [(None, "pass"), (0.5, "pass"), (0.11, "incomplete")])
def test_a_mean_that_could_have_missed_a_loss_says_so(api, sensitivity, verdict):
    upload(api, line(MOVING, rules=[{"sensitivity": sensitivity}]))
    comparison = look(api, MOVING[0], 39, max_looks=3)
    assert (comparison["verdict"], comparison["means"][0]["blocks"]) == (verdict, verdict != "pass")
    assert "the geometric mean could have missed a 10% change" in comparison["summary"]


@pytest.mark.parametrize(("sensitivity", "verdict"), [(None, "pass"), (0.2, "incomplete")])
def test_one_look_at_a_common_slow_level_of_a_large_table_is_named(api, sensitivity, verdict):
    steady = {f"b{number}": 100 for number in range(43)}
    upload(api, line([steady | {"a": a} for a in [60, 100, 100] * 10], rules=[{"sensitivity": sensitivity}]))
    comparison = look(api, steady | {"a": 60}, 29)
    assert comparison["verdict"] == verdict
    assert '1 row could not have detected a 10% change ("a")' in comparison["summary"]
    assert "geometric mean" not in comparison["summary"]
