"""Telling steps from a slope, whose earlier and later parts differ too."""

from itertools import groupby, pairwise

import numpy as np

from holdpace.statistics.robust import Floats, median
from holdpace.statistics.steps import fit_step

# A line must fit better than a step by this many variances to count as the better account.
_SLOPE_ADVANTAGE = 1.5
# A step on a slope must stand out from it by this many standard errors.
_BEYOND_SLOPE = 4.0
# Values are pulled in to this many deviations from the levels, so that spikes have little say.
_CLIP = 2.5
# A step of fewer deviations than this may be a piece of a slope.
_SMALL_STEP = 4.0
# A step that is free to choose its place gains about this many variances over a line by chance.
_CHANCE_GAIN = 4.0


def is_slope(stretch: Floats, split: int) -> bool:
    """A line explains the stretch better than the step does, and the step adds little to the line."""
    before, after, _, noise = fit_step(stretch, split)
    values = np.clip(stretch, min(before, after) - _CLIP * noise, max(before, after) + _CLIP * noise)
    values -= values.mean()
    count = len(values)
    time = np.arange(count) - (count - 1) / 2
    step = (np.arange(count) >= split) - (count - split) / count
    beyond_line = step - time * (step @ time) / (time @ time)
    by_line, by_step, added = ((values @ shape) ** 2 / (shape @ shape) for shape in (time, step, beyond_line))
    variance = max(values @ values - by_line - added, 0) / (count - 3)
    return bool(by_line - by_step > _SLOPE_ADVANTAGE * variance and added <= _BEYOND_SLOPE**2 * variance)


def without_slopes(positions: Floats, splits: list[int]) -> list[int]:
    """Leave out each flight of small steps in one direction that a line explains as well."""
    edges = [0, *splits, len(positions)]
    fits = [fit_step(positions[edges[k] : edges[k + 2]], split - edges[k]) for k, split in enumerate(splits)]
    ways = [
        np.sign(after - before) * (abs(after - before) < _SMALL_STEP * noise)
        for before, after, _, noise in fits
    ]
    kept = []
    for way, group in groupby(range(len(splits)), ways.__getitem__):
        flight = list(group)
        noise = max(fits[k][-1] for k in flight)
        if not way or len(flight) == 1 or _beats_line(positions, edges[flight[0] : flight[-1] + 3], noise):
            kept += [splits[k] for k in flight]
            continue
        # The flight may be one real step with chance ones beside it.
        start, end = edges[flight[0]], edges[flight[-1] + 2]
        largest = splits[max(flight, key=lambda k: abs(fits[k][1] - fits[k][0]))]
        if not is_slope(positions[start:end], largest - start):
            kept.append(largest)
    return kept


def _beats_line(positions: Floats, edges: list[int], noise: float) -> bool:
    parts = [positions[start:end] for start, end in pairwise(edges)]
    parts = [np.clip(part, median(part) - _CLIP * noise, median(part) + _CLIP * noise) for part in parts]
    values = np.concatenate(parts)
    time = np.arange(len(values)) - (len(values) - 1) / 2
    off_line = values.var() * len(values) - (values @ time) ** 2 / (time @ time)
    off_steps = sum(part.var() * len(part) for part in parts)
    return bool(off_line - off_steps > _CHANCE_GAIN * (len(parts) - 1) * noise**2)
