"""An agent that only speaks the protocol, and reports what a test tells it to."""

import secrets

from tests.support.runs import metric, result


def paired_run(work, changes, **more):
    """`changes` gives each benchmark's head rate as a share of its base rate, or the head's status."""
    rates = [1000, 1001, 999, 1000.5, 999.5, 1000]

    def paired(name, change):
        head = (
            change
            if isinstance(change, str)
            else metric(*(rate * change + 0.01 * n for n, rate in enumerate(rates)))
        )
        return result(name, head, base={"status": "ok", "metrics": [metric(*rates)]})

    results = [paired(name, change) for name, change in changes.items()]
    return {
        "commit": work["head"],
        "base_commit": work["base"],
        "max_pairs": len(rates),
        "results": results,
    } | more


class ScriptedAgent:
    def __init__(self, api, testbed="gpu", name=None, **claim):
        self._api, self._headers = api, api.token("runner")
        self._claim = {
            "agent": name or f"agent-{secrets.token_hex(2)}",
            "testbed": testbed,
            "device": "a card",
        } | claim
        self.job = self.lease = None

    def claim(self, again=False):
        self.lease = self.lease if again else secrets.token_hex(16)
        self.job = self._post("jobs/claim", self._claim)["job"]
        return self.job

    def beat(self, status=200, **fields):
        return self._post(f"jobs/{self.job['id']}/heartbeat", fields, status)

    def report(self, ending="done", status=200, **fields):
        return self._post(f"jobs/{self.job['id']}/report", {"ending": ending} | fields, status)

    def finish(self, changes, status=200, **more):
        return self.report(run=paired_run(self.job["work"], changes, **more), status=status)

    def measure(self, changes, **more):
        """Take the next job and finish it."""
        assert self.claim()["work"]["kind"] == "pair", self.job
        return self.finish(changes, **more)

    def _post(self, path, fields, status=200):
        body = {"lease": self.lease} | fields
        response = self._api.http.post(f"{self._api.root}/{path}", json=body, headers=self._headers)
        assert response.status_code == status, response.text
        return response.json()
