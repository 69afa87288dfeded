"""stamina, reporting its retries on standard error. By itself it would put them among the results."""

import sys

import stamina
from stamina import retry, retry_context

from holdpace.text import one_line

__all__ = ["retry", "retry_context"]

stamina.instrumentation.set_on_retry_hooks(
    [lambda details: print(f"trying again: {one_line(str(details.caused_by))}", file=sys.stderr)]
)
