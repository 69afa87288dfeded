"""Templates to answers."""

from http import HTTPStatus

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from holdpace.comparison.table import split_quoted
from holdpace.reports.layout import VERDICT_SYMBOLS
from holdpace_service.resources import resource_folder

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_templates = Environment(
    loader=FileSystemLoader(resource_folder("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["split_quoted"] = split_quoted
_templates.globals["verdict_symbols"] = VERDICT_SYMBOLS


def render(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    page = _templates.get_template(template).render(root=request.scope.get("root_path", ""), **context)
    return HTMLResponse(page, status, _HEADERS)


def error_page(request: Request, status: int, detail: str) -> HTMLResponse:
    return render(request, "error.html", status, code=status, title=HTTPStatus(status).phrase, detail=detail)
