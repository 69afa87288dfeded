"""The security headers."""

from fastapi.testclient import TestClient

from holdpace.limits import Limits
from holdpace_service.app import create_app
from holdpace_service.settings import ServiceSettings
from tests.service.guards.routes import routes_of


def test_every_answer_has_the_security_headers(stocked):
    app = stocked.api.app
    routes = routes_of(app)
    app.get("/fault")(lambda: 1 / 0)
    with TestClient(app, raise_server_exceptions=False, follow_redirects=False) as http:
        answers = [
            route.call(http, stocked, headers=who)
            for route in routes
            for who in ({}, stocked.tokens["admin"])
        ]
        answers += [http.get("/fault"), http.get("/absent"), http.get("/healthz/"), http.patch("/healthz")]
    assert {answer.status_code for answer in answers} >= {200, 401, 404, 405, 422, 500}
    for answer in answers:
        headers, policy = answer.headers, answer.headers["Content-Security-Policy"]
        assert (headers["X-Content-Type-Options"], headers["X-Frame-Options"]) == ("nosniff", "DENY")
        assert headers["Strict-Transport-Security"] == "max-age=31536000"
        assert headers["Referrer-Policy"] in ("no-referrer", "same-origin")
        assert "Access-Control-Allow-Origin" not in headers
        assert headers["Cache-Control"] == "no-store" or answer.url.path.startswith("/static/"), answer.url
        is_page = headers.get("Content-Type", "").startswith("text/html")
        assert policy.startswith("default-src 'self';" if is_page else "default-src 'none';"), answer.url
        assert (policy.count("frame-ancestors 'none'"), "unsafe" in policy) == (1, False)


def test_no_hsts_without_https(sqlite_api):
    app = create_app(sqlite_api.database, Limits(), ServiceSettings(public_url="http://perf.example"))
    assert "Strict-Transport-Security" not in TestClient(app).get("/healthz").headers
