"""Putting commits in order."""

import heapq
from collections import Counter
from collections.abc import Mapping, Set


def oldest_first(by_time: list[str], parents: Mapping[str, Set[str]]) -> list[str]:
    """Reorder commits so that every known ancestor comes before its descendants.

    The order is built from the newest end. An old commit that was measured late therefore moves
    back to its place, and does not drag its descendants forward.
    """
    rank = {commit: index for index, commit in enumerate(by_time)}
    known = {commit: [parent for parent in parents.get(commit, ()) if parent in rank] for commit in by_time}
    unplaced_children = Counter(parent for commit in by_time for parent in known[commit])
    ready = [-rank[commit] for commit in by_time if not unplaced_children[commit]]
    heapq.heapify(ready)
    unplaced = dict(rank)
    order = []
    while unplaced:
        # Nothing is ready only if senders gave parents that form a cycle. Time breaks it.
        commit = by_time[-heapq.heappop(ready)] if ready else next(reversed(unplaced))
        if unplaced.pop(commit, None) is None:
            continue
        order.append(commit)
        for parent in known[commit]:
            unplaced_children[parent] -= 1
            if not unplaced_children[parent]:
                heapq.heappush(ready, -rank[parent])
    return order[::-1]
