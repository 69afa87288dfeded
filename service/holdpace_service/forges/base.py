"""What the bot needs of a forge. Every call is made once: trying again is the outbox's business."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from holdpace.api.forges import Diagnosis, ForgeAccess
from holdpace.errors import HoldpaceError

CHECK_NAME = "holdpace"
MOST_TAGS = 1000
# `incomplete` and `cancelled` must never satisfy a required check.
CheckState = Literal["pending", "running", "success", "failure", "incomplete", "cancelled"]


class ForgeError(HoldpaceError):
    """The forge is away or refuses; a write may have succeeded anyway. A rate limit is a TryLaterError."""


class GoneError(ForgeError):
    """The forge says that there is no such thing."""


class BadSignatureError(HoldpaceError):
    pass


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    author: str
    url: str
    state: Literal["open", "closed", "merged"]
    head: str
    branch: str
    # Holds the head in the project's own repository, as `refs/pull/7/head` does.
    ref: str
    # A commit of the target branch, at or after the one where the head left it.
    target: str
    target_branch: str
    # True unless it is certain that only people with write access can move the head.
    from_fork: bool
    merge_commit: str | None


@dataclass(frozen=True)
class Comment:
    """Later comments have higher ids."""

    id: int
    author: str
    author_id: int
    body: str
    # Written by the account or App that this connection acts as.
    is_ours: bool


@dataclass(frozen=True)
class BranchCommit:
    id: str
    parents: list[str]


@dataclass(frozen=True)
class MergeGroup:
    """What a merge queue or train is about to land."""

    head: str
    base: str
    ref: str
    pull_request: int | None
    target_branch: str


@dataclass(frozen=True)
class Check:
    state: CheckState
    # One line without users' text. The forge cuts it to its own limit.
    title: str
    # Markdown of at most 60,000 bytes, for a forge that can show it.
    report: str
    url: str
    # A pull request's or merge group's `ref`, or else the branch, for a forge that files statuses by it.
    ref: str


@dataclass(frozen=True)
class Webhook:
    """What to read again. Nothing else in a payload is believed, so their order cannot matter."""

    id: str
    pull_request: int | None = None
    branch: str | None = None
    tags: bool = False
    merge_queue: bool = False


class Forge(ABC):
    def __init__(self, access: ForgeAccess) -> None:
        self.access = access
        self.web_url = f"{access.url.rstrip('/')}/{quote(access.repository)}"

    @property
    def webhook_secret(self) -> str:
        if not self.access.webhook_secret:
            raise ForgeError("a webhook needs a webhook secret, and this connection has none")
        return self.access.webhook_secret

    @abstractmethod
    def read_webhook(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        """Checks the signature before it parses, and calls nobody. Header names are in lower case."""

    def clone_url(self) -> str:
        """Over HTTP, without credentials. Calls nobody."""
        return f"{self.web_url}.git"

    @abstractmethod
    def commit_url(self, commit: str) -> str:
        """The commit's web page. Calls nobody."""

    @abstractmethod
    def pull_request(self, number: int) -> PullRequest: ...

    @abstractmethod
    def open_pull_requests(self) -> dict[int, str]:
        """For each, a mark that changes with its head, its target branch or its comments."""

    @abstractmethod
    def pull_request_of(self, commit: str) -> int | None:
        """The merged pull request that brought a commit to the default branch."""

    @abstractmethod
    def commits(self, branch: str) -> Iterator[BranchCommit]:
        """The tip first. Further pages are fetched as they are needed."""

    @abstractmethod
    def tags(self) -> dict[str, str]:
        """The commit of each tag; the newest thousand at most."""

    @abstractmethod
    def merge_groups(self) -> list[MergeGroup]:
        """Those now waiting to land, on any branch."""

    @abstractmethod
    def comments(self, number: int) -> list[Comment]:
        """All that people or bots wrote, oldest first."""

    @abstractmethod
    def create_comment(self, number: int, body: str) -> int: ...

    @abstractmethod
    def edit_comment(self, number: int, comment: int, body: str) -> None: ...

    @abstractmethod
    def delete_comment(self, number: int, comment: int) -> None: ...

    @abstractmethod
    def may_write(self, comment: Comment) -> bool:
        """Whether its author may push to the repository."""

    @abstractmethod
    def set_check(self, commit: str, check: Check) -> None:
        """Safe to repeat, and from any state to any other."""

    @abstractmethod
    def install_webhook(self, url: str) -> None:
        """Add the repository's webhook to `url`, or bring it up to date."""

    @abstractmethod
    def diagnose(self, webhook_url: str | None) -> list[Diagnosis]:
        """The credentials, their permissions and the webhook. It writes nothing and raises nothing."""
