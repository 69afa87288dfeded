"""The security headers of every answer."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_ALWAYS = {
    b"cache-control": b"no-store",
    b"content-security-policy": (
        b"default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    b"cross-origin-resource-policy": b"same-origin",
    b"permissions-policy": b"camera=(), geolocation=(), microphone=()",
    b"referrer-policy": b"no-referrer",
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
}
# Browsers follow these only over TLS. Subdomains are left out: they may not be the service's.
_OVER_TLS = {b"strict-transport-security": b"max-age=31536000", b"cross-origin-opener-policy": b"same-origin"}


def with_security_headers(app: ASGIApp, public_url: str) -> ASGIApp:
    """Wrap an application so that its answers get the headers. A route's own value stays."""
    defaults = _ALWAYS | (_OVER_TLS if public_url.startswith("https:") else {})

    async def secured(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                present = list(message.get("headers", ()))
                given = {name.lower() for name, _ in present}
                missing = [(name, value) for name, value in defaults.items() if name not in given]
                message["headers"] = present + missing
            await send(message)

        await app(scope, receive, send_secured)

    return secured
