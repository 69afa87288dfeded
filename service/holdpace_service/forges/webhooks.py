"""What the forges' webhooks have in common: checking the signature, and identifying a delivery."""

import base64
import binascii
import hashlib
import hmac
import re
from collections.abc import Mapping

from holdpace_service.forges.base import BadSignatureError, Webhook

SIGNING_PREFIX = "whsec_"


def check_hub_signature(secret: str | None, headers: Mapping[str, str], body: bytes) -> None:
    """Check the HMAC with which GitHub and Gitea sign a webhook."""
    digest = hmac.new(_required(secret).encode(), body, "sha256").hexdigest()
    _check(f"sha256={digest}", [headers.get("x-hub-signature-256", "")], "X-Hub-Signature-256")


def check_gitlab_secret(secret: str | None, headers: Mapping[str, str], body: bytes) -> None:
    """Check a GitLab webhook's secret.

    A signing token signs the body, as the Standard Webhooks specification says. Any other secret is sent as
    it is.
    """
    secret = _required(secret)
    if not (secret.startswith(SIGNING_PREFIX) and "webhook-signature" in headers):
        _check(secret, [headers.get("x-gitlab-token", "")], "X-Gitlab-Token")
        return
    try:
        key = base64.b64decode(secret.removeprefix(SIGNING_PREFIX), validate=True)
    except binascii.Error:
        raise BadSignatureError(f"the webhook secret is not base64 after {SIGNING_PREFIX}") from None
    prefix = f"{headers.get('webhook-id', '')}.{headers.get('webhook-timestamp', '')}."
    digest = base64.b64encode(hmac.digest(key, prefix.encode(errors="replace") + body, "sha256"))
    _check(f"v1,{digest.decode()}", headers["webhook-signature"].split(), "webhook-signature")


def delivery_id(given: str | None, body: bytes) -> str:
    """Identify a delivery by the forge's id, or by the body's hash if that id is missing or odd."""
    return given if given and re.fullmatch(r"[!-~]{1,64}", given) else hashlib.sha256(body).hexdigest()


def pushed(delivery: str, ref: str) -> Webhook:
    """Describe a push to `ref`: of a branch, of a tag, or of neither."""
    if ref.startswith("refs/heads/"):
        return Webhook(delivery, branch=ref.removeprefix("refs/heads/"))
    return Webhook(delivery, tags=ref.startswith("refs/tags/"))


def _required(secret: str | None) -> str:
    if not secret:
        raise BadSignatureError("this connection has no webhook secret, so it takes no webhooks")
    return secret


def _check(expected: str, given: list[str], header: str) -> None:
    if not any(hmac.compare_digest(expected.encode(), one.encode(errors="replace")) for one in given):
        raise BadSignatureError(f"{header} is missing or does not match the webhook secret")
