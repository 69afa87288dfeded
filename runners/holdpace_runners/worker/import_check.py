"""Making sure that a side of a comparison runs its own checkout's code.

Otherwise both sides would run one installed copy, and any change would pass.
"""

import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from holdpace_runners.failures import CaseError
from holdpace_runners.suite.cases import SuiteCase

FOREIGN_CODE = "not this revision's code"
_HOLDPACE_PACKAGES = ("holdpace", "holdpace_runners")
# An environment, with its standard library, may well lie inside the working tree.
_INSTALLED = re.compile(r"(site|dist)-packages|python3\.\d+t?")
# It runs in whatever Python a command starts, and then hands over to any `sitecustomize` that it shadows.
_SITE_HOOK = """\
import atexit, os, sys

def report():
    with open({report!r}, "a") as file:
        for name, module in list(sys.modules.items()):
            path = getattr(module, "__dict__", {{}}).get("__file__")
            if isinstance(path, str) and name != "sitecustomize":
                file.write(name + " " + os.path.abspath(path) + "\\n")

atexit.register(report)
sys.path.remove({folder!r})
ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = ours
"""


def require_own_imports(case: SuiteCase) -> None:
    """Raise if this process has imported the repository's code from outside the case's checkout."""
    files = (
        (name, getattr(module, "__dict__", {}).get("__file__")) for name, module in list(sys.modules.items())
    )
    _require_own(case, ((name, file) for name, file in files if isinstance(file, str) and name != "__main__"))


@contextmanager
def own_imports_of_command(case: SuiteCase) -> Iterator[str]:
    """Check the imports of a command that runs within the block.

    It gives a folder for the command's `PYTHONPATH`, through which its Pythons report what they import.
    """
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "imported")
        report.touch()
        Path(folder, "sitecustomize.py").write_text(_SITE_HOOK.format(report=str(report), folder=folder))
        yield folder
        lines = (line.partition(" ") for line in report.read_text(errors="replace").splitlines())
        _require_own(case, ((name, file) for name, _, file in lines if name != "__main__"))


def _require_own(case: SuiteCase, imported: Iterable[tuple[str, str]]) -> None:
    origin = case.origin
    if origin is None:
        return
    for name, file in imported:
        path = Path(file).resolve()
        if (
            not Path(file).is_absolute()
            or path.is_relative_to(origin.checkout)
            or name.split(".")[0] in _HOLDPACE_PACKAGES
        ):
            continue
        is_installed = any(map(_INSTALLED.fullmatch, path.parts))
        in_another_copy = any(map(path.is_relative_to, (origin.working_tree, origin.checkout.parent)))
        is_own_package = name in origin.packages and name not in sys.stdlib_module_names
        if is_own_package or (in_another_copy and not is_installed):
            raise CaseError(
                "setup_error",
                f"{FOREIGN_CODE}: {name} was imported from {path}. "
                "Name the folder that holds it in the suite's python_path, or uninstall that copy",
            )
