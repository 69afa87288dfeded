"""Making a report's paths relative to the repository, so that reports from two checkouts agree."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from holdpace.git import ask

_ABSOLUTE = re.compile("/|[A-Za-z]:/")
_DEEPEST = 64


def repository_paths(paths: Collection[str], folders: Sequence[str]) -> dict[str, str]:
    """The repository's path for each path in a report. `folders` are where its relative paths start."""
    here = Path.cwd()
    top = ask(here, "rev-parse", "--show-toplevel")
    tracked = set(ask(Path(top), "ls-files", "-z").split("\0")) if top else set()
    starts = [_clean(folder) for folder in folders[:_DEEPEST]] or [""]
    full = {path: _resolve(_clean(path), starts, here.as_posix(), tracked) for path in paths}
    absolute = [path for path in full.values() if _ABSOLUTE.match(path)]
    # The report may come from a checkout in another folder. Take the root that most of its files agree on.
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


def _resolve(path: str, starts: list[str], here: str, tracked: set[str]) -> str:
    """Of the files that a path may mean, the one that ends in the longest tracked path."""
    candidates = [path if _ABSOLUTE.match(path) else _clean(posixpath.join(start, path)) for start in starts]
    if candidates[0] in tracked:
        return candidates[0]
    tracked_lengths = {}
    for candidate in candidates:
        absolute = candidate if _ABSOLUTE.match(candidate) else _clean(f"{here}/{candidate}")
        if root := _root_of(absolute, tracked):
            tracked_lengths[absolute] = len(absolute) - len(root)
    best = max(tracked_lengths, key=tracked_lengths.__getitem__, default=None)
    if best is None or _ABSOLUTE.match(candidates[0]):
        return best or candidates[0]
    return best[-tracked_lengths[best] :]


def _root_of(path: str, tracked: set[str]) -> str | None:
    """The checkout's folder in a path: what comes before the longest ending that is a tracked file."""
    cuts = [found.end() for found in re.finditer("/", path)][-_DEEPEST:]
    return next((path[:cut] for cut in cuts if path[cut:] in tracked), None)
