"""Static files, compressed once and cached by browsers until they change."""

import gzip
import hashlib
import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import distribution
from pathlib import Path

from fastapi import Request, Response

from holdpace_service.dashboard.urls import page_router
from holdpace_service.errors import NotFoundError
from holdpace_service.resources import resource_folder

router = page_router("/static")
PLOTLY = "plotly.min.js"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@dataclass(frozen=True)
class _Asset:
    path: Path

    @cached_property
    def content(self) -> bytes:
        return self.path.read_bytes()

    @cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.content, 6, mtime=0)

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:8]


@cache
def _assets() -> dict[str, _Asset]:
    own = [
        path for path in (resource_folder("templates") / "static").iterdir() if path.suffix in _MEDIA_TYPES
    ]
    plotly = Path(str(distribution("plotly").locate_file(f"plotly/package_data/{PLOTLY}")))
    return {path.name: _Asset(path) for path in (*own, plotly)}


def asset_address(root: str, name: str) -> str:
    """A static file's URL, which changes whenever its content does."""
    return f"{root}/static/{name}?v={_assets()[name].version}"


@cache
def plotly_style_ids() -> list[str]:
    """The ids of Plotly's inline style sheets for maps, which the content security policy forbids.

    Plotly leaves a sheet out if the page already has an element with its id.
    """
    found = re.findall(rb'document\.getElementById\("([0-9a-f]{64})"\)', _assets()[PLOTLY].content)
    return sorted({each.decode() for each in found})


@router.get("/{name}")
def static_file(request: Request, name: str, v: str = "") -> Response:
    asset = _assets().get(name)
    if asset is None:
        raise NotFoundError("there is no such file")
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable" if v == asset.version else "no-cache",
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    media_type = _MEDIA_TYPES[asset.path.suffix]
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return Response(asset.compressed, 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(asset.content, 200, headers, media_type)
