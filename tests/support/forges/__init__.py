"""Forges for tests. Each context manager gives a `Stage` with a fresh repository."""

from functools import partial

from tests.support.forges.gitea import real_gitea
from tests.support.forges.github import github_double
from tests.support.forges.gitlab import gitlab_double

STAGES = {
    "gitea": real_gitea,
    "github-token": partial(github_double, app=False),
    "github-app": partial(github_double, app=True),
    "gitlab": gitlab_double,
}
DOUBLES = [name for name in STAGES if name != "gitea"]
