"""How often the pairs rule flags identical code, and how many planted slowdowns it finds.

It is scored on the H200 recording in `recordings/`, and then on simulated launches.
"""

import argparse
import csv
import gzip
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from accuracy_support.clean_tables import FULL_TABLE
from accuracy_support.histories import Flags, Floats
from accuracy_support.output import percent, print_table
from holdpace import Judgement, PairedRow, judge_pairs

RECORDING = Path(__file__).parent / "recordings" / "h200_pairs.csv.gz"
MAX_PAIRS = 12
SLOWDOWNS = {"graph": (0.015, 0.02), "eager": (0.05, 0.10)}
# Times are held as [row, side, pair, block].
BASE, HEAD = 0, 1


def read_recording() -> tuple[Floats, list[str]]:
    """The median time of each block, and the mode of each row."""
    iterations: dict[tuple[str, str, str, int, int], list[float]] = defaultdict(list)
    with gzip.open(RECORDING, "rt") as file:
        for line in csv.DictReader(file):
            key = line["mode"], line["benchmark"], line["side"], int(line["pair"]), int(line["block"])
            iterations[key].append(float(line["ms"]))
    rows = sorted({key[:2] for key in iterations})
    blocks = len({key[-1] for key in iterations})
    medians = np.median([times for _, times in sorted(iterations.items())], axis=1)
    return medians.reshape(len(rows), 2, -1, blocks), [mode for mode, _ in rows]


def judge_in_pairs(times: Floats) -> list[Judgement]:
    """Give each row one pair, and more only while it asks and `times` has more."""
    max_pairs, listed = times.shape[2], times.tolist()
    pairs = [1] * len(listed)
    while True:
        rows = [
            PairedRow(own[BASE][:n], own[HEAD][:n], "lower") for own, n in zip(listed, pairs, strict=True)
        ]
        judgements = judge_pairs(rows, max_pairs=max_pairs)
        asking = [at for at, each in enumerate(judgements) if each.remeasure and pairs[at] < max_pairs]
        if not asking:
            return judgements
        for at in asking:
            pairs[at] += 1


def our_flags(times: Floats) -> list[bool]:
    return [each.outcome == "regressed" for each in judge_in_pairs(times)]


def fixed_flags(times: Floats) -> Flags:
    """Flag 3% between one base process and one head process that did not run side by side."""
    return np.asarray(np.median(times[:, HEAD, 1], axis=1) > 1.03 * np.median(times[:, BASE, 0], axis=1))


def with_slow_head(times: Floats, row: int, slowdown: float) -> Floats:
    planted = times.copy()
    planted[row, HEAD] *= 1 + slowdown
    return planted


def draw_pairs(recorded: Floats, rng: np.random.Generator) -> Floats:
    """Draw pairs from the recording, and toss a coin for which side of each is the base."""
    drawn = recorded[:, :, rng.choice(recorded.shape[2], MAX_PAIRS, replace=False)]
    return np.where(rng.random((MAX_PAIRS, 1)) < 0.5, drawn, drawn[:, ::-1])


def recorded_scores(trials: int) -> Iterator[list[str]]:
    """Our scores on the recording, beside those of a fixed threshold."""
    recorded, modes = read_recording()
    rng = np.random.default_rng(0)
    ours: dict[str, list[bool]] = defaultdict(list)
    fixed: dict[str, list[bool]] = defaultdict(list)
    pairs_used: dict[str, list[int]] = defaultdict(list)
    covered = []
    for trial in range(trials):
        times = draw_pairs(recorded, rng)
        judgements = judge_in_pairs(times)
        ours["Clean tables flagged"].append(any(each.outcome == "regressed" for each in judgements))
        fixed["Clean tables flagged"].append(bool(fixed_flags(times).any()))
        for mode, each in zip(modes, judgements, strict=True):
            pairs_used[mode].append(each.evidence)
            if each.low is not None and each.high is not None:
                covered.append(each.low <= 0 <= each.high)
        row = trial % len(modes)
        for slowdown in SLOWDOWNS[modes[row]]:
            planted = with_slow_head(times, row, slowdown)
            figure = f"{modes[row].capitalize()} mode: {100 * slowdown:g}% found"
            ours[figure].append(our_flags(planted)[row])
            fixed[figure].append(bool(fixed_flags(planted)[row]))
    for figure in ours:
        yield [figure, percent(ours[figure]), percent(fixed[figure])]
    for mode, counts in pairs_used.items():
        yield [f"{mode.capitalize()} mode: pairs used on identical code", f"{np.mean(counts):.1f}", "1"]
    yield ["Intervals that hold the true change", percent(covered), ""]


def command_scores(trials: int) -> Iterator[list[str]]:
    """Scores for a table of one command, whose launches have normal noise and one block each."""
    for noise, max_pairs in ((0.02, 3), (0.05, 3), (0.10, 3), (0.10, 6), (0.25, 6)):
        launches = np.random.default_rng(0).lognormal(0, noise, (trials, 1, 2, max_pairs, 1))
        shares = [
            percent([our_flags(with_slow_head(times, 0, slowdown))[0] for times in launches])
            for slowdown in (0, 0.3, 0.5, 1)
        ]
        yield [f"{noise:.0%}", str(max_pairs), *shares]


def two_level_scores(trials: int) -> Iterator[list[str]]:
    """False alarms where each launch falls on one of two levels, 10% apart, with 0.5% of noise on top."""
    for max_pairs in (4, MAX_PAIRS):
        rng, shape = np.random.default_rng(0), (trials, FULL_TABLE, 2, max_pairs, 1)
        launches = rng.choice([1, 1.1], shape) * rng.lognormal(0, 0.005, shape)
        yield [str(max_pairs), percent([any(our_flags(times)) for times in launches])]


def report(trials: int) -> None:
    print_table([f"{trials} trials", "holdpace", "Fixed 3%, processes run apart"], recorded_scores(trials))
    print_table(
        [
            "Noise of a launch",
            "`max_pairs`",
            "Identical code flagged",
            "30% found",
            "50% found",
            "100% found",
        ],
        command_scores(trials),
    )
    print_table(["`max_pairs`", f"Clean {FULL_TABLE}-row tables flagged"], two_level_scores(trials))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400, help="for each figure")
    report(parser.parse_args().trials)
