"""Student's t distribution, because importing scipy takes longer than judging the largest table."""

import math
from functools import lru_cache
from statistics import NormalDist

# From here on the series in 1 / degrees is good to four digits, even for a tail of 1e-10.
_MANY_DEGREES = 60
_HALVINGS = 50


def normal_limit(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)


@lru_cache(maxsize=4096)
def t_limit(tail: float, degrees: int) -> float:
    """The value that t exceeds with probability `tail`, which is below a half."""
    if degrees >= _MANY_DEGREES:
        z = normal_limit(tail)
        terms = (
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        )
        return z + sum(term / degrees**power for power, term in enumerate(terms, 1))
    low, high = 0.0, math.pi / 2
    for _ in range(_HALVINGS):
        angle = (low + high) / 2
        low, high = (angle, high) if _tail(angle, degrees) > tail else (low, angle)
    return math.sqrt(degrees) * math.tan(high)


def _tail(angle: float, degrees: int) -> float:
    """The probability beyond t = sqrt(degrees) * tan(angle): a finite sum for whole degrees."""
    odd, cosine = degrees % 2, math.cos(angle)
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    inside = math.sin(angle) * total
    return (1 - ((angle + inside) * 2 / math.pi if odd else inside)) / 2
