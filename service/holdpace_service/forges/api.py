"""Calls to a forge's REST API: made once, bounded in time and size, and only ever to its own address."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import httpx2
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from holdpace.text import one_line
from holdpace_service.forges.base import ForgeError, GoneError
from holdpace_service.forges.rate_limits import RateLimit, seconds_to_wait

Shape = TypeVar("Shape")
_SILENCE_SECONDS = 10
_ANSWER_SECONDS = 30
# Or the tasks of one silent forge would take all of the outbox's threads from other projects.
_PAUSE_AFTER_SILENCE = 30
_MOST_BYTES = 32 << 20
_MOST_PAGES = 100
_MOST_LISTED_BYTES = 128 << 20
_MOST_REMEMBERED_BYTES = 8 << 20


class RefusedError(ForgeError):
    """The forge answered, and not with a success."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class _Answer:
    body: bytes
    etag: str | None
    next_query: str | None


def segment(name: str) -> str:
    """A name as one part of a path."""
    if not name.strip("."):
        raise GoneError(f"no forge knows the name {name!r}")
    return quote(name, safe="", errors="replace")


class Api:
    """`grant` says what the credentials need. `account` tells whose rate limit the calls count against."""

    def __init__(
        self,
        root: str,
        headers: Callable[[], Mapping[str, str]],
        *,
        account: str,
        grant: str,
        secrets: Sequence[str | None],
        conditional: bool = False,
        on_unauthorized: Callable[[], None] = lambda: None,
    ) -> None:
        self._root, self._headers, self._grant, self._secrets = root, headers, grant, secrets
        self._conditional, self._on_unauthorized = conditional, on_unauthorized
        self._limit = RateLimit(root, account)
        self._remembered: OrderedDict[str, _Answer] = OrderedDict()
        self._remembering = threading.Lock()

    def get(self, path: str, shape: type[Shape], **query: object) -> Shape:
        return self._parse(self._call("GET", path, urlencode(query, doseq=True)), path, shape)

    def each(self, path: str, shape: type[Shape], **query: object) -> Iterator[Shape]:
        """A list, page by page. One that is too long is an error: a part must not pass for the whole."""
        following: str | None = urlencode(query)
        pages = size = 0
        while following is not None:
            if pages == _MOST_PAGES or size > _MOST_LISTED_BYTES:
                raise ForgeError(
                    f"the list at {self._root}{path} is too long: it goes on after {pages} pages"
                )
            answer = self._call("GET", path, following)
            yield from self._parse(answer, path, list[shape])  # type: ignore[valid-type]
            following, pages, size = answer.next_query, pages + 1, size + len(answer.body)

    def create(self, path: str, body: Mapping[str, object], shape: type[Shape]) -> Shape:
        return self._parse(self._call("POST", path, body=body), path, shape)

    def delete(self, path: str) -> None:
        self._call("DELETE", path)

    def change(self, method: str, path: str, body: Mapping[str, object]) -> None:
        # Whatever else answers 200, such as a proxy's sign-in page, has not made the change.
        self._parse(self._call(method, path, body=body), path, dict[str, Any])

    def _call(self, method: str, path: str, query: str = "", body: object = None) -> _Answer:
        self._limit.check()
        address = f"{self._root}{path}{'?' if query else ''}{query}"
        credentials = self._headers()
        known = self._remembered.get(address) if method == "GET" else None
        headers = {**credentials, **({"If-None-Match": known.etag} if known and known.etag else {})}
        secrets = [*self._secrets, *credentials.get("Authorization", "").split()[1:]]
        call = f"{method} {self._root}{path}"
        try:
            with _client().stream(method, address, headers=headers, json=body) as response:
                content = _read(response, call)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            if isinstance(error, httpx2.TimeoutException):
                self._limit.begin(_PAUSE_AFTER_SILENCE, "did not answer in time")
            cause = _without(secrets, str(error) or type(error).__name__)
            raise ForgeError(f"no answer to {call}: {cause}") from None
        if known and response.status_code == 304:
            return known
        if not response.is_success:
            raise self._refusal(response, call, _without(secrets, _message(content)))
        answer = _Answer(content, response.headers.get("etag"), _next_query(response, query))
        if self._conditional and method == "GET" and answer.etag:
            self._remember(address, answer)
        return answer

    def _refusal(self, response: httpx2.Response, call: str, message: str) -> Exception:
        status = response.status_code
        if seconds := seconds_to_wait(status, response.headers, message):
            return self._limit.begin(seconds)
        said = f"{call} answered {status}" + (f" ({message})" if message else "")
        if status in (404, 410):
            return GoneError(said)
        if status == 401:
            self._on_unauthorized()
            said += ": the credentials are wrong or have expired"
        elif status == 403:
            said += f": {self._grant}"
        elif 300 <= status < 400:
            said += ": redirects are not followed; connect with the present address and repository name"
        return RefusedError(said, status)

    def _remember(self, address: str, answer: _Answer) -> None:
        with self._remembering:
            self._remembered[address] = answer
            self._remembered.move_to_end(address)
            size = sum(len(key) + len(kept.body) for key, kept in self._remembered.items())
            while size > _MOST_REMEMBERED_BYTES:
                key, dropped = self._remembered.popitem(last=False)
                size -= len(key) + len(dropped.body)

    def _parse(self, answer: _Answer, path: str, shape: type[Shape]) -> Shape:
        try:
            parsed: Shape = _adapter(shape).validate_json(answer.body)  # type: ignore[arg-type]
        except ValidationError as error:
            # The values stay out of the message: one of them may be a token.
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the body"
            fault = one_line(f"{where}: {first['msg']}")
            raise ForgeError(f"{self._root}{path} gave an answer of an unexpected shape: {fault}") from None
        return parsed


@cache
def _client() -> httpx2.Client:
    """All projects share its connections, so it must keep no cookies."""
    return httpx2.Client(
        timeout=_SILENCE_SECONDS,
        follow_redirects=False,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        headers={"User-Agent": "holdpace", "Accept": "application/json"},
    )


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _read(response: httpx2.Response, call: str) -> bytes:
    content, deadline = bytearray(), time.monotonic() + _ANSWER_SECONDS
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > _MOST_BYTES:
            raise ForgeError(f"the answer to {call} is larger than {_MOST_BYTES >> 20} MiB")
        if time.monotonic() > deadline:
            raise ForgeError(f"the answer to {call} took more than {_ANSWER_SECONDS} s")
    return bytes(content)


def _next_query(response: httpx2.Response, query: str) -> str | None:
    """Only a link's query is used. Its host is wrong behind a proxy, and the token must go nowhere else."""
    if link := response.links.get("next"):
        return link["url"].partition("?")[2]
    page = response.headers.get("x-next-page")
    return str(httpx2.QueryParams(query).set("page", page)) if page else None


def _message(content: bytes) -> str:
    try:
        answer = from_json(content)
    except ValueError:
        return ""
    fields = ("message", "error", "error_description", "errors") if isinstance(answer, dict) else ()
    return "; ".join(str(answer[field]) for field in fields if answer.get(field))


def _without(secrets: Sequence[str | None], text: str) -> str:
    for secret in filter(None, secrets):
        text = text.replace(secret, "[secret]")
    return one_line(text)
