"""The REST API, as the commands use it."""

import gzip
import time
import weakref
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import httpx2
from pydantic import BaseModel, ValidationError

from holdpace.api.transfer import JSON_LINES
from holdpace.errors import HoldpaceError
from holdpace.retries import retry_context
from holdpace.schema import UploadedRun
from holdpace.settings import Settings, variable
from holdpace.text import one_line
from holdpace.validation import describe

Answer = TypeVar("Answer", bound=BaseModel)
_TRY_AGAIN = {429, 502, 503, 504}
_LONGEST_WAIT_SECONDS = 120


class ClientSettings(Settings):
    url: str | None = None
    token: str | None = None
    project: str | None = None


class _BusyError(HoldpaceError):
    """An answer that may be different in a moment."""


class Client:
    def __init__(self, url: str, token: str, project: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise HoldpaceError(f"{variable('url')} must start with http:// or https:// (got {url!r})")
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise HoldpaceError(f"{variable('token')} holds characters that no token has")
        self._url = url.strip().rstrip("/")
        self._project_path = f"/projects/{quote(project, safe='', errors='replace')}"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._http = httpx2.Client(headers=headers, timeout=60)
        weakref.finalize(self, self._http.close)

    @classmethod
    def from_environment(cls) -> Self:
        settings = ClientSettings.load()
        if not (settings.url and settings.token and settings.project):
            unset = [variable(name) for name, value in settings if not value]
            raise HoldpaceError(f"set {' and '.join(unset)} to reach the service")
        return cls(settings.url, settings.token, settings.project)

    def comparison_page(self, **selection: object) -> str:
        return f"{self._url}{self._project_path}/compare?{urlencode(_query(selection))}"

    def upload(self, run: UploadedRun) -> bool:
        """Store a run. False if the service already had it."""
        response = self._request("POST", "/runs", **_compressed(run.to_json().encode()))
        if response.json().get("id") != run.id:
            raise HoldpaceError(f"{self._url} did not confirm the run: is it a holdpace service?")
        return response.status_code == 201

    def upload_trace(self, run_id: str, trace: str) -> None:
        self._request("PUT", "/trace", params={"run": run_id}, **_compressed(trace.encode()))

    def get(self, path: str, answer: type[Answer], **params: object) -> Answer:
        return self._read(self._request("GET", f"/{path}", params=_query(params)), answer)

    def send(self, method: str, path: str, body: BaseModel | None, answer: type[Answer]) -> Answer:
        """Only for calls that are safe to repeat."""
        content = body.model_dump_json(exclude_unset=True) if body else None
        return self._read(self._request(method, f"/{path}", content=content), answer)

    def send_lines(self, path: str, lines: bytes, answer: type[Answer]) -> Answer:
        """JSON Lines, for a call that is safe to repeat."""
        return self._read(self._request("POST", f"/{path}", **_compressed(lines, JSON_LINES)), answer)

    def download(self, path: str, **params: object) -> Iterator[bytes]:
        """An answer of any size, piece by piece."""
        with closing(self._answer("GET", f"/{path}", stream=True, params=_query(params))) as response:
            try:
                if not response.is_success:
                    response.read()
                    self._require_success(response)
                yield from response.iter_bytes()
            except httpx2.HTTPError as error:
                raise HoldpaceError(f"the answer of {self._url} broke off: {error}") from error

    def _request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        response = self._answer(method, path, stream=False, **options)
        self._require_success(response)
        return response

    def _answer(self, method: str, path: str, *, stream: bool, **options: Any) -> httpx2.Response:
        # Repeating is safe: the service stores a run with a known id and content only once.
        address, asked_to_wait = f"{self._url}/api/v1{self._project_path}{path}", 0
        try:
            for attempt in retry_context(
                on=(httpx2.TransportError, _BusyError), attempts=5, timeout=300, wait_initial=0.25
            ):
                with attempt:
                    time.sleep(asked_to_wait)
                    asked_to_wait = 0
                    response = self._http.send(
                        self._http.build_request(method, address, **options), stream=stream
                    )
                    if response.status_code in _TRY_AGAIN:
                        with closing(response):
                            response.read()
                        asked_to_wait = _retry_after(response)
                        raise _BusyError(describe_failure(self._url, response))
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise HoldpaceError(f"cannot reach the service at {self._url}: {error}") from error
        return response

    def _require_success(self, response: httpx2.Response) -> None:
        answer = _json_object(response)
        if answer is None:
            cause = "a proxy's limit on bodies is too low" if response.status_code == 413 else None
            raise HoldpaceError(
                f"{self._url} answered {response.status_code} without JSON: "
                f"{cause or 'is it a holdpace service?'}"
            )
        if not response.is_success:
            detail = one_line(str(answer.get("detail")), 2000)
            raise HoldpaceError(f"the service answered {response.status_code}: {detail}")

    def _read(self, response: httpx2.Response, answer: type[Answer]) -> Answer:
        try:
            return answer.model_validate_json(response.content)
        except ValidationError as error:
            raise HoldpaceError(
                f"the answer of {self._url} cannot be read ({describe(error.errors())}): "
                "is it a holdpace service of this version?"
            ) from None


def describe_failure(url: str, response: httpx2.Response) -> str:
    """With the service's own words. A proxy's error page has none."""
    detail = (_json_object(response) or {}).get("detail")
    cause = f": {one_line(str(detail), 2000)}" if detail else ""
    return f"the service at {url} answered {response.status_code}{cause}"


def _compressed(body: bytes, media_type: str = "application/json") -> dict[str, Any]:
    headers = {"Content-Type": media_type, "Content-Encoding": "gzip"}
    return {"content": gzip.compress(body, compresslevel=3), "headers": headers}


def _query(params: dict[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in params.items() if value is not None}


def _retry_after(response: httpx2.Response) -> int:
    seconds = response.headers.get("Retry-After", "")
    return min(int(seconds[:9]), _LONGEST_WAIT_SECONDS) if seconds.isdecimal() else 0


def _json_object(response: httpx2.Response) -> dict[str, Any] | None:
    try:
        answer = response.json()
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None
