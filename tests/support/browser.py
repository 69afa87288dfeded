"""Browsers: real Chromium, and a plain client that keeps cookies and sends forms."""

import html
import re

from fastapi.testclient import TestClient


def secret_of(headers):
    return headers["Authorization"].removeprefix("Bearer ")


class Visitor(TestClient):
    """`root` is the path prefix."""

    def __init__(self, app, root="", origin="https://perf.example"):
        super().__init__(app, base_url=origin, root_path=root, follow_redirects=False)
        self.root = root

    def hidden_fields(self, path):
        found = re.findall(r'type="hidden" name="(csrf|next)" value="([^"]*)"', self.get(path).text)
        return {name: html.unescape(value) for name, value in found}

    def submit(self, action, **fields):
        """Send a form as one of the service's pages would."""
        return self.post(action, data=self.hidden_fields(f"{self.root}/sign-in") | fields)

    def sign_in(self, headers, **fields):
        return self.submit(f"{self.root}/sign-in", token=secret_of(headers), **fields)
