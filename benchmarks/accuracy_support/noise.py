"""Kinds of simulated noise. Each gives [series, point], in units of about one deviation."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from accuracy_support.histories import Floats

Shape = tuple[int, int]
Noise = Callable[[Generator, Shape], Floats]
_LEVELS_APART = 4


def normal(rng: Generator, shape: Shape) -> Floats:
    return rng.standard_normal(shape)


def heavy_tailed(rng: Generator, shape: Shape) -> Floats:
    return rng.standard_t(3, shape)


def two_levels(switch_chance: float, rng: Generator, shape: Shape) -> Floats:
    """Normal noise on two levels that are 4 deviations apart."""
    switches = np.cumsum(rng.random(shape) < switch_chance, axis=1)
    return normal(rng, shape) + _LEVELS_APART * (switches % 2)


def correlated(correlation: float, rng: Generator, shape: Shape) -> Floats:
    """Noise in which each point keeps this share of the one before."""
    return np.asarray(lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], normal(rng, shape)))


def spiky(rng: Generator, shape: Shape) -> Floats:
    """Normal noise in which 1 point of 20 is worse by 5 to 15 deviations."""
    return normal(rng, shape) + np.where(rng.random(shape) < 0.05, rng.uniform(5, 15, shape), 0)


NOISE_KINDS: dict[str, Noise] = {
    "Normal": normal,
    "Heavy-tailed (t, 3 degrees of freedom)": heavy_tailed,
    "Two levels, drawn anew each run": partial(two_levels, 1 / 2),
    "Two levels, each lasting about 7 runs": partial(two_levels, 1 / 7),
    "Neighbours correlated by 0.5": partial(correlated, 0.5),
    "Neighbours correlated by 0.8": partial(correlated, 0.8),
    "A spike of about 10 deviations in 1 run of 20": spiky,
}


def noisy_times(noise: Noise, rng: Generator, shape: Shape) -> Floats:
    """Times of about 1 that never change. Each series has its own deviation, from 0.3% to 5%."""
    deviations = np.exp(rng.uniform(np.log(0.003), np.log(0.05), (shape[0], 1)))
    return np.asarray(np.exp(deviations * noise(rng, shape)))
