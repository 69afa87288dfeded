"""What a CI job adds to the files that it uploads, and what it ignores in an untrusted one."""

import pytest

from holdpace import Run
from holdpace.ci import detect_build
from holdpace.ci.job_files import JobFiles
from holdpace.ci.summary import add_to_summary
from holdpace.errors import HoldpaceError
from holdpace.run_metadata import MetadataOverride
from tests.support.runs import metric, result


@pytest.fixture
def described(enter):
    def placing(folder, variables, flags=None, **fields):
        enter(variables)
        job = JobFiles(detect_build(folder), folder, (flags or {}).get("commit"))
        run = Run.model_validate({"results": [result("resnet", 1)]} | fields)
        return job.add_metadata(run, MetadataOverride(**flags or {}))

    return placing


def where(run):
    return run.commit, run.branch, run.pull_request, run.base_commit


def test_a_file_is_filled_in_and_flags_and_its_own_commit_win(forge, described, tmp_path):
    job = forge.checkout(tmp_path / "job", forge.merge), forge.pull_request(tmp_path)
    run = described(*job, environment={"driver": "1"})
    assert where(run) == (forge.head, "visitor:main", 7, forge.tip)
    assert (run.merge_commit, run.environment) == (forge.merge, {"driver": "1"})
    assert described(*job, **run.model_dump()) == run

    assert where(described(*job, commit="abcdef")) == ("abcdef", None, None, None)
    assert where(described(*job, commit=forge.merge[:8], branch="(detached)")) == where(run)
    assert where(described(*job, commit=forge.head, branch="main")) == (forge.head, "main", 7, forge.tip)
    flags = {"id": "one", "commit": "abcdef", "branch": "b", "pull_request": 8, "base_commit": "123456"}
    flagged = described(*job, flags)
    assert (flagged.id, *where(flagged)) == tuple(flags.values())
    assert flagged.parents == flagged.ancestors == flagged.base_ancestors == []


def test_without_a_checkout_the_base_is_not_guessed(forge, described, tmp_path, capsys):
    assert where(described(tmp_path, forge.pull_request(tmp_path))) == (forge.head, "visitor:main", 7, None)
    assert "check it out" in capsys.readouterr().err


def test_a_forks_artifact_cannot_choose_its_commit_or_branch(forge, described, tmp_path):
    job = forge.checkout(tmp_path / "job", forge.tip, branch="main"), forge.workflow_run(tmp_path)
    claims = {
        "id": "taken",
        "commit": forge.tip,
        "branch": "main",
        "pull_request": 1,
        "parents": [forge.root],
    }
    run = described(*job, **claims, tags=["v1"], rules=[{"gated": False}])
    assert where(run) == (forge.head, "visitor:main", 7, forge.fork)
    assert (run.id != "taken", run.tags, run.rules, run.parents) == (True, [], [], [forge.middle])
    # Or a benchmark that it drops would pass as removed.
    assert described(*job, cases=[{"benchmark": "resnet"}]).cases is None

    for claimed, believed in ((forge.tip, forge.tip), (forge.root, forge.fork), (forge.middle, forge.fork)):
        assert described(*job, base_commit=claimed).base_commit == believed
    pairs = [result("resnet", 1, base={"metrics": [metric(1)]})]
    with pytest.raises(HoldpaceError, match="not measured against the pull request's base"):
        described(*job, base_commit=forge.root, results=pairs)


def test_a_fork_cannot_reach_the_default_branch_through_a_passed_on_artifact(forge, described, tmp_path):
    clone = forge.checkout(tmp_path / "job", forge.tip, branch="main")
    unlisted = forge.workflow_run(tmp_path, event="push", head_sha=forge.middle)
    assert where(described(clone, unlisted)) == (forge.middle, "visitor:main", None, forge.fork)
    assert described(clone, unlisted, {"branch": "main"}).branch == "fork:main"
    with pytest.raises(HoldpaceError, match="is on the default branch"):
        described(clone, forge.workflow_run(tmp_path, head_sha=forge.fork))
    with pytest.raises(HoldpaceError, match="check the repository out"):
        described(tmp_path, forge.workflow_run(tmp_path))
    own_push = forge.workflow_run(tmp_path, "lab", event="push", head_sha=forge.fork)
    assert where(described(clone, own_push)) == (forge.fork, "main", None, None)


def test_under_pull_request_target_the_user_says_what_was_measured(forge, described, tmp_path):
    variables = forge.pull_request(tmp_path, "pull_request_target", forge.tip, "refs/heads/main")
    job = forge.checkout(tmp_path / "job", forge.tip, branch="main"), variables
    with pytest.raises(HoldpaceError, match="--commit"):
        described(*job, commit=forge.tip, branch="main")
    assert where(described(*job, {"commit": forge.head}, branch="main")) == (
        forge.head,
        "visitor:main",
        7,
        forge.fork,
    )


def test_a_full_step_summary_is_left_as_it_is(enter, tmp_path, capsys):
    file = tmp_path / "summary.md"
    enter({"GITHUB_STEP_SUMMARY": str(file)})
    for _ in range(20):
        add_to_summary("é" * 30_000)
    assert 1_000_000 < file.stat().st_size <= 1 << 20
    assert "full" in capsys.readouterr().err
