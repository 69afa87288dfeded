"""GitHub, GitLab and Gitea behind one interface."""

from functools import lru_cache

from holdpace.api.forges import ForgeAccess, ForgeKind
from holdpace_service.forges.base import Forge
from holdpace_service.forges.gitea import Gitea
from holdpace_service.forges.github import GitHub
from holdpace_service.forges.gitlab import GitLab

_FORGES: dict[ForgeKind, type[Forge]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}


def open_forge(access: ForgeAccess) -> Forge:
    """Get the client of a repository, without calling the forge.

    Equal accesses share one Forge, with its tokens, and any thread may use it.
    """
    return _open(access.model_dump_json())


@lru_cache(maxsize=256)
def _open(stored: str) -> Forge:
    access = ForgeAccess.model_validate_json(stored)
    return _FORGES[access.kind](access)
