"""The fields of a page's form, never read past a limit."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, HTTPException, Request

from holdpace_service.web.bodies import read_within

_MAX_BYTES = 256 * 1024


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise HTTPException(413, f"a form may hold at most {_MAX_BYTES:,} bytes")


async def _fields(request: Request) -> dict[str, str]:
    body = await read_within(request, _check_size)
    return dict(parse_qsl(body.decode(errors="replace")))


# Fields left blank are absent. FastAPI's own `Form` would take a file of any size, from anybody.
Fields = Annotated[dict[str, str], Depends(_fields)]
