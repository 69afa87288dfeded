"""Alerts and their channels, as the service and the commands speak of them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from holdpace.comparison.table import Outcome
from holdpace.params import params_key, params_text
from holdpace.schema import Better, BoundedName, CommitId, Moment, Name, ParamValue, Status, Strict

AlertState = Literal["new", "confirmed", "accepted", "noise", "fixed"]
OPEN_STATES: tuple[AlertState, ...] = ("new", "confirmed")
# How far the service's own measuring has got. `waiting` is for an agent.
Inquiry = Literal["waiting", "pairing", "bisecting", "ended"]
Prose = Annotated[str, Field(max_length=10_000)]


class Range(Strict):
    good: CommitId = Field(description="The last commit that was measured before the change.")
    bad: CommitId = Field(description="The first that was measured with it.")
    good_at: Moment
    bad_at: Moment
    doubt: int = Field(0, ge=0, le=1000, description="By how many measured commits noise may have moved it.")


class AlertRow(Range):
    """A series that moved, or a case that began to fail."""

    kind: Literal["step", "drift", "failure"]
    testbed: Name
    benchmark: Name
    params: dict[Name, ParamValue]
    metric: Name | None = None
    unit: Prose | None = None
    better: Better | None = None
    status: Status | None = Field(None, description="How the case fails.")
    before: float | None = None
    after: float | None = None
    change: float | None = Field(None, description="after / before - 1")
    low: float | None = Field(None, description="The lower end of the interval of the change.")
    high: float | None = Field(None, description="The upper end.")
    points: int = Field(description="How many points of the history show it.")
    surely_good: CommitId = Field(description="`good`, moved back by `doubt`.")
    surely_bad: CommitId = Field(description="`bad`, moved on by `doubt`.")
    environment: Prose | None = Field(None, description="What changed in the environment there.")
    paired: Outcome | None = Field(None, description="What pairs said of it.")
    paired_change: float | None = None
    now: float | None = Field(None, description="The level of the last points, while the alert is open.")
    recovered: CommitId | None = Field(None, description="The commit at which it was seen to be back.")

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.testbed, self.benchmark, params_key(self.params), self.metric or ""

    @property
    def label(self) -> str:
        return f"{self.benchmark} {params_text(self.params)}".rstrip()


class AlertEvent(Strict):
    at: Moment
    by: Name | None = Field(description="Null for the service itself.")
    state: AlertState | None = Field(description="Null if the state stayed as it was.")
    reason: Prose
    job: int | None = None


class Alert(Range):
    """In `title`, `next_step`, `environment` and the service's reasons, users' text stands in JSON quotes."""

    number: int
    state: AlertState
    title: str
    next_step: str
    decision: AlertEvent = Field(description="The event that set the state.")
    found_at: Moment
    historic: bool = Field(description="It was old when it was found, so it got no notification and no job.")
    inquiry: Inquiry
    culprits: list[CommitId] = Field(description="From a bisection: one commit, or a range.")
    pull_request: int | None
    environment: str | None = Field(description="What changed in the environment there.")
    testbeds: list[str]
    worst: AlertRow
    row_count: int
    recovered_count: int


class AlertDetail(Alert):
    rows: list[AlertRow] = Field(description="The worst first.")
    events: list[AlertEvent] = Field(description="Oldest first.")


class Alerts(BaseModel):
    alerts: list[Alert] = Field(description="The last to be found first.")
    total: int = Field(description="On all pages.")


class Decision(Strict):
    state: AlertState = Field(description="`new` reopens.")
    reason: BoundedName


class AcceptedRegression(BaseModel):
    commit: str
    alert: int | None
    pull_request: int | None
    title: str
    by: str
    at: datetime
    reason: str


class NewChannel(Strict):
    """One of the two. The URL never comes out again."""

    webhook: str | None = Field(None, repr=False, description="A Slack-style webhook's URL.")
    email: str | None = Field(None, description="One address.")


class Channel(BaseModel):
    name: str
    kind: Literal["webhook", "email"]
    target: str = Field(description="The address, or only the webhook's host.")
    waiting: int = Field(description="Open alerts that it has not been told of yet.")
    last_sent_at: datetime | None
    error: str | None = Field(description="Why the last attempt failed.")


class Channels(BaseModel):
    channels: list[Channel]
