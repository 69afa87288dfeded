"""The session cookie, and the CSRF proof that a form came from one of our pages in that browser."""

import hmac
import re
import secrets

from fastapi import HTTPException, Request

COOKIE = "holdpace_session"


def new_cookie() -> str:
    return secrets.token_hex(32)


def cookie_of(request: Request) -> str:
    """Read the request's session cookie. Empty if it is absent or malformed."""
    value = request.cookies.get(COOKIE, "")
    return value if re.fullmatch("[0-9a-f]{64}", value) else ""


def form_proof(cookie: str, salt: str | None = None) -> str:
    """Make a form's CSRF token. It differs on every page, so a compressed page's size does not leak it."""
    salt = secrets.token_hex(8) if salt is None else salt
    return f"{salt}.{hmac.digest(cookie.encode(), salt.encode(), 'sha256').hex()}"


def require_own_form(request: Request, proof: str) -> None:
    """Refuse a form that was not sent from one of our pages in this browser."""
    # A sibling domain could plant a cookie that it knows, but the browser says where a form came from.
    if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise HTTPException(403, "the form was sent from another site")
    cookie = cookie_of(request)
    if not cookie:
        raise HTTPException(
            403, "the browser sent no cookie: allow cookies, and use the service's public URL"
        )
    if not hmac.compare_digest(proof.encode(), form_proof(cookie, proof.partition(".")[0]).encode()):
        raise HTTPException(403, "the form is out of date: go back, reload the page and send it again")
