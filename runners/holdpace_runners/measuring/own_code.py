"""Making sure that a side of a comparison runs its own checkout's code."""

import sys
from pathlib import Path

from holdpace.errors import HoldpaceError
from holdpace_runners.suite.cases import SuiteCase

_OURS = ("holdpace", "holdpace_runners")


def require_own_code(case: SuiteCase) -> None:
    """Otherwise both sides would run one installed copy, and any change would pass."""
    tree = case.working_tree
    if tree is None:
        return
    installed = tuple({Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()} - {tree, *tree.parents})
    checkout = next(
        folder for folder in (case.root, *case.root.parents) if (folder / ".git").exists()
    ).resolve()
    measured = (case.definition.python or "").replace(":", ".").partition(".")[0]
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if (
            not isinstance(file, str)
            or not Path(file).is_absolute()
            or name.partition(".")[0] in ("__main__", *_OURS)
        ):
            continue
        path = Path(file).resolve()
        if path.is_relative_to(checkout):
            continue
        in_tree = path.is_relative_to(tree) and not any(map(path.is_relative_to, installed))
        if in_tree or (name == measured and _holds(checkout, name)):
            raise HoldpaceError(
                f"{name} was imported from {path}, and not from this revision's checkout: "
                "name its folder in the suite's python_path"
            )


def _holds(checkout: Path, name: str) -> bool:
    return any(checkout.rglob(f"{name}/__init__.py")) or any(checkout.rglob(f"{name}.py"))
