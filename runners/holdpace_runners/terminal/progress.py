"""Progress bars for measuring, and stopping without losing finished results."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from holdpace.reports.terminal import plain_console
from holdpace.schema import Measurement, Result
from holdpace.text import count
from holdpace_runners.measuring.sweep import Sweep
from holdpace_runners.paired.experiment import Experiment
from holdpace_runners.profiling.timeline import Trace
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.terminal.summary import headline_text, short_labels


def say(text: str) -> None:
    """Print a progress message to standard error."""
    plain_console(stderr=True).print(text, soft_wrap=True)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Make SIGTERM and a closed terminal stop the work as Ctrl-C does, within this context."""
    stopping = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for each in stopping:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in stopping:
            signal.signal(each, signal.SIG_DFL)


def progress_bar() -> Progress:
    """A progress bar on standard error, which is shown only in a terminal."""
    console = plain_console(stderr=True)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    # Redrawn rarely: on a small machine, drawing takes CPU time from the benchmark.
    return Progress(
        *columns, console=console, transient=True, refresh_per_second=1, disable=not console.is_terminal
    )


def measure_with_progress(
    cases: Sequence[SuiteCase], setup_failure: Measurement | None, trace: Trace | None
) -> list[Result]:
    """Measure the cases and show progress. After Ctrl-C, returns the finished results.

    `setup_failure` is the failure of the build, if it failed: every case then gets it as its result.
    """
    sweep = Sweep(cases, setup_failure, trace)
    labels = dict(zip((case.key for case in cases), short_labels(cases), strict=True))
    with progress_bar() as progress:
        bar = progress.add_task("", total=sum(case.samples for case in cases))

        def show_sample(group: Sequence[SuiteCase], done: int) -> None:
            progress.update(bar, completed=done, description=labels[group[0].key])

        def show_result(result: Result) -> None:
            counter = f"[{len(sweep.results)}/{len(cases)}]"
            progress.console.print(f"{counter} {labels[result.key]}: {headline_text(result)}")

        try:
            sweep.measure(show_sample, show_result)
        except KeyboardInterrupt:
            progress.console.print(
                f"Stopped. Keeping the {len(sweep.results)} of {len(cases)} cases that finished."
            )
    return sweep.results


def pair_with_progress(experiment: Experiment, cases: Sequence[SuiteCase]) -> None:
    """Measure an experiment's pairs and show progress."""
    labels = dict(zip((case.key for case in cases), short_labels(cases), strict=True))
    with progress_bar() as progress:
        bar = progress.add_task("")

        def show(case: SuiteCase, index: int, total: int, pair: int) -> None:
            if index == 0:
                progress.console.print(f"Pair {pair}: {count(total, 'case')}")
            progress.update(bar, completed=index, total=total, description=labels[case.key], refresh=True)

        experiment.measure(show)
