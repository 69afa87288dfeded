"""Keeping secrets out of the log."""

import re
import traceback

from sqlalchemy.exc import DBAPIError, IntegrityError, OperationalError, ProgrammingError

from holdpace.credentials import without_credentials
from holdpace.errors import HoldpaceError

_SECRETS = (
    # A webhook's secret is its path or its query.
    (re.compile(r"(https?://[^\s/?#]+)[/?#]\S*", re.IGNORECASE), r"\1/***"),
    (re.compile(r"holdpace_[0-9a-f]{16,}"), "***"),
    (re.compile(r"\b(Bearer |Basic |password=|holdpace_session=)\S+"), r"\1***"),
)
# Any other error may quote what it was given: a header, a stored row, a request's body.
_SAFE_TO_QUOTE = (HoldpaceError, OSError, AttributeError, TypeError, NameError, ImportError, ArithmeticError)


def redact(text: str) -> str:
    """`text` without URLs' credentials, webhooks' paths, tokens, passwords and session cookies."""
    text = without_credentials(text)
    for pattern, replacement in _SECRETS:
        text = pattern.sub(replacement, text)
    return text


def safe_traceback(error: BaseException) -> str:
    """A traceback of the whole chain of errors, with no variable's value and only messages that are safe."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return "\n\nwhich led to\n\n".join(map(_describe, reversed(chain)))


def _describe(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    ending = f"{type(error).__name__}: {_message(error)}".removesuffix(": ")
    return "\n".join([f"Traceback (most recent call last):\n{frames}{ending}", *map(_describe, members)])


def _message(error: BaseException) -> str:
    if isinstance(error, DBAPIError):
        # The lines after the first hold the row.
        is_safe = isinstance(error, OperationalError | IntegrityError | ProgrammingError)
        return str(error.orig).partition("\n")[0] if is_safe else ""
    return str(error) if isinstance(error, _SAFE_TO_QUOTE) else ""
