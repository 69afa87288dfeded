"""Request bodies, never read past the limit.

A route names one of these after its access, so that no stranger's body is read. A bare model as a parameter
would have FastAPI read any amount, from anybody.
"""

import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

from anyio import Semaphore, to_thread
from anyio.lowlevel import RunVar
from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel

from holdpace.credentials import find_credentials
from holdpace.errors import HoldpaceError
from holdpace.limits import Limits, check_run_limits
from holdpace.run_json import json_documents
from holdpace.text import decode
from holdpace.validation import validate
from holdpace_service.web.json_size import check_json_size
from holdpace_service.web.state import InputLimits
from holdpace_service.web.streams import read_within

_LARGE_BYTES = 4 << 20
_large_turn = RunVar[Semaphore]("large_turn")


async def read_body(request: Request, limits: InputLimits) -> bytes:
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "Content-Encoding must be gzip or absent")
    body = await read_within(request, lambda size: _require_within(limits, size))
    return _inflate(body, limits) if encoding == "gzip" else bytes(body)


def _inflate(body: bytearray, limits: Limits) -> bytes:
    inflater = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    try:
        inflated = inflater.decompress(body, limits.max_body_bytes + 1)
    except zlib.error as error:
        raise HTTPException(400, f"the body is not valid gzip: {error}") from None
    _require_within(limits, len(inflated))
    if not inflater.eof or inflater.unused_data:
        raise HTTPException(400, "the body is not one whole gzip stream")
    return inflated


def _require_within(limits: Limits, size: int) -> None:
    limits.require("max_body_bytes", size, "too large", "bytes in a request body")


# As it came, for a signature to be checked.
RawBody = Annotated[bytes, Depends(read_body)]


async def _json_bytes(body: RawBody, limits: InputLimits) -> AsyncIterator[bytes]:
    if len(body) < _LARGE_BYTES:
        check_json_size(decode(body), limits)
        yield body
        return
    # Parsed, it takes many times its size, so a process works on one at a time.
    _large_turn.set(turn := _large_turn.get(Semaphore(1)))
    async with turn:
        await to_thread.run_sync(lambda: check_json_size(decode(body), limits))
        yield body


# JSON or JSON Lines that is safe to parse.
Body = Annotated[bytes, Depends(_json_bytes, scope="function")]


def one_document(body: bytes, limits: Limits, what: str = "one JSON object") -> Any:
    documents = list(islice(json_documents(decode(body), limits), 2))
    if len(documents) != 1:
        raise HoldpaceError(f"the body must be exactly {what}")
    return documents[0][1]


def _without_credentials(body: bytes, repository: str | None) -> bytes:
    """An agent's logs and errors may quote the repository's URL, and every reader sees them."""
    # The user in an ssh URL is no secret.
    if repository and repository.lower().startswith("http") and (credentials := find_credentials(repository)):
        return body.replace(f"//{credentials}".encode(), b"//")
    return body


@dataclass(frozen=True)
class JsonBody:
    """`Annotated[Model, Depends(JsonBody(Model))]`. It also puts the model into the OpenAPI description."""

    model: type[BaseModel]
    run_field: str | None = None

    def __call__(self, body: Body, limits: InputLimits, request: Request) -> BaseModel:
        document = one_document(_without_credentials(body, request.state.project.repository), limits)
        if self.run_field and isinstance(document, dict):
            check_run_limits(document.get(self.run_field), limits)
        return validate(self.model, document)
