"""Who may reach a project. Every route that names a project takes one of these dependencies."""

import base64
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from holdpace_service.auth.roles import Role
from holdpace_service.auth.tokens import find_valid_token
from holdpace_service.projects.store import Project, find_project
from holdpace_service.storage.database import Database
from holdpace_service.web.state import Db

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _admit(
    database: Database, name: str, secret: str | None, needed: Role, challenge: str, request: Request
) -> Project:
    with database.reading() as connection:
        project = find_project(connection, name)
        token = find_valid_token(connection, secret) if secret else None
    if secret and token is None:
        raise HTTPException(401, "the token is unknown or revoked", {"WWW-Authenticate": challenge})
    if project and project.public and needed is Role.read:
        return project
    # Without a token, a private project and no project look the same.
    if token is None:
        raise HTTPException(401, "this needs a token of the project", {"WWW-Authenticate": challenge})
    if project is None:
        raise HTTPException(404, "there is no project of that name")
    if token.project_id != project.id:
        raise HTTPException(403, "the token belongs to another project")
    if not Role(token.role).includes(needed):
        raise HTTPException(403, f"this needs the role '{needed}' or above, and the token has '{token.role}'")
    request.state.actor = token.label or f"token {token.id}"
    return project


def _api_access(needed: Role) -> Callable[..., Project]:
    def admit(project: str, database: Db, bearer: _Bearer, request: Request) -> Project:
        return _admit(database, project, bearer.credentials if bearer else None, needed, "Bearer", request)

    return admit


def _page_access(project: str, database: Db, request: Request) -> Project:
    """A browser asks for a name and a password; the password is a token. Pages only ever read."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            name, _, password = base64.b64decode(secret).decode().partition(":")
            secret = password or name
        except ValueError:
            secret = ""
    return _admit(database, project, secret.strip(), Role.read, 'Basic realm="holdpace"', request)


async def _actor(request: Request) -> str:
    return str(request.state.actor)


Readable = Annotated[Project, Depends(_api_access(Role.read))]
Uploadable = Annotated[Project, Depends(_api_access(Role.upload))]
Runnable = Annotated[Project, Depends(_api_access(Role.runner))]
Administrable = Annotated[Project, Depends(_api_access(Role.admin))]
# Who acts, for the record. It follows one of the above that needs a token.
Actor = Annotated[str, Depends(_actor)]
Viewable = Annotated[Project, Depends(_page_access)]
