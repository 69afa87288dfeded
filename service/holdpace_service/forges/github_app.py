"""Authentication as a GitHub App: its private key gets a token that lasts an hour, for one repository."""

import threading
import time
from collections.abc import Mapping
from urllib.parse import quote

from pydantic import AwareDatetime, BaseModel, Field

from holdpace.api.forges import ForgeAccess
from holdpace_service.forges.api import Api
from holdpace_service.forges.base import ForgeError, GoneError
from holdpace_service.forges.field_types import Identified, Text

_RENEW_SECONDS_EARLY = 300


class Installation(Identified):
    app_slug: Text
    permissions: dict[str, str]


class _Token(BaseModel):
    token: str = Field(pattern="^[!-~]+$", repr=False)
    expires_at: AwareDatetime


class App:
    """Holds an App's installation token, and renews it before it expires."""

    def __init__(self, access: ForgeAccess, root: str, headers: Mapping[str, str]) -> None:
        self._access = access
        self._api = Api(
            root,
            lambda: {**headers, "Authorization": f"Bearer {self._signed_jwt()}"},
            account=f"App {access.app_id}",
            permission_hint="check that the App's installation is not suspended",
            secrets=[],
        )
        self._renewing = threading.Lock()
        self._held: tuple[Installation, _Token] | None = None

    def token(self) -> str:
        return self._current()[1].token

    def login(self) -> str:
        return f"{self._current()[0].app_slug}[bot]"

    def forget_token(self) -> None:
        self._held = None

    def installation(self) -> Installation:
        try:
            return self._api.get(f"/repos/{quote(self._access.repository)}/installation", Installation)
        except GoneError as error:
            # Not a GoneError, which callers take to mean that their comment or pull request is gone.
            raise ForgeError(
                f"install App {self._access.app_id} on {self._access.repository}: {error}"
            ) from None

    def _current(self) -> tuple[Installation, _Token]:
        with self._renewing:
            held = self._held
            if held is None or held[1].expires_at.timestamp() - time.time() < _RENEW_SECONDS_EARLY:
                installation = self.installation()
                held = self._held = installation, self._new_token(installation)
            return held

    def _new_token(self, installation: Installation) -> _Token:
        only = {"repositories": [self._access.repository.rpartition("/")[2]]}
        try:
            return self._api.create(f"/app/installations/{installation.id}/access_tokens", only, _Token)
        except GoneError as error:
            raise ForgeError(f"the App's installation is gone: {error}") from None

    def _signed_jwt(self) -> str:
        # Slow to import, and only an App needs them.
        import jwt
        from cryptography.exceptions import UnsupportedAlgorithm

        # A minute inside GitHub's bounds at both ends, since clocks differ.
        now = int(time.time())
        claim = {"iss": str(self._access.app_id), "iat": now - 60, "exp": now + 540}
        try:
            return jwt.encode(claim, self._access.private_key or "", "RS256")
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError, UnsupportedAlgorithm):
            raise ForgeError(
                "the App's private key is not an RSA private key in PEM without a password"
            ) from None
