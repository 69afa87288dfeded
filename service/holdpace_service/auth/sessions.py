"""Signed-in browsers. A session stands for a token, and only the hash of its cookie is stored."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, insert, select, update

from holdpace_service.auth.cookies import new_cookie
from holdpace_service.auth.tables import sessions, tokens
from holdpace_service.auth.tokens import Token, digest_of

LIFETIME = timedelta(days=30)


def sign_in(connection: Connection, cookie: str, token: Token) -> str:
    """The browser's new cookie, which takes over its other projects. Whoever knew the old gains nothing."""
    now, fresh = datetime.now(UTC), new_cookie()
    own = sessions.c.digest == digest_of(cookie)
    replaced = own & (sessions.c.project_id == token.project_id)
    connection.execute(delete(sessions).where(replaced | (sessions.c.expires_at <= now)))
    connection.execute(update(sessions).where(own).values(digest=digest_of(fresh)))
    connection.execute(
        insert(sessions).values(
            digest=digest_of(fresh), project_id=token.project_id, token_id=token.id, expires_at=now + LIFETIME
        )
    )
    return fresh


def sign_out(connection: Connection, cookie: str, project_id: int) -> None:
    connection.execute(
        delete(sessions).where(sessions.c.digest == digest_of(cookie), sessions.c.project_id == project_id)
    )


def roles_of(connection: Connection, cookie: str) -> dict[int, str]:
    """By the id of each project that the browser is signed in to."""
    query = select(tokens.c.project_id, tokens.c.role).join(sessions, sessions.c.token_id == tokens.c.id)
    alive = (sessions.c.expires_at > datetime.now(UTC)) & tokens.c.revoked_at.is_(None)
    found = connection.execute(query.where(sessions.c.digest == digest_of(cookie), alive))
    return {row.project_id: row.role for row in found}
