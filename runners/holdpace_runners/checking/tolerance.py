"""Whether outputs are close enough to their reference. Pure: arrays in, the worst element out."""

from dataclasses import dataclass

import numpy as np

from holdpace_runners.workload import Arrays, is_float

# The largest error allowed, as a share of |reference| + the root mean square of the whole output.
TOLERANCES = {"fp32": 1e-3, "fp16": 0.04, "bf16": 0.3, "int8": 0.5}
_DTYPE_NAMES = {"float16": "fp16", "bfloat16": "bf16"}


@dataclass(frozen=True)
class Deviation:
    """The worst element of a run's outputs. A NaN has an infinite error."""

    error: float
    output: int
    index: tuple[int, ...]
    got: float
    expected: float

    def __str__(self) -> str:
        place = f"output {self.output} at [{', '.join(map(str, self.index))}]"
        if np.isnan(self.got):
            return f"{place} is not a number (unwritten, or undefined), where {self.expected:.6g} is right"
        return f"{place} is {self.got:.6g} where {self.expected:.6g} is right, an error of {self.error:.3g}"


def default_tolerance(dtype: object, outputs: list[np.dtype[np.generic]]) -> float:
    """By the case's `dtype`, or else by the narrowest type among its outputs."""
    if isinstance(dtype, str) and dtype in TOLERANCES:
        return TOLERANCES[dtype]
    names = ["fp32", *(_DTYPE_NAMES.get(output.name, "fp32") for output in outputs)]
    return max(TOLERANCES[name] for name in names)


def worst_deviation(outputs: Arrays, references: Arrays) -> Deviation:
    """Integers must be equal."""
    deviations = []
    for number, (output, reference) in enumerate(zip(outputs, references, strict=True)):
        got, expected = output.astype(np.float64).ravel(), reference.astype(np.float64).ravel()
        errors = np.where(got == expected, 0.0, np.inf)
        if not is_float(output.dtype):
            errors[output.ravel() != reference.ravel()] = np.inf
        elif errors.any() and (finite := np.isfinite(expected)).any():
            largest = np.abs(expected[finite]).max() or 1.0
            typical = largest * np.sqrt(np.mean(np.square(expected[finite] / largest)))
            with np.errstate(all="ignore"):
                relative = np.abs(got - expected) / (np.abs(expected) + typical)
            errors = np.fmin(errors, relative)
        at = int(errors.argmax())
        index = tuple(map(int, np.unravel_index(at, output.shape)))
        deviations.append(Deviation(float(errors[at]), number, index, float(got[at]), float(expected[at])))
    return max(deviations, key=lambda deviation: deviation.error)
