"""Finding the templates and the migrations."""

from pathlib import Path
from typing import Literal


def resource_folder(name: Literal["templates", "migrations"]) -> Path:
    """Inside the package when installed, at the top of the repository in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
