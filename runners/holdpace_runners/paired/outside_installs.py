"""What a build installs outside its checkout: Python code is kept, and a program is refused.

Both sides may share that place, where the second build replaces the first one's files.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from holdpace.errors import HoldpaceError
from holdpace_runners.paired.python_layout import PythonLayout
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.worker.import_check import FOREIGN_CODE, distributions_in

_KEPT_IN = Path(".holdpace", "site-packages")
# The list is kept with the build, which a later comparison may use again.
_PROGRAM_LIST = Path(".holdpace", "outside-programs")
_CODE_SUFFIXES = (".sh", ".so", ".py", ".jar")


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


@contextmanager
def listing_programs(checkout: Path, cases: Sequence[SuiteCase]) -> Iterator[None]:
    """List the programs outside the checkout that the cases name, if they are written within the block."""
    before = {program: _last_change(program) for program in _outside_programs(cases)}
    yield
    written = [each for each in _outside_programs(cases) if _last_change(each) > before.get(each, 0)]
    # A Python package's launcher is the same for both sides, and imports each one's own code.
    if programs := [str(each) for each in written if not _is_python_launcher(each)]:
        (checkout / _PROGRAM_LIST).parent.mkdir(exist_ok=True)
        (checkout / _PROGRAM_LIST).write_text("\n".join(programs))


def require_no_shared_program(case: SuiteCase) -> None:
    """Raise if a case runs a program that its side's build wrote outside the checkout."""
    if case.origin and (file := case.origin.checkout / _PROGRAM_LIST).is_file():
        listed = file.read_text(errors="replace").splitlines()
        for program in _outside_programs([case]):
            if str(program) in listed:
                raise HoldpaceError(
                    f"{case.benchmark}: {FOREIGN_CODE}: the build writes {program}, so both sides would run "
                    "the one that was built last. Build it inside the checkout"
                )


def _outside_programs(cases: Sequence[SuiteCase]) -> set[Path]:
    """The programs and scripts that the commands name by an absolute path, or find on `PATH`."""
    words = {word for case in cases for word in case.command_words()}
    found = {shutil.which(word) for word in words if word.startswith(os.sep) or os.sep not in word}
    found |= {word for word in words if word.startswith(os.sep) and word.endswith(_CODE_SUFFIXES)}
    return {Path(each) for each in found if each and each.startswith(os.sep) and os.access(each, os.R_OK)}


def _is_python_launcher(program: Path) -> bool:
    with program.open("rb") as file:
        first_line = file.readline(200)
    return not program.suffix and first_line.startswith(b"#!") and b"python" in first_line


def _last_change(place: Path) -> int:
    """When a module or any file of a package last changed. Importing it does not count."""
    files = (file for file in (place, *place.rglob("*")) if file.is_file() and file.suffix != ".pyc")
    return max((file.stat().st_ctime_ns for file in files), default=0)
