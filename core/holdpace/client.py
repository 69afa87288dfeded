"""The REST API, as the commands use it."""

from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import httpx2
from pydantic import BaseModel

from holdpace.errors import HoldpaceError
from holdpace.retrying import retry_context
from holdpace.schema import UploadedRun
from holdpace.settings import Settings, variable
from holdpace.text import one_line

Answer = TypeVar("Answer", bound=BaseModel)
_TRY_AGAIN = {429, 502, 503, 504}


class ClientSettings(Settings):
    url: str | None = None
    token: str | None = None
    project: str | None = None


class _BusyError(Exception):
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
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    @classmethod
    def from_environment(cls) -> Self:
        settings = ClientSettings.load()
        if not (settings.url and settings.token and settings.project):
            unset = [variable(name) for name, value in settings if not value]
            raise HoldpaceError(f"set {' and '.join(unset)} to reach the service")
        return cls(settings.url, settings.token, settings.project)

    def comparison_page(self, run: UploadedRun) -> str:
        query = {"base": run.base_commit, "head": run.commit, "testbed": run.testbed}
        given = {name: value for name, value in query.items() if value}
        return f"{self._url}{self._project_path}/compare?{urlencode(given)}"

    def upload(self, run: UploadedRun) -> bool:
        """Store a run. False if the service already had it."""
        response = self._request("POST", "/runs", content=run.to_json())
        if response.json().get("id") != run.id:
            raise HoldpaceError(f"{self._url} did not confirm the run: is it a holdpace service?")
        return response.status_code == 201

    def get(self, path: str, answer: type[Answer], **params: object) -> Answer:
        given = {name: str(value) for name, value in params.items() if value is not None}
        return answer.model_validate_json(self._request("GET", f"/{path}", params=given).content)

    def send(self, method: str, path: str, body: BaseModel | None, answer: type[Answer]) -> Answer:
        """Only for calls that are safe to repeat."""
        content = body.model_dump_json(exclude_unset=True) if body else None
        return answer.model_validate_json(self._request(method, f"/{path}", content=content).content)

    def _request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        # Repeating is safe: the service stores a run with a known id and content only once.
        address = f"{self._url}/api/v1{self._project_path}{path}"
        try:
            for attempt in retry_context(
                on=(httpx2.TransportError, _BusyError), attempts=5, timeout=120, wait_initial=0.25
            ):
                with attempt:
                    response = httpx2.request(method, address, headers=self._headers, timeout=60, **options)
                    if response.status_code in _TRY_AGAIN:
                        raise _BusyError(f"it answered {response.status_code}")
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, _BusyError) as error:
            raise HoldpaceError(f"cannot reach the service at {self._url}: {error}") from error
        answer = _json_object(response)
        if answer is None:
            raise HoldpaceError(
                f"{self._url} answered {response.status_code} without JSON: is it a holdpace service?"
            )
        if not response.is_success:
            detail = one_line(str(answer.get("detail")), 2000)
            raise HoldpaceError(f"the service answered {response.status_code}: {detail}")
        return response


def _json_object(response: httpx2.Response) -> dict[str, Any] | None:
    try:
        answer = response.json()
    except ValueError:
        return None
    return answer if isinstance(answer, dict) else None
