"""Reading what a client sends, piece by piece."""

from collections.abc import Callable

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect


async def read_within(request: Request, check_size: Callable[[int], None]) -> bytearray:
    """`check_size` raises for a size past its limit, be it announced or reached."""
    if (announced := request.headers.get("Content-Length", "")).isdecimal():
        check_size(int(announced[:20]))
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            check_size(len(body))
    except ClientDisconnect:
        raise HTTPException(400, "the body ended early") from None
    return body
