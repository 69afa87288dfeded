"""An agent measures the default branch. The service has what got slower confirmed and bisected."""

import subprocess
import sys
import time
from pathlib import Path

from demo_parts.processes import holdpace
from holdpace.api.alerts import Alert, Alerts
from holdpace.api.jobs import Jobs
from holdpace.client import Client
from holdpace.statistics import MIN_HISTORY

# The service rests for 5 s between two searches.
_SETTLED_SECONDS = 7
_LONGEST_SECONDS = 900


def fill_history(commits: list[str], agent: subprocess.Popen[str], log: Path) -> list[Alert]:
    client = Client.from_environment()
    holdpace("jobs", "add", *commits)
    started = busy_at = time.monotonic()
    told = 0
    while time.monotonic() - busy_at < _SETTLED_SECONDS:
        if agent.poll() is not None or time.monotonic() - started > _LONGEST_SECONDS:
            sys.exit(f"The agent did not finish.\n{log.read_text()}")
        jobs = client.get("jobs", Jobs).jobs
        if (ended := sum(job.ended for job in jobs)) < len(jobs):
            busy_at = time.monotonic()
        if ended > told:
            print(f"{(told := ended)} of {len(jobs)} jobs", file=sys.stderr, flush=True)
        time.sleep(1)
    # Late enough for the release report to know each series' noise.
    holdpace("tidy", "tag", "v1.0", commits[MIN_HISTORY - 1])
    holdpace("tidy", "tag", "v1.1", commits[-1])
    for alert in client.get("alerts", Alerts).alerts:
        if alert.worst.benchmark == "tokenize":
            reason = "Prompts of one length let the GPU replay a graph."
            holdpace("alerts", "set", str(alert.number), "accepted", "--reason", reason)
    return client.get("alerts", Alerts, state="all").alerts
