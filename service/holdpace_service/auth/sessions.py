"""Signed-in browsers. A session stands for a token, and only the hash of its cookie is stored."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, insert, select, update

from holdpace_service.auth.cookies import new_cookie
from holdpace_service.auth.tables import sessions, tokens
from holdpace_service.auth.tokens import Token, digest_of

LIFETIME = timedelta(days=30)


def sign_in(connection: Connection, cookie: str, token: Token) -> str:
    """Sign a browser in to a token's project, and return its new cookie.

    The new cookie takes over the browser's other projects, so whoever knew the old one gains nothing.
    """
    now, new = datetime.now(UTC), new_cookie()
    of_this_browser = sessions.c.digest == digest_of(cookie)
    replaced = of_this_browser & (sessions.c.project_id == token.project_id)
    connection.execute(delete(sessions).where(replaced | (sessions.c.expires_at <= now)))
    connection.execute(update(sessions).where(of_this_browser).values(digest=digest_of(new)))
    connection.execute(
        insert(sessions).values(
            digest=digest_of(new), project_id=token.project_id, token_id=token.id, expires_at=now + LIFETIME
        )
    )
    return new


def sign_out(connection: Connection, cookie: str, project_id: int) -> None:
    connection.execute(
        delete(sessions).where(sessions.c.digest == digest_of(cookie), sessions.c.project_id == project_id)
    )


def roles_of(connection: Connection, cookie: str) -> dict[int, str]:
    """Find a browser's role in each project that it is signed in to, by the project's id."""
    query = select(tokens.c.project_id, tokens.c.role).join(sessions, sessions.c.token_id == tokens.c.id)
    alive = (sessions.c.expires_at > datetime.now(UTC)) & tokens.c.revoked_at.is_(None)
    found = connection.execute(query.where(sessions.c.digest == digest_of(cookie), alive))
    return {row.project_id: row.role for row in found}
