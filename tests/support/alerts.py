"""A default branch that grows commit by commit, in the project of the `api` fixture."""

import random
from datetime import UTC, datetime, timedelta

from tests.support.history import sha, store
from tests.support.runs import run

GOOD = {"resnet": 1000, "bert": 500, "llama": 50}
SLOW = GOOD | {"resnet": 900}


def states(branch):
    return [(alert["bad"], alert["state"]) for alert in branch.alerts()]


class Branch:
    def __init__(self, api, age=timedelta(days=1)):
        self.api, self.length, self.names = api, 0, {}
        self._start, self._random = datetime.now(UTC) - age, random.Random(7)
        self._admin = api.token("admin")

    def run(self, number, levels, testbed="gpu", noise=0.002, **more):
        """`levels` gives each benchmark's rate, or its status."""
        values = {
            name: level if isinstance(level, str) else level * self._random.gauss(1, noise)
            for name, level in levels.items()
        }
        return run(
            self.commit(number),
            values,
            id=f"{testbed}-{number}",
            testbed=testbed,
            parents=[self.commit(number - 1)],
            committed_at=(self._start + timedelta(minutes=number)).isoformat(),
            **more,
        )

    def commit(self, number):
        return self.names.get(number) or sha(number)

    def measure(self, numbers, levels, **more):
        store(self.api, *(self.run(number, levels, **more) for number in numbers))
        self.api.work()

    def grow(self, commits, levels, every=1, **more):
        """Add commits, of which every `every`th is measured, and search once."""
        start, self.length = self.length, self.length + commits * every
        self.measure(range(start + every - 1, self.length, every), levels, **more)

    def alerts(self):
        return self.api.get("alerts", state="all")["alerts"][::-1]

    def only_alert(self):
        [alert] = self.alerts()
        return self.api.get(f"alerts/{alert['number']}")

    def export(self):
        return self.api.http.get(f"{self.api.root}/export", headers=self._admin).text

    def call(self, method, path, body=None, status=200):
        response = self.api.http.request(method, f"{self.api.root}/{path}", json=body, headers=self._admin)
        assert response.status_code == status, response.text
        return response.json()

    def decide(self, state, reason="because", number=1, status=200):
        return self.call("PUT", f"alerts/{number}/state", {"state": state, "reason": reason}, status)
