"""Waiting for other processes."""

import time
from pathlib import Path


def until(condition, seconds=120):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def state_of(process_id):
    """Linux's letter, as T for stopped. None for a process that has ended."""
    try:
        state = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None
    return None if state == "Z" else state


def ids_in(file, count):
    """The process ids that measured code has written there, once there are so many."""
    until(lambda: file.exists() and len(file.read_text().split()) >= count)
    return file.read_text().split()


def until_gone(process_ids):
    until(lambda: not any(map(state_of, process_ids)), 30)
