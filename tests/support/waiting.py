"""Waiting for what another thread or process does."""

import time

import pytest


def eventually(condition, seconds=90):
    """What `condition` returns, once that is true."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (found := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {seconds} s in vain")
        time.sleep(pause := min(pause * 1.3, 0.25))
    return found
