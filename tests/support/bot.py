"""The bot at work, on a forge's double."""

from datetime import UTC, datetime

from sqlalchemy import update

from holdpace_service.outbox.tables import outbox
from tests.support.agents import ScriptedAgent


class Bot:
    """A project that is connected to a forge's double, with the tip of its default branch measured."""

    def __init__(self, api, stage):
        self.api, self.stage, self.admin = api, stage, api.token("admin")
        self.call("PUT", "forge", stage.access.model_dump(exclude_none=True))
        api.work()
        self.agent = ScriptedAgent(api)
        self.agent.report(run={"commit": self.agent.claim()["work"]["head"], "results": []})

    def call(self, method, path, body=None, status=200):
        response = self.api.http.request(method, f"{self.api.root}/{path}", json=body, headers=self.admin)
        assert response.status_code == status, response.text
        return response.json()

    def send(self, webhook):
        return self.api.http.post(
            f"{self.api.root}/forge/webhook", content=webhook.body, headers=webhook.headers
        )

    def settle(self):
        """Deliver the forge's webhooks, and do what follows from them."""
        self.api.work(0)
        while self.stage.webhooks:
            assert self.send(self.stage.webhooks.pop(0)).status_code == 200
            if not self.stage.webhooks:
                self.api.work(0)

    def poll(self):
        """Let the time pass until the next poll and every retry, with no webhook."""
        self.stage.webhooks.clear()
        with self.api.database.writing() as connection:
            connection.execute(update(outbox).values(due_at=datetime.now(UTC)))
        self.api.work(0)

    def open(self, branch="topic", fork=False):
        head = self.stage.push(branch, {f"{branch}.py": "1"}, fork=fork)
        self.number = self.stage.open_pull_request(branch, fork=fork)
        self.settle()
        return head

    def push(self, branch="topic", **options):
        head = self.stage.push(branch, {}, **options)
        self.settle()
        return head

    def retarget(self, branch):
        self.stage.retarget(self.number, branch)
        self.settle()

    def declare(self, *testbeds):
        named = [each if isinstance(each, dict) else {"name": each} for each in testbeds]
        self.call("PUT", "testbeds", {"testbeds": named})
        self.settle()

    def measure(self, changes, agent=None, **more):
        job = (agent or self.agent).measure(changes, **more)
        self.settle()
        return job

    def say(self, body, by="maintainer"):
        self.stage.comment(self.number, body, by=by)
        self.settle()

    @property
    def comment(self):
        [only] = [each for each in self.stage.comments(self.number) if each.by == "bot"]
        return only
