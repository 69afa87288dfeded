"""Detecting a job of Jenkins: a multibranch pipeline, or a plain job of the git plugin."""

import re
from collections.abc import Mapping
from pathlib import Path

from holdpace.ci.build import Build, PullRequestBuild, fork_branch, number_in
from holdpace.git import NO_BRANCH, Revision, ask, find_revision

# A pull request's number, branch and target: in a multibranch pipeline, and in two plugins for plain jobs.
_REQUEST_VARIABLES = (
    ("CHANGE_ID", "CHANGE_BRANCH", "CHANGE_TARGET"),
    ("ghprbPullId", "ghprbSourceBranch", "ghprbTargetBranch"),
    ("gitlabMergeRequestIid", "gitlabSourceBranch", "gitlabTargetBranch"),
)
_MERGING_COMMITTER = "nobody@nowhere"


def detect(variables: Mapping[str, str], folder: Path) -> Build | None:
    if "JENKINS_URL" not in variables and not variables.get("BUILD_TAG", "").startswith("jenkins-"):
        return None
    checkout = find_revision(folder)
    # A scripted pipeline does not set GIT_COMMIT.
    commit = variables.get("GIT_COMMIT") or (checkout.commit if checkout else None)
    for number, branch, target in _REQUEST_VARIABLES:
        if number in variables and commit:
            name = variables.get(branch, NO_BRANCH)
            if "CHANGE_FORK" in variables or number_in(variables[number]) is None:
                name = fork_branch(variables.get("CHANGE_FORK"), name)
            head = variables.get("ghprbActualCommit") or _head(variables, folder, checkout, commit)
            return Build(
                commit,
                proposal=PullRequestBuild(head, name, number_in(variables[number]), variables.get(target)),
            )
    if tag := variables.get("TAG_NAME"):
        return Build(commit, tag=tag)
    if name := variables.get("BRANCH_NAME", ""):
        return Build(
            commit, name, default_branch=name if variables.get("BRANCH_IS_PRIMARY") == "true" else None
        )
    name = variables.get("GIT_BRANCH") or (checkout.branch if checkout else NO_BRANCH)
    if found := re.fullmatch("(?:refs|origin|refs/remotes/origin)/tags/(.+)", name):
        return Build(commit, tag=found[1])
    # The name of another remote stays: it may be a fork.
    return Build(commit, re.sub("^((refs/)?(remotes/)?origin|refs/heads)/", "", name))


def _head(variables: Mapping[str, str], folder: Path, checkout: Revision | None, commit: str) -> str:
    """The pull request's head, which no variable names.

    Jenkins merges the target into it, so it is the *first* parent.
    """
    if checkout is None or len(checkout.parents) != 2:
        return commit
    if ask(folder, "log", "-1", "--format=%ce", checkout.commit) == _MERGING_COMMITTER:
        return checkout.parents[0]
    fetched = find_revision(folder, f"refs/remotes/origin/{variables.get('BRANCH_NAME')}")
    return fetched.commit if fetched and fetched.commit in checkout.parents else commit
