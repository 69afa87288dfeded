"""The fields of a page's form, never read past a limit."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

_MAX_BYTES = 256 * 1024


async def _fields(request: Request) -> dict[str, str]:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BYTES:
                raise HTTPException(413, f"a form may hold at most {_MAX_BYTES:,} bytes")
    except ClientDisconnect:
        raise HTTPException(400, "the form ended early") from None
    return dict(parse_qsl(body.decode(errors="replace")))


# Fields left blank are absent. FastAPI's own `Form` would take a file of any size, from anybody.
Fields = Annotated[dict[str, str], Depends(_fields)]
