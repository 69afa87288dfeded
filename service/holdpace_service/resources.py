"""Finding the templates and the migrations."""

from pathlib import Path
from typing import Literal


def resource_folder(name: Literal["templates", "migrations"]) -> Path:
    """Find a folder: inside the package when installed, at the repository's top in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
