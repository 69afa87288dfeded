"""Request bodies, never read past the limit."""

import zlib
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

from holdpace.limits import Limits
from holdpace_service.web.state import InputLimits


async def _read_body(request: Request, limits: InputLimits) -> bytes:
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "Content-Encoding must be gzip or absent")
    if (announced := request.headers.get("Content-Length", "")).isdecimal():
        _require_within(limits, int(announced[:20]))
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _require_within(limits, len(body))
    except ClientDisconnect:
        raise HTTPException(400, "the body ended early") from None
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


Body = Annotated[bytes, Depends(_read_body)]
