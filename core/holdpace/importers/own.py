"""holdpace's own runs, as JSON or as JSON Lines."""

from collections.abc import Iterator
from contextlib import nullcontext

from holdpace.files import naming
from holdpace.importers.source import Format, Source
from holdpace.schema import Run


def _read(source: Source) -> Iterator[Run]:
    for line, document in source.documents:
        with naming(f"line {line}") if len(source.documents) > 1 else nullcontext():
            yield source.run(document)


FORMAT = Format("holdpace", lambda source: bool(source.documents), _read)
