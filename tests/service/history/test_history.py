"""The history route, and the order of commits."""

import random

from hypothesis import given
from hypothesis import strategies as st

from holdpace_service.history.commit_order import oldest_first, reorder_all_commits
from holdpace_service.history.routes import History
from holdpace_service.runs.commits import longest_spellings
from holdpace_service.runs.timeline import read_timeline
from tests.support.history import ask, store
from tests.support.runs import metric, result, run

A, B, C, D = (letter * 40 for letter in "abcd")


def on_day(day):
    return f"2026-01-{day:02}T00:00:00Z"


def test_history_follows_ancestry_and_not_the_time_of_measuring(api):
    api.post(run(C, {"resnet": 3}, parents=[B[:7]], measured_at=on_day(1)))
    api.post(run(D, {"resnet": 4}, measured_at=on_day(2)))
    api.post(run(A, {"resnet": 1}, measured_at=on_day(9)))
    api.post(run(B, {"resnet": "crash"}, parents=[A], measured_at=on_day(8)))
    assert api.history() == [(A, 1), (C, 3), (D, 4)]


def test_without_ancestry_the_time_of_the_commit_and_then_of_measuring_decides(api):
    api.post(run(C, {"resnet": 3}, measured_at=on_day(5)))
    api.post(run(A, {"resnet": 1}, measured_at=on_day(9), committed_at=on_day(1)))
    api.post(run(B, {"resnet": 2}, measured_at="2026-01-05T01:00:00+02:00"))
    assert api.history() == [(A, 1), (B, 2), (C, 3)]


def test_the_answer_is_what_the_description_says(api):
    api.post(run(A, [result("resnet", 1.5, {"batch": 2})], measured_at=on_day(1)))
    answer = api.get("history", benchmark="resnet")
    assert History.model_validate(answer).model_dump(mode="json") == answer
    assert answer["series"][0]["points"][0]["measured_at"] == on_day(1)


def test_history_holds_only_plain_runs_of_the_default_branch(api):
    api.post(run(A, {"resnet": 1}))
    api.post(run(B, {"resnet": 2}, branch="feature"))
    api.post(run(C, {"resnet": 3}, pull_request=7))
    api.post(run(D, [result("resnet", 4, base={"metrics": [metric(1)]})], base_commit=A))
    api.post(run("e" * 40, [result("resnet", 5) | {"status": "wrong_output"}]))
    assert api.history() == [(A, 1)]


def test_a_series_is_one_testbed_params_metric_and_unit(api):
    api.post(run(A, [result("resnet", 1, {"batch": 64, "dtype": "fp16"}), result("ResNet", 9)]))
    api.post(
        run(B, [result("resnet", 2, {"dtype": "fp16", "batch": "64"}), result("resnet", 3, {"batch": 1})])
    )
    api.post(run(B, [result("resnet", 4, {"batch": 1})], testbed="other"))
    api.post(run(C, [result("resnet", metric(5, unit="images/s"), {"batch": 1})]))
    found = [
        (series["testbed"], series["params"]["batch"], series["unit"], [p["value"] for p in series["points"]])
        for series in api.get("history", benchmark="resnet")["series"]
    ]
    assert found == [
        ("gpu", 1, "inferences/s", [3]),
        ("gpu", 1, "images/s", [5]),
        ("gpu", 64, "inferences/s", [1, 2]),
        ("other", 1, "inferences/s", [4]),
    ]


def test_re_runs_of_a_commit_make_one_point_for_each_environment(api):
    for commit, value in ((A[:8], 10), (A, 20), (A, 99)):
        api.post(run(commit, {"resnet": value}, max_looks=2))
    api.post(run(A, {"resnet": 50}, environment={"driver": "new"}))
    assert api.history() == [(A, 20), (A, 50)]


@given(
    st.permutations(list("abcdefgh")),
    st.sets(st.tuples(st.sampled_from("abcdefghx"), st.sampled_from("abcdefghx"))),
)
def test_every_commit_is_ordered_once_and_after_its_parents(by_time, links):
    def parents(edges):
        return {child: {parent for other, parent in edges if other == child} for child, _ in edges}

    assert sorted(oldest_first(by_time, parents(links))) == sorted(by_time), "even with cycles"
    acyclic = {(child, parent) for child, parent in links if parent < child != "x"}
    order = oldest_first(by_time, parents(acyclic))
    assert all(order.index(parent) < order.index(child) for child, parent in acyclic)
    assert oldest_first(by_time, {}) == by_time


@given(st.sets(st.text("ab", min_size=1, max_size=4)))
def test_a_prefix_names_a_commit_only_if_it_names_no_other(ids):
    whole = {each for each in ids if not any(other != each and other.startswith(each) for other in ids)}
    for prefix, longest in longest_spellings(ids).items():
        named = [each for each in whole if each.startswith(prefix)]
        assert longest == (named[0] if len(named) == 1 else None)


def test_named_ancestors_order_commits_across_one_that_was_never_measured(api):
    api.post(run(C, {"resnet": 3}, parents=[B], ancestors=[B[:12], A[:12]], measured_at=on_day(1)))
    api.post(run(A, {"resnet": 1}, measured_at=on_day(9)))
    assert api.history() == [(A, 1), (C, 3)]


def test_the_order_does_not_depend_on_how_the_runs_arrive(api):
    rng = random.Random(4)
    for testbed in map(str, range(6)):
        ids = [f"{rng.getrandbits(160):040x}" for _ in range(14)]
        days = dict(zip(ids, rng.sample(range(1, 29), len(ids)), strict=True))
        most = 1 + int(testbed) % 2
        parents = {
            each: rng.sample(ids[:at][-most:], min(at, rng.randint(0, most))) for at, each in enumerate(ids)
        }
        sent = [
            run(
                each[: rng.choice([8, 40])],
                {"resnet": 1},
                testbed=testbed,
                parents=[parent[: rng.choice([7, 40])] for parent in parents[each]],
                measured_at=on_day(days[each] + late),
            )
            for each in ids
            for late in range(rng.randint(1, 2))
        ]
        rng.shuffle(sent)
        while sent:
            store(api, *(sent.pop() for _ in range(min(len(sent), rng.randint(1, 4)))))

        def order(testbed=testbed):
            return list(dict.fromkeys(each.commit[:7] for each in ask(api, read_timeline, testbed, None)))

        found = order()
        assert len(found) == len(ids)
        assert all(found.index(one[:7]) < found.index(each[:7]) for each in ids for one in parents[each])
        if most == 1:
            assert found == [each[:7] for each in oldest_first(sorted(ids, key=days.get), parents)]
        ask(api, reorder_all_commits)
        assert order() == found


def test_parents_that_form_a_cycle_lose_no_commit(api):
    for commit, parent in ((A, C), (B, A), (C, B), (D, D), (A, B)):
        api.post(run(commit, {"resnet": 1}, parents=[parent]))
    assert sorted(api.history()) == [(A, 1), (B, 1), (C, 1), (D, 1)]
