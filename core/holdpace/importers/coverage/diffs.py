"""Finding the lines that a change added or rewrote, from a unified diff or from git."""

import codecs
import io
from pathlib import Path
from tempfile import TemporaryDirectory

from holdpace.errors import HoldpaceError
from holdpace.files import STANDARD_INPUT, naming, read_bytes
from holdpace.git import ask, find_revision, git
from holdpace.limits import Limits
from holdpace.text import decode, one_line, open_text, strip_colours

# These override whatever the user's git configuration says.
_PLAIN_DIFF = "--no-color --no-ext-diff --no-textconv --no-relative --src-prefix=a/ --dst-prefix=b/ -M -U0"


def changed_lines(diff: str, limits: Limits) -> dict[str, set[int]]:
    """The numbers of the changed lines, by file.

    `diff` is a file with a unified diff, or a revision: git then says what changed since the merge base.
    """
    with naming(f"--diff {one_line(diff)}"):
        return _added_lines(_diff_text(diff, limits))


def fork_point(name: str) -> str:
    """The merge base of the checkout and a revision."""
    revision = find_revision(Path.cwd(), name)
    if revision is None:
        raise HoldpaceError("is neither a file nor a revision that git knows here")
    if not (fork := ask(Path.cwd(), "merge-base", "HEAD", revision.commit)):
        raise HoldpaceError("git finds no merge base; in a shallow clone, run git fetch --unshallow")
    return fork


def _diff_text(file_or_revision: str, limits: Limits) -> str:
    path, here = Path(file_or_revision), Path.cwd()
    if path == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        text = open_text(io.BytesIO(read_bytes(path, limits)), newline="\n").read()
        # A lone carriage return within a line of code ends no line of the diff.
        return text.replace("\r\n", "\n").replace("\r", " ")
    fork = fork_point(file_or_revision)
    with TemporaryDirectory() as folder:
        # Through a file, as the white space at the ends of a diff's lines is content.
        written = Path(folder, "diff")
        git(here, "diff", *_PLAIN_DIFF.split(), f"--output={written}", fork, "--")
        return _diff_text(str(written), limits)


def _added_lines(diff: str) -> dict[str, set[int]]:
    """The numbers of the lines that a diff adds, by the file's new path."""
    from unidiff import PatchSet, UnidiffParseError

    try:
        patches = PatchSet(io.StringIO(strip_colours(diff)))
    # For some damaged diffs, unidiff raises Python's built-in errors.
    except (UnidiffParseError, AttributeError, LookupError, NameError, ValueError) as error:
        raise HoldpaceError(f"not a valid unified diff: {one_line(str(error).strip(), 100)}") from None
    if diff.strip() and not patches:
        raise HoldpaceError("not a unified diff; write one with git diff")
    changed: dict[str, set[int]] = {}
    for patch in patches:
        if added := {line.target_line_no for hunk in patch for line in hunk if line.is_added}:
            path = _unquoted(patch.target_file).removeprefix("b/")
            if path in changed:
                raise HoldpaceError(f"{one_line(path)!r} changes twice; give one diff, not a series")
            changed[path] = added
    return changed


def _unquoted(path: str) -> str:
    """A path without the C-style quoting that git gives to unusual characters."""
    if not (path.startswith('"') and path.endswith('"')):
        return path
    # Each escape stands for a byte, and Latin-1 gives every byte back as it is.
    unescaped = codecs.decode(path[1:-1].encode(), "unicode_escape", "replace")
    return decode(unescaped.encode("latin-1", "replace"))
