"""The agent's calls to the service. Each is tried once: the agent has its own pace for trying again."""

from typing import TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, ValidationError

from holdpace.client import Client, ClientSettings, describe_failure
from holdpace.errors import HoldpaceError
from holdpace.text import one_line

Answer = TypeVar("Answer", bound=BaseModel)
_TRY_AGAIN = {408, 429}
_SLOWEST_BYTES_A_SECOND = 100_000


class UnreachableError(HoldpaceError):
    """The service, or the way to it, is down. `status` is None if nothing answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class StrangerError(UnreachableError):
    """Something else answered: a wrong address, or a proxy that has lost the service."""


class RefusedError(HoldpaceError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"the service answered {status}: {detail}")
        self.status = status


class Service:
    def __init__(self, timeout: float = 15) -> None:
        # The client's errors name the setting that is absent or malformed.
        Client.from_environment()
        settings = ClientSettings.load()
        self.url, self.project = (settings.url or "").strip().rstrip("/"), settings.project or ""
        self._root = f"{self.url}/api/v1/projects/{quote(self.project, safe='', errors='replace')}"
        token = (settings.token or "").strip()
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        )
        self._timeout = timeout

    def ask(self, path: str, answer: type[Answer], body: BaseModel | None = None) -> Answer:
        content = self.call(path, body.model_dump_json().encode() if body else None)
        try:
            return answer.model_validate_json(content)
        except ValidationError:
            raise StrangerError(
                f"{self.url} gave an answer that this version of holdpace cannot read"
            ) from None

    def call(self, path: str, body: bytes | None) -> bytes:
        """A POST, or without a body a GET."""
        timeout = self._timeout + len(body or b"") / _SLOWEST_BYTES_A_SECOND
        method = "GET" if body is None else "POST"
        try:
            response = self._http.request(method, f"{self._root}/{path}", content=body, timeout=timeout)
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise HoldpaceError(f"HOLDPACE_URL is not an address: {error}") from error
        except httpx2.HTTPError as error:
            raise UnreachableError(f"cannot reach the service at {self.url}: {error}") from error
        status = response.status_code
        if status >= 500 or status in _TRY_AGAIN:
            raise UnreachableError(describe_failure(self.url, response), status)
        try:
            answer = response.json()
        except ValueError:
            if status == 413:
                raise RefusedError(status, "too large for a proxy before the service") from None
            raise StrangerError(
                f"{self.url} answered {status} without JSON: is it a holdpace service?"
            ) from None
        if not response.is_success:
            raise RefusedError(
                status, one_line(str(answer.get("detail") if isinstance(answer, dict) else answer), 2000)
            )
        return response.content
