"""Finding out which commit, branch and pull request a CI job builds.

Each CI system is one file with a `detect` function, listed here.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from holdpace.ci import github, gitlab, jenkins
from holdpace.ci.build import Build

# Each is given the variables and the checkout, and answers None outside its own system.
_SYSTEMS: tuple[Callable[[Mapping[str, str], Path], Build | None], ...] = (
    github.detect,
    gitlab.detect,
    jenkins.detect,
)


def detect_build(folder: Path) -> Build | None:
    """What the CI job that runs this process builds, or None outside CI."""
    variables = {name: value for name, value in os.environ.items() if value}
    return next(filter(None, (detect(variables, folder) for detect in _SYSTEMS)), None)
