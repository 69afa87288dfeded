"""Finding and removing the `user:password@` of a URL, so that no log, message or job sees it."""

import re

_CREDENTIALS = re.compile(
    r"""
      (?: (?<=^http://) | (?<=^https://) ) [^/]* @   # a URL by itself, whose password may hold a space
    | (?<=://) [^/\s]* @                             # a URL within other text
    | ^ [^/\s:]* : [^/\s]* @                         # a proxy's address, which needs no scheme
    """,
    re.IGNORECASE | re.VERBOSE,
)


def find_credentials(text: str) -> str:
    """The first `user:password@` or `token@` of a URL in `text`, or "" if there is none."""
    found = _CREDENTIALS.search(text)
    return found[0] if found else ""


def without_credentials(text: str) -> str:
    """`text` with the `user:password@` or `token@` taken out of every URL."""
    return _CREDENTIALS.sub("", text)
