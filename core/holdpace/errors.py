"""The errors that users can fix. They are shown as one message, never as a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class HoldpaceError(Exception):
    """Bad input or set-up. The message names the cause."""


class TooLargeError(HoldpaceError):
    """An input has more bytes than a limit allows."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HoldpaceError(
            f"the Python package {error.name!r} is not installed: "
            f"install holdpace with its {extra!r} extra, holdpace[{extra}]"
        ) from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or else all of them."""
    known = sorted(choices)
    nearest = get_close_matches(word.lower()[:100], known, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
