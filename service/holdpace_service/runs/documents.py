"""A run as it is kept: its JSON, compressed."""

import zlib

from sqlalchemy import Connection, select

from holdpace.schema import UploadedRun
from holdpace_service.runs.tables import run_documents


def pack_run(run: UploadedRun) -> bytes:
    # Filtered passes over the short repeats that noisy digits have by chance, which saves 8%.
    # For a tiny run, clearing the usual tables would take longer than the work.
    text = run.to_json().encode()
    packer = zlib.compressobj(strategy=zlib.Z_FILTERED, memLevel=8 if len(text) > 2000 else 3)
    return packer.compress(text) + packer.flush()


def unpack_run(document: bytes) -> UploadedRun:
    return UploadedRun.model_validate_json(zlib.decompress(document))


def read_document(connection: Connection, run_id: int) -> UploadedRun:
    """By the id of its row."""
    query = select(run_documents.c.document).where(run_documents.c.run_id == run_id)
    return unpack_run(connection.execute(query).scalar_one())
