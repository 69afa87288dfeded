"""What to say about a name that the project does not have."""

from collections.abc import Iterable
from difflib import get_close_matches

from holdpace.text import one_line


def quoted_name(name: str) -> str:
    return repr(one_line(name, 100))


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """End a message with the closest known name, or else with `otherwise`.

    Unlike `errors.suggest`, it never lists all names: there may be thousands.
    """
    by_spelling = {each.lower()[:100]: each for each in sorted(set(known))}
    found = get_close_matches(name.lower()[:100], by_spelling, n=1)
    return f"; did you mean {quoted_name(by_spelling[found[0]])}?" if found else otherwise
