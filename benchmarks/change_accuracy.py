"""How well `find_changes` and `find_drift` tell planted steps and drifts from noise.

With history files they are scored on steady stretches of those. With none, on simulated noise.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accuracy_support.histories import Floats, History, histories_from_arguments, same_level, slowed
from accuracy_support.output import percent, print_table
from holdpace import find_changes
from holdpace.statistics import find_drift

STRETCH, BLOCK = 50, 10
# So that one wide history does not outweigh all the others.
MOST_STRETCHES = 30
STEPS = (0.01, 0.02, 0.03, 0.05, 0.10)
# A step is planted this far from the ends, and counts as found this near to where it was planted.
MARGIN, NEAR = 15, 5

# Its values, and whether higher is better.
Stretch = tuple[Floats, bool]


def steady_stretches(history: History) -> Iterator[Stretch]:
    """Stretches of 50 points that do not overlap, and whose five blocks of 10 have one level."""
    for series in history.series:
        if len(series.values) < STRETCH:
            continue
        windows = sliding_window_view(series.values, STRETCH)[::BLOCK]
        first_free = 0
        for at in np.flatnonzero(same_level(np.split(windows, STRETCH // BLOCK, axis=1), 1.5)):
            if at >= first_free:
                yield windows[at], series.higher_is_better
                first_free = int(at) + STRETCH // BLOCK


def step_scores(stretches: Sequence[Stretch]) -> Iterator[list[str]]:
    """Search each stretch as it is, and then with a step of each size."""
    rng = np.random.default_rng(0)
    unplanted = sum(len(find_changes(values.tolist())) for values, _ in stretches)
    reported, hits = unplanted, []
    for step in STEPS:
        found = []
        for values, higher_is_better in stretches:
            at = int(rng.integers(MARGIN, STRETCH - MARGIN))
            planted = slowed(values, np.where(np.arange(STRETCH) >= at, step, 0.0), higher_is_better)
            changes = find_changes(planted.tolist())
            found.append(any(abs(change.index - at) <= NEAR for change in changes))
            reported += len(changes)
        hits += found
        yield [f"Steps of {step:.0%} found", percent(found)]
    yield ["F1 score over all these steps", f"{2 * hits.count(True) / (reported + len(hits)):.2f}"]
    yield ["Changes per 1,000 points with none planted", f"{1000 * unplanted / len(stretches) / STRETCH:.1f}"]


def report_histories(histories: Sequence[History]) -> None:
    rng = np.random.default_rng(0)
    every: list[Stretch] = []
    drawn: list[Stretch] = []
    for history in histories:
        own = list(steady_stretches(history))
        every += own
        drawn += [own[at] for at in rng.permutation(len(own))[:MOST_STRETCHES]]
    if not every:
        raise SystemExit(f"error: no series is steady for {STRETCH} points, so name a longer history")
    print_table([f"`find_changes` on {len(drawn)} stretches", ""], step_scores(drawn))
    drifts = [values for values, _ in every if find_drift(values.tolist())]
    print(f"\n`find_drift` reports a drift in {len(drifts)} of all {len(every)} steady stretches.")


def report_simulations(trials: int = 500) -> None:
    noise = np.random.default_rng(0).lognormal(0, 0.02, (trials, 100))

    def reported(drift: float) -> str:
        series = noise * np.geomspace(1, 1 + drift, noise.shape[1])
        return percent([find_drift(values) is not None for values in series.tolist()])

    print_table(
        [f"Drift over 100 points with 2% noise, in {trials} trials", "Reported"],
        ([f"{drift:.0%}", reported(drift)] for drift in (0, 0.03, 0.05, 0.10)),
    )


if __name__ == "__main__":
    if named := histories_from_arguments(__doc__):
        report_histories(named)
    else:
        report_simulations()
