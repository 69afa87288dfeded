"""The route that tells callers what their token is."""

from importlib.metadata import version

from fastapi import APIRouter
from pydantic import BaseModel, Field

from holdpace_service.auth.access import CallersRole, Readable
from holdpace_service.auth.roles import Role

router = APIRouter(tags=["tokens"])


class Identity(BaseModel):
    project: str
    role: Role | None = Field(description="Null for a reader of a public project without its token.")
    repository: str | None = Field(
        description="For the role runner and above, since it may hold credentials."
    )
    version: str


@router.get("/whoami")
def who_am_i(access: Readable, role: CallersRole) -> Identity:
    """The token's project and role, and the service's version."""
    repository = access.repository if role and role.includes(Role.runner) else None
    return Identity(project=access.name, role=role, repository=repository, version=version("holdpace"))
