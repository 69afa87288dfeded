"""Paths as the repository spells them, so that reports from two checkouts agree."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from holdpace.git import ask

_ABSOLUTE = re.compile("/|[A-Za-z]:/")
_DEEPEST = 64


def repository_paths(paths: Collection[str], folders: Sequence[str]) -> dict[str, str]:
    """`folders` are those that the report says its relative paths start from."""
    here = Path.cwd()
    top = ask(here, "rev-parse", "--show-toplevel")
    tracked = set(ask(Path(top), "ls-files", "-z").split("\0")) if top else set()
    starts = [_clean(folder) for folder in folders[:_DEEPEST]] or [""]
    full = {path: _full(_clean(path), starts, here.as_posix(), tracked) for path in paths}
    absolute = [path for path in full.values() if _ABSOLUTE.match(path)]
    # The report may come from a checkout in another place. Most files of the repository tell where.
    roots = Counter(root for path in absolute if (root := _root_of(path, tracked)))
    if roots:
        [(root, _)] = roots.most_common(1)
    elif top and any(path.startswith(f"{top}/") for path in absolute):
        root = f"{top}/"
    else:
        shared = posixpath.commonprefix([f"{start}/" for start in starts] if folders else absolute)
        root = shared[: shared.rfind("/") + 1]
    return {path: found.removeprefix(root) for path, found in full.items()}


def _clean(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _full(path: str, starts: list[str], here: str, tracked: set[str]) -> str:
    """Of the places that the path may mean, the one that ends in the longest path of the repository."""
    candidates = [path if _ABSOLUTE.match(path) else _clean(posixpath.join(start, path)) for start in starts]
    if candidates[0] in tracked:
        return candidates[0]
    known = {
        place: len(place) - len(root)
        for each in candidates
        if (root := _root_of(place := each if _ABSOLUTE.match(each) else _clean(f"{here}/{each}"), tracked))
    }
    best = max(known, key=known.__getitem__, default=None)
    if best is None or _ABSOLUTE.match(candidates[0]):
        return best or candidates[0]
    return best[-known[best] :]


def _root_of(path: str, tracked: set[str]) -> str | None:
    """What stands before the longest end of the path that is a file of the repository."""
    cuts = [found.end() for found in re.finditer("/", path)][-_DEEPEST:]
    return next((path[:cut] for cut in cuts if path[cut:] in tracked), None)
