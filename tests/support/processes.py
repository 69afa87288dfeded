"""Waiting for other processes."""

from pathlib import Path

from tests.support.waiting import eventually


def state_of(process_id):
    """Linux's letter, as T for stopped. None for a process that has ended."""
    try:
        state = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None
    return None if state == "Z" else state


def ids_in(file, count):
    """The process ids that measured code has written there, once there are so many."""
    eventually(lambda: file.exists() and len(file.read_text().split()) >= count, 120)
    return file.read_text().split()


def until_gone(process_ids, seconds=30):
    eventually(lambda: not any(map(state_of, process_ids)), seconds)
