"""All pages, in one flat list."""

from fastapi import APIRouter

from holdpace_service.dashboard import (
    assets,
    comparison,
    home,
    overview,
    reference,
    run,
    run_list,
    series,
    sign_in,
)

_PAGES = (assets, home, sign_in, overview, comparison, run_list, run, series, reference)
router = APIRouter(include_in_schema=False)
router.routes += [route for page in _PAGES for route in page.router.routes]
