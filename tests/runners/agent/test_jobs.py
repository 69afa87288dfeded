"""What the agent makes of each kind of job, on real repositories."""

import pytest

from holdpace.errors import HoldpaceError
from holdpace_runners.agent.job_protocol import RetryableError
from holdpace_runners.paired.checkouts import newest_first
from holdpace_runners.paired.suite_choice import SuiteError
from tests.support.commands import commit, git
from tests.support.suites import printing, shell, suite

PATIENT = {"budget_seconds": 600}


def test_a_head_is_compared_with_its_merge_base_by_the_bases_rules(bench, repository):
    cases = printing("work"), shell("other")
    start = commit(repository, suite("[[rule]]\nmin_effect = 0.2", *cases) | {"cost": "1"})
    commit(repository, {"cost": "2"})
    git(repository, "switch", "-c", "topic", start)
    head = commit(repository, suite("[[rule]]\ngated = false", *cases) | {"cost": "2"})

    job = {"from_merge_base": True, "only": ["work"], "setup": PATIENT}
    run = bench.do("pair", head[:7], "main", **job).run
    assert (run.commit, run.base_commit, run.max_pairs) == (head, start, 4)
    assert [rule.min_effect for rule in run.rules] == [0.2]
    assert [case.benchmark for case in run.cases] == ["work", "other"]
    assert bench.outcomes(head, "main", **job) == {"work": "regressed", "other": "missing"}


def test_a_failed_build_and_a_broken_suite_are_results(bench, repository):
    good = commit(repository, suite(shell("work")))
    unbuilt = commit(repository, suite("build = 'echo a.c:1: error: oops; exit 1'", shell("work")))
    broken = commit(repository, {"holdpace.toml": "[[benchmark]]\nnmae = 'work'"})

    [result] = bench.do("pair", unbuilt, good).run.results
    assert (result.status, result.base.status) == ("compile_error", "ok")
    assert bench.outcomes(broken, good) == {"work": "broken"}
    assert bench.do("pair", good, broken).run.results[0].base.status == "ok", "it borrows the head's suite"
    assert bench.outcomes(good, unbuilt) == {"work": "missing"}
    [result] = bench.do("commit", broken).run.results
    assert result.status == "setup_error"
    assert result.message.startswith(f"at {broken[:12]}: holdpace.toml: benchmark[0].nmae: unknown key")


def test_a_head_that_fixes_a_case_is_compared_with_the_commit_before_the_base(bench, repository):
    commit(repository, suite(printing("work")) | {"cost": "1"})
    broken, slower = (commit(repository, {"cost": cost}) for cost in ("broken", "10"))
    assert bench.outcomes(slower, broken, setup=PATIENT) == {"work": "regressed"}


def test_a_commit_for_the_history_has_its_lineage_and_may_borrow_a_suite(bench, repository):
    first, second = (commit(repository, {"cost": cost}) for cost in "12")
    git(repository, "tag", "--annotate", "--message", "one", "v1")
    commit(repository, suite(printing("work")) | {"cost": "3"})
    run = bench.do("commit", second).run
    assert (run.parents, run.ancestors, run.tags, run.paired) == ([first], [first[:12]], ["v1"], False)
    assert run.committed_at
    assert run.results[0].metrics[0].samples == [2]


def test_a_bisection_names_the_culprit(bench, repository):
    commits = [commit(repository, suite(printing("work"), shell("other")) | {"cost": c}) for c in "1122"]
    outcome = bench.do("bisect", commits[-1], commits[0], only=["work"], setup=PATIENT)
    assert (outcome.finding.culprits, outcome.finding.reproduced) == ([commits[2]], True)
    assert (outcome.run.base_commit, outcome.run.commit) == (commits[0], commits[-1])
    assert (
        bench.do("bisect", commits[1], commits[0], only=["work"], setup=PATIENT).finding.reproduced is False
    )


def test_jobs_that_can_never_work_say_why(bench, repository):
    bare = commit(repository, {"README": ""})
    with pytest.raises(SuiteError, match=r"there is no holdpace\.toml"):
        bench.do("commit", bare)
    base = commit(repository, suite(shell("work")))
    git(repository, "switch", "-c", "topic")
    head = commit(repository, {})
    git(repository, "branch", "abcdef1")
    for job, options, words in [
        (("pair", "abcdef1", base), {}, "no branch or tag .* holds a commit 'abcdef1'"),
        (("pair", head, "--all"), {}, "holds the base '--all'"),
        (("pair", "123456", base), {"ref": "--upload-pack=true"}, "not the name of a ref"),
        (("pair", head, base), {"only": ["wrok"]}, "matches no case: did you mean 'work'"),
        (("pair", base, head), {"from_merge_base": True}, "already part of the target"),
        (("commit", head), {}, "is not on main"),
        (("commit", base), {"trusted": False}, "only in pairs"),
    ]:
        with pytest.raises(HoldpaceError, match=words) as caught:
            bench.do(*job, **options)
        assert not isinstance(caught.value, RetryableError)


def test_the_agents_own_failure_is_retried_and_is_no_result(bench, repository, tmp_path):
    head = commit(repository, suite("build = 'echo ld: No space left on device; exit 1'", shell("work")))
    with pytest.raises(RetryableError, match="the disk filled up"):
        bench.do("commit", head)
    with pytest.raises(RetryableError, match="does not appear to be a git repository"):
        bench.do("commit", head, setup={"repository": f"file://{tmp_path}/absent"})


def test_builds_are_kept_until_there_is_no_room_and_a_damaged_mirror_is_made_anew(
    bench, repository, tmp_path
):
    files = suite(f"build = 'echo >> {tmp_path}/builds; head -c 1000000 /dev/zero > big'", shell("work"))
    old, new = commit(repository, files), commit(repository, {})
    for head in (old, old, new):
        if head == new:
            (bench.folders.mirror / "packed-refs").write_text("rubbish")
        bench.do("commit", head)
    assert (tmp_path / "builds").read_text() == "\n\n"
    bench.folders.prune(1_500_000)
    assert [folder.name[:16] for folder in newest_first(bench.folders.checkouts(trusted=True))] == [new[:16]]


def test_a_merge_trains_car_stands_on_one_that_no_branch_holds(bench, repository):
    commit(repository, suite(shell("work")))
    git(repository, "switch", "--detach")
    ahead, car = (commit(repository, {"cost": cost}) for cost in "12")
    git(repository, "update-ref", "refs/merge-requests/2/train", car)
    git(repository, "switch", "main")
    assert bench.do("pair", car, ahead, ref="refs/merge-requests/2/train").run.base_commit == ahead
