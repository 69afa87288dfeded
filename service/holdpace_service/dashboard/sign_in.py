"""The pages for signing in with a token and signing out."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse

from holdpace_service.auth import sessions
from holdpace_service.auth.access import ReadForm
from holdpace_service.auth.cookies import cookie_of, require_own_form
from holdpace_service.auth.rate_limits import count_failed_sign_in, count_use
from holdpace_service.auth.tokens import find_valid_token
from holdpace_service.dashboard.forms import within
from holdpace_service.dashboard.responses import set_cookie, sign_in_page
from holdpace_service.dashboard.urls import page_router, root_of
from holdpace_service.projects.store import project_with_id
from holdpace_service.web.addresses import Addresses
from holdpace_service.web.forms import Fields
from holdpace_service.web.state import Db

router = page_router("")


@router.get("/sign-in")
def sign_in_form(request: Request, next_address: Annotated[str, Query(alias="next")] = "") -> Response:
    return sign_in_page(request, next_address)


@router.post("/sign-in")
def sign_in(request: Request, form: Fields, database: Db) -> Response:
    require_own_form(request, form.get("csrf", ""))
    wanted = form.get("next", "")
    with database.reading() as connection:
        token = find_valid_token(connection, form.get("token", "").strip())
        if token is None:
            count_failed_sign_in(request)
            return sign_in_page(
                request, wanted, 401, "This token is unknown or revoked. Ask an admin for a new one."
            )
        count_use(request, token)
        name = project_with_id(connection, token.project_id).name
    with database.writing() as connection:
        cookie = sessions.sign_in(connection, cookie_of(request), token)
    home = Addresses(root_of(request), name).page()
    response = RedirectResponse(within(home, wanted), 303)
    set_cookie(request, response, cookie)
    return response


@router.post("/projects/{project}/sign-out")
def sign_out(request: Request, access: ReadForm, database: Db) -> Response:
    with database.writing() as connection:
        sessions.sign_out(connection, cookie_of(request), access.id)
    return RedirectResponse(f"{root_of(request)}/", 303)
