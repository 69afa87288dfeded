"""A forge's repository with a pull request, and the checkouts and variables that CI systems make of it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from tests.support.commands import commit, git

_OF_CI = (
    "GITHUB_",
    "GITLAB_",
    "CI_",
    "JENKINS_",
    "BUILD_TAG",
    "CHANGE_",
    "BRANCH_",
    "GIT_COMMIT",
    "GIT_BRANCH",
)
SUITE = "samples = 1\n[[benchmark]]\nname = 'quick'\ncommand = ['true']\n"


def leave_ci(monkeypatch):
    for name in [name for name in os.environ if name.startswith(_OF_CI)]:
        monkeypatch.delenv(name)


@dataclass
class Forge:
    """`main` is root, fork, tip. Pull request 7 is fork, middle, head, and `merge` is its test merge."""

    folder: Path
    root: str
    fork: str
    tip: str
    middle: str
    head: str
    merge: str

    @classmethod
    def make(cls, folder):
        root, fork = commit(folder, {"holdpace.toml": SUITE}, "root"), commit(folder, {}, "fork")
        git(folder, "config", "uploadpack.allowAnySHA1InWant", "true")
        tip = commit(folder, {"other": "1"}, "tip")
        git(folder, "switch", "--detach", fork)
        middle, head = (
            commit(folder, {"kernel.c": "a\n"}, "middle"),
            commit(folder, {"kernel.c": "a\nb\n"}, "head"),
        )
        git(folder, "switch", "--detach", tip)
        git(folder, "merge", "--no-ff", "--no-edit", head)
        merge = git(folder, "rev-parse", "HEAD")
        git(folder, "update-ref", "refs/pull/7/head", head)
        git(folder, "update-ref", "refs/pull/7/merge", merge)
        git(folder, "switch", "main")
        return cls(folder, root, fork, tip, middle, head, merge)

    def checkout(self, folder, revision, branch=None, depth=1, reachable=True):
        """As actions/checkout does it: one commit, and no other branch."""
        folder.mkdir()
        git(folder, "init")
        git(folder, "remote", "add", "origin", f"file://{self.folder}")
        git(folder, "fetch", "--no-tags", *[f"--depth={depth}"] * bool(depth), "origin", revision)
        git(folder, "checkout", *(["-B", branch] if branch else ["--detach"]), "FETCH_HEAD")
        if not reachable:
            git(folder, "remote", "set-url", "origin", str(folder / "gone"))
        return folder

    def github(self, folder, name, sha, ref, **event):
        file = folder / "event.json"
        file.write_text(
            json.dumps({"repository": {"default_branch": "main", "full_name": "lab/engine"}} | event)
        )
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(file),
            "GITHUB_SHA": sha,
            "GITHUB_REF": ref,
        }

    def pull_request(self, folder, name="pull_request", sha=None, ref="refs/pull/7/merge", **more):
        """From a fork, whose branch is called main. GitHub's `base.sha` may lag behind the branch."""
        head = {"sha": self.head, "ref": "main", "repo": _repository("visitor")}
        base = {"sha": self.fork, "ref": "main", "repo": _repository("lab")}
        request = {"number": 7, "head": head, "base": base} | more
        return self.github(folder, name, sha or self.merge, ref, pull_request=request)

    def workflow_run(self, folder, owner="visitor", **more):
        run = {"event": "pull_request", "head_sha": self.head, "head_branch": "main", "pull_requests": []}
        run |= {"head_repository": _repository(owner)} | more
        return self.github(folder, "workflow_run", self.tip, "refs/heads/main", workflow_run=run)


def _repository(owner):
    return {"full_name": f"{owner}/engine", "owner": {"login": owner}}
