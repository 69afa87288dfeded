"""Showing a sweep's progress, and stopping it without losing what is done."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from holdpace.reports.terminal import plain_console
from holdpace.schema import Result
from holdpace_runners.commands.summary import headline_text, short_labels
from holdpace_runners.measuring.sweep import sweep
from holdpace_runners.measuring.tracing import Trace
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.suite.loading import LoadedSuite


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Within it, SIGTERM and a closed terminal stop the work as Ctrl-C does."""
    stopping = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for each in stopping:
        signal.signal(each, signal.default_int_handler)
    console = plain_console(stderr=True)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    try:
        # Drawn seldom: on a small machine, drawing takes cycles from what is measured.
        with Progress(
            *columns, console=console, transient=True, refresh_per_second=1, disable=not console.is_terminal
        ) as progress:
            yield progress
    finally:
        for each in stopping:
            signal.signal(each, signal.SIG_DFL)


def measure_with_progress(
    suite: LoadedSuite, cases: Sequence[SuiteCase], trace: Trace | None
) -> list[Result]:
    """After Ctrl-C, the results of the cases that were finished."""
    results: list[Result] = []
    labels = short_labels(cases)
    with progress_bar() as progress:
        bar = progress.add_task(labels[0], total=sum(case.samples for case in cases))
        taken = 0
        try:
            for index, result in enumerate(sweep(suite, cases, lambda: progress.advance(bar), trace)):
                results.append(result)
                taken += cases[index].samples
                progress.console.print(f"[{index + 1}/{len(cases)}] {labels[index]}: {headline_text(result)}")
                progress.update(bar, completed=taken, description=labels[(index + 1) % len(cases)])
        except KeyboardInterrupt:
            progress.console.print(
                f"Stopped. Keeping the {len(results)} of {len(cases)} cases that finished."
            )
    return results
