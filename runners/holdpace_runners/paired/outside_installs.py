"""Keeping what a build installs outside its checkout, such as by `pip install .`.

Both sides may share that environment, where the second build replaces the first one's files.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from holdpace_runners.paired.python_layout import PythonLayout
from holdpace_runners.worker.import_check import distributions_in

_KEPT_IN = Path(".holdpace", "site-packages")


@contextmanager
def keeping_installs(layout: PythonLayout, import_path: Sequence[Path]) -> Iterator[None]:
    """Copy the repository's code into the checkout if, within the block, it is installed on the path."""
    names = [*layout.packages, *(f"{module}.py" for module in layout.modules)]
    places = [folder / name for folder in import_path for name in names]
    before = {place: _last_change(place) for place in places}
    yield
    kept = layout.checkout / _KEPT_IN
    for place in places:
        if _last_change(place) <= before[place]:
            continue
        # Its extension modules and libraries may lie beside it.
        together = [held for _, held in distributions_in(place.parent) if place.name in held]
        for name in {place.name}.union(*together):
            source, copy = place.parent / name, kept / name
            if source.exists() and not copy.exists():
                kept.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if source.is_dir() else shutil.copy2)(source, copy)


def _last_change(place: Path) -> int:
    """When a module or any file of a package last changed. Importing it does not count."""
    files = (file for file in (place, *place.rglob("*")) if file.is_file() and file.suffix != ".pyc")
    return max((file.stat().st_ctime_ns for file in files), default=0)
