"""Sending lines to the service, many in a request."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from holdpace.api.transfer import Imported, ImportTerms
from holdpace.client import Client
from holdpace.errors import HoldpaceError
from holdpace.reports.terminal import plain_console
from holdpace.text import count

# Small enough that other uploads never wait long for the database.
_USUAL_BYTES = 2 << 20


def send_in_batches(client: Client, terms: ImportTerms, lines: Iterable[bytes], total: int) -> int:
    """One request after the other, so that runs arrive in their order. Returns how many lines were new."""
    console, done, new = plain_console(stderr=True), 0, 0
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=total)
        for batch in _made_ahead(_batches(lines, terms)):
            try:
                stored = client.send_lines("import", b"\n".join(batch), Imported).stored
            except HoldpaceError as error:
                kept = f"\nThe first {count(done, 'line')} are stored; sending them again is safe." * bool(
                    done
                )
                raise HoldpaceError(f"{error}{kept}") from error
            tenths_before, done, new = done * 10 // total, done + len(batch), new + sum(stored)
            progress.update(bar, completed=done)
            if not console.is_terminal and done < total and done * 10 // total > tenths_before:
                console.print(f"Sent {done:,} of {total:,}.")
    return new


def _made_ahead(batches: Iterator[list[bytes]]) -> Iterator[list[bytes]]:
    """The next batch is made while the service stores this one."""
    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(lambda: next(batches, []))
        while batch := coming.result():
            coming = maker.submit(lambda: next(batches, []))
            yield batch


def _batches(lines: Iterable[bytes], terms: ImportTerms) -> Iterator[list[bytes]]:
    room, batch, size = min(_USUAL_BYTES, terms.max_body_bytes), list[bytes](), 0
    for line in lines:
        if batch and (size + len(line) > room or len(batch) == terms.max_lines):
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line) + 1
    if batch:
        yield batch
