"""Waiting for what another thread or process does."""

import time

import pytest


def eventually(condition, seconds=90):
    """What `condition` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {seconds} s in vain")
        time.sleep(0.02)
    return found
