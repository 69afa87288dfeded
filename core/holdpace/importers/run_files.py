"""Reading holdpace's own runs, as JSON or as JSON Lines."""

from collections.abc import Iterator
from contextlib import nullcontext
from difflib import get_close_matches

from holdpace.errors import HoldpaceError
from holdpace.files import naming
from holdpace.importers.source import Format, Source
from holdpace.schema import Run
from holdpace.validation import in_usual_case


def _read(source: Source) -> Iterator[Run]:
    for line, document in source.documents:
        with naming(f"line {line}") if len(source.documents) > 1 else nullcontext():
            try:
                run = source.run(document)
            except HoldpaceError:
                # Fixing the letter case takes longer than validation, so it is tried only on failure.
                run = source.run(in_usual_case(document, Run))
            yield run


def _recognise(source: Source) -> bool:
    """Whether the JSON looks like a run.

    One nearly right key is enough, so that a typo is reported as one.
    """
    return any(
        isinstance(document, dict)
        and (
            {key.lower() for key in document} & Run.model_fields.keys()
            or get_close_matches("results", list(document)[:20])
        )
        for _, document in source.documents
    )


FORMAT = Format("holdpace", _recognise, _read)
