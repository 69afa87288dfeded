"""The routes of housekeeping edits, tags and gating rules."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel

from holdpace.api.housekeeping import EDITS, Entry, Record, SetRules, Tags, parse_edit
from holdpace.schema import Rule
from holdpace.validation import validate
from holdpace_service.auth.access import Actor, Administrable, CallersRole, Readable, Triageable, require_role
from holdpace_service.auth.roles import role_for_edit
from holdpace_service.housekeeping.edits import apply_edit, in_force
from holdpace_service.housekeeping.record import list_entries, project_rules
from holdpace_service.housekeeping.tags import list_tags
from holdpace_service.web.bodies import Body, one_document
from holdpace_service.web.problems import problems
from holdpace_service.web.state import Db, InputLimits

router = APIRouter(tags=["housekeeping"])


class Rules(BaseModel):
    rules: list[Rule]


def _document(body: Body, limits: InputLimits) -> Any:
    return one_document(body, limits)


def _takes(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}


_Document = Annotated[Any, Depends(_document)]
# Its commands refuse a record with such a key. `GET /rules` and an export have it.
_NEWER_KEYS = {"sensitivity", "require_base", "metric", "at_most", "at_least"}
_UNKNOWN_TO_0_1_0: Any = {"entries": {"__all__": {"edit": {"rules": {"__all__": _NEWER_KEYS}}}}}
_ANY_EDIT = {"type": "object", "required": ["action"], "oneOf": [_schema(kind) for kind in EDITS.values()]}


@router.post("/housekeeping", responses=problems(400, 413, 415), openapi_extra=_takes(_ANY_EDIT))
def make_edit(
    access: Triageable, role: CallersRole, actor: Actor, document: _Document, database: Db
) -> Entry:
    """Make one edit and put it on the record. Sending it again is safe, and answers the same entry.

    The role `triage` may mute and unmute. Every other edit needs `admin`.
    """
    edit = parse_edit(document)
    require_role(role, role_for_edit(edit.action))
    with database.writing() as connection:
        return apply_edit(connection, access, edit, actor)


@router.get("/housekeeping")
def get_housekeeping(access: Readable, database: Db) -> Record:
    """The mutes, exclusions, renames and archived benchmarks that are in force."""
    with database.reading() as connection:
        return Record(entries=in_force(connection, access, datetime.now(UTC)))


@router.get("/housekeeping/record", response_model_exclude=_UNKNOWN_TO_0_1_0)
def get_record(
    access: Readable,
    database: Db,
    last: Annotated[int | None, Query(ge=1, le=1_000_000, description="Only so many of the newest.")] = None,
) -> Record:
    """Every edit, with who made it, when and why."""
    with database.reading() as connection:
        return Record(entries=list_entries(connection, access, last))


@router.get("/tags")
def get_tags(access: Readable, database: Db) -> Tags:
    """The project's tags and their commits."""
    with database.reading() as connection:
        return Tags(tags=list_tags(connection, access))


@router.get("/rules")
def get_rules(access: Readable, database: Db) -> Rules:
    """The project's gating rules."""
    with database.reading() as connection:
        return Rules(rules=project_rules(connection, access))


@router.put("/rules", responses=problems(400, 413, 415), openapi_extra=_takes(_schema(SetRules)))
def replace_rules(access: Administrable, actor: Actor, document: _Document, database: Db) -> Rules:
    """Replace the project's gating rules, and put that on the record."""
    edit = validate(SetRules, document)
    with database.writing() as connection:
        apply_edit(connection, access, edit, actor)
    return Rules(rules=edit.rules)
