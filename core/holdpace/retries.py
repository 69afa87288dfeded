"""Retrying, with stamina.

Retries are reported on standard error, so that they stay out of a command's results.
"""

import sys

import stamina
from stamina import retry, retry_context

from holdpace.text import one_line

__all__ = ["retry", "retry_context"]


def _report_retry(details: stamina.instrumentation.RetryDetails) -> None:
    print(f"trying again: {one_line(str(details.caused_by))}", file=sys.stderr)


stamina.instrumentation.set_on_retry_hooks([_report_retry])
