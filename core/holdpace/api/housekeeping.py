"""The API's models of housekeeping: the edits that can be made to a project, and the record of them."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, Field, model_validator

from holdpace.errors import HoldpaceError, suggest
from holdpace.schema import BoundedName, CommitId, Moment, Name, Rule, Strict
from holdpace.text import count, one_line
from holdpace.validation import validate

_LONGEST_PATTERN = 1000


class _MutedCases(Strict):
    """The cases that a mute covers."""

    match: BoundedName = Field(description="A benchmark and `param=value` words, which may hold `*` and `?`.")
    testbed: BoundedName | None = Field(default=None, description="Default: every testbed.")


class Mute(_MutedCases):
    """Show the cases and let them decide nothing, for a time. It replaces a mute of the same cases."""

    action: Literal["mute"] = "mute"
    until: Moment
    reason: BoundedName


class Unmute(_MutedCases):
    """End a mute early."""

    action: Literal["unmute"] = "unmute"
    reason: BoundedName | None = None


class Exclude(Strict):
    """Leave a run out of history and comparisons. It stays stored."""

    action: Literal["exclude"] = "exclude"
    run: Name
    reason: BoundedName


class Include(Strict):
    """Bring an excluded run back."""

    action: Literal["include"] = "include"
    run: Name
    reason: BoundedName | None = None


class Rename(Strict):
    """Give a benchmark another name, with its history."""

    action: Literal["rename"] = "rename"
    benchmark: Name
    to: BoundedName
    merge: bool = Field(default=False, description="Needed where `to` has results of its own.")
    reason: BoundedName | None = None

    @model_validator(mode="after")
    def _changes_the_name(self) -> Self:
        if self.benchmark == self.to:
            raise ValueError("to: must differ from benchmark")
        return self


class Archive(Strict):
    """Keep a benchmark's history and let it decide nothing, with no expiry."""

    action: Literal["archive"] = "archive"
    benchmark: Name
    reason: BoundedName


class Unarchive(Strict):
    """Let an archived benchmark decide verdicts again."""

    action: Literal["unarchive"] = "unarchive"
    benchmark: Name
    reason: BoundedName | None = None


class SetTag(Strict):
    """Give a commit a name to compare against."""

    action: Literal["tag"] = "tag"
    name: BoundedName
    commit: CommitId
    reason: BoundedName | None = None


class Untag(Strict):
    """Remove a tag."""

    action: Literal["untag"] = "untag"
    name: BoundedName
    reason: BoundedName | None = None


class SetRules(Strict):
    """Replace the project's gating rules, which apply after those of the base's suite."""

    action: Literal["rules"] = "rules"
    rules: list[Rule] = Field(max_length=100)
    reason: BoundedName | None = None

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if any(len(rule.match) > _LONGEST_PATTERN for rule in self.rules):
            raise ValueError(f"rules: a match has more than the limit of {_LONGEST_PATTERN:,} characters")
        return self


Edit = Mute | Unmute | Exclude | Include | Rename | Archive | Unarchive | SetTag | Untag | SetRules
EDITS: dict[str, type[Edit]] = {kind.model_fields["action"].default: kind for kind in get_args(Edit)}


class Entry(Strict):
    """One edit on the record."""

    at: Moment
    by: Name
    edit: Annotated[Edit, Field(discriminator="action")]

    def __str__(self) -> str:
        why = f": {self.edit.reason}" if self.edit.reason else ""
        return one_line(f"{self.at:%Y-%m-%d %H:%M} UTC  {self.by} {describe_edit(self.edit)}{why}", 2000)


class Record(BaseModel):
    """The edits that have been made to a project."""

    entries: list[Entry] = Field(description="The edits, oldest first.")


class Tag(BaseModel):
    """A name for a commit."""

    name: str
    commit: str
    reference: str = Field(description="How to name it as `base` or `head`.")


class Tags(BaseModel):
    tags: list[Tag] = Field(description="The tags, most recently set first.")


def parse_edit(data: Any) -> Edit:
    """Read an edit from JSON or a form's fields. An error names the field."""
    action = data.get("action") if isinstance(data, dict) else None
    if not isinstance(action, str) or action not in EDITS:
        raise HoldpaceError(f"action: is missing or unknown; {suggest(str(action), EDITS)}")
    return validate(EDITS[action], data)


def describe_edit(edit: Edit) -> str:
    """What an edit did, in words that follow the name of who made it."""
    match edit:
        case Mute() | Unmute():
            where = f" on {edit.testbed!r}" if edit.testbed else ""
            until = f" until {edit.until:%Y-%m-%d %H:%M} UTC" if isinstance(edit, Mute) else ""
            return f"{edit.action}d {edit.match!r}{where}{until}"
        case Exclude() | Include():
            return f"{edit.action}d the run {edit.run!r}"
        case Rename(merge=True):
            return f"merged {edit.benchmark!r} into {edit.to!r}"
        case Rename():
            return f"renamed {edit.benchmark!r} to {edit.to!r}"
        case Archive() | Unarchive():
            return f"{edit.action}d {edit.benchmark!r}"
        case SetTag():
            return f"tagged {edit.commit[:12]} as {edit.name!r}"
        case Untag():
            return f"removed the tag {edit.name!r}"
        case SetRules():
            return f"set {count(len(edit.rules), 'gating rule')}"
