"""The agent's loop: send what waits, look at the device, claim a job, see it through."""

import os
import secrets
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

from holdpace.api.jobs import Assignment, Claim, Heartbeat, Offer, Report
from holdpace.client import Client, RefusedError, UnexpectedAnswerError, UnreachableError
from holdpace.errors import HoldpaceError
from holdpace.text import one_line
from holdpace_runners.agent.health import HealthCheck
from holdpace_runners.agent.job_checkouts import AgentFolders
from holdpace_runners.agent.job_process import JobProcess
from holdpace_runners.agent.job_protocol import AgentSetup, JobOrder, JobResult
from holdpace_runners.agent.locks import lock_device, lock_free_folder
from holdpace_runners.agent.spool import Spool
from holdpace_runners.devices.base import DeviceInfo
from holdpace_runners.paired.checkouts import cache_folder, digest
from holdpace_runners.process.confinement import without_token

_POLL_SECONDS = 2
_LONGEST_BETWEEN_HEARTBEATS = 5
_TICK_SECONDS = 0.05
# How long `--once` waits for a service that is away: to claim, and at most to report.
_PATIENCE_TO_CLAIM = 5
_PATIENCE_TO_REPORT = 60
# A rate limit counts the last minute.
_PATIENCE_WITH_A_RATE_LIMIT = 65
_DEVICE_TAKEN = "another agent on this machine is using the device"


def agent_client() -> Client:
    """A client that tries each call once, and briefly: the agent has its own pace for trying again."""
    return Client.from_environment(retry=False, timeout=15)


class AgentLoop:
    """Takes one job after another from the service, and runs each in a process of its own."""

    def __init__(
        self,
        client: Client,
        claim: Claim,
        setup: AgentSetup,
        device: DeviceInfo,
        say: Callable[[str], object],
        *,
        once: bool,
    ) -> None:
        self._client, self._claim, self._setup, self._device = client, claim, setup, device
        self._say, self._once, self._health = say, once, HealthCheck(setup, waits_for_cpu=not once)
        self._spool = Spool(client, say)
        self._home = cache_folder() / "agents" / digest(f"{client.url} {client.project} {claim.testbed}")
        self._stopping = self._has_met_the_service = False
        self._last_note = ""
        self._patience_to_report = 0.0

    def run(self) -> bool:
        """Until it is stopped, or with `once` for one job. False if that leaves something undone."""
        for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if each == signal.SIGTERM or signal.getsignal(each) is not signal.SIG_IGN:
                signal.signal(each, self._stop)
        started = time.monotonic()
        while not self._stopping:
            try:
                self._spool.send()
                worked = self._take_a_job()
            except UnreachableError as error:
                is_wrong_address = isinstance(error, UnexpectedAnswerError) and not self._has_met_the_service
                patience = _PATIENCE_WITH_A_RATE_LIMIT if error.status == 429 else _PATIENCE_TO_CLAIM
                if is_wrong_address or (self._once and time.monotonic() - started > patience):
                    if is_wrong_address or not self._spool.waiting():
                        raise
                    self._note(str(error))
                    return self._all_is_reported()
                self._note(f"{error}. Trying again")
                worked = False
            except RefusedError as error:
                raise HoldpaceError(
                    f"{error}\nAn agent needs HOLDPACE_PROJECT, and in HOLDPACE_TOKEN a token of it "
                    "with the role runner"
                ) from error
            else:
                started = time.monotonic()
                if self._once and not self._stopping and self._claim.unavailable != _DEVICE_TAKEN:
                    return self._finish() and not self._claim.unavailable
            if not worked:
                self._sleep(_POLL_SECONDS)
        self._all_is_reported()
        return True

    def _take_a_job(self) -> bool:
        with ExitStack() as scope:
            # An idle agent holds the device only for as long as it asks.
            deadline = time.monotonic() + _POLL_SECONDS
            while (device_lock := lock_device(self._device, scope)) is None and time.monotonic() < deadline:
                time.sleep(_TICK_SECONDS)
            if device_lock is None:
                self._ask(_DEVICE_TAKEN)
                return False
            folder, folder_lock = lock_free_folder(self._home, scope)
            folders = AgentFolders(folder)
            obstacle = self._health.obstacle(folders)
            if self._stopping or (job := self._ask(obstacle)) is None:
                return False
            folders.empty_scratch()
            order = JobOrder(
                job=job, setup=self._setup, folder=folder, git_variables=without_token(os.environ)
            )
            if report := self._see_through(order, [device_lock, folder_lock]):
                self._spool.put(job.id, report)
            self._claim.lease, self._last_note = secrets.token_hex(16), ""
            self._patience_to_report = min(job.lease_seconds, _PATIENCE_TO_REPORT)
            self._health.doubt()
            with suppress(UnreachableError, RefusedError):
                self._spool.send()
            if not self._stopping:
                folders.prune(self._setup.cache_bytes)
            return True

    def _ask(self, obstacle: str | None) -> Assignment | None:
        """The lease stays until it has got a job, so that a claim whose answer was lost loses no job."""
        self._claim.unavailable = one_line(obstacle, 1000) if obstacle else None
        job = self._client.send("POST", "jobs/claim", self._claim, Offer).job
        self._has_met_the_service = True
        if obstacle:
            self._note(f"Taking no job: {obstacle}")
            if job:
                self._spool.put(job.id, Report(lease=self._claim.lease, ending="released"))
                self._claim.lease = secrets.token_hex(16)
            return None
        if job is None:
            self._note("There is no job" if self._once else "Waiting for a job")
        return job

    def _see_through(self, order: JobOrder, locks: Sequence[int]) -> Report | None:
        """None if the job is no longer this agent's."""
        job, work = order.job, order.job.work
        self._say(
            one_line(f"Job {job.id}: {work.kind} of {work.head[:12]} on {work.branch}, attempt {job.attempt}")
        )
        next_beat = 0.0
        with closing(JobProcess(order, locks)) as attempt:
            while attempt.running and not self._stopping:
                if time.monotonic() >= next_beat:
                    next_beat = time.monotonic() + min(job.lease_seconds / 4, _LONGEST_BETWEEN_HEARTBEATS)
                    if not self._is_still_ours(job, attempt):
                        return None
                time.sleep(_TICK_SECONDS)
        # A scheduler signals the benchmarks too, and their end is then no result.
        outcome = JobResult(ending="released") if self._stopping else attempt.outcome()
        outcome.error = outcome.error and one_line(outcome.error, 4000)
        self._say(f"Job {job.id}: {outcome.ending}" + (f": {outcome.error}" if outcome.error else ""))
        return Report(lease=self._claim.lease, log=attempt.log, **dict(outcome))

    def _is_still_ours(self, job: Assignment, attempt: JobProcess) -> bool:
        beat = Heartbeat(lease=self._claim.lease, progress=attempt.progress, log=attempt.log)
        try:
            self._client.call("POST", f"jobs/{job.id}/heartbeat", beat.model_dump_json().encode())
        except (UnreachableError, RefusedError) as error:
            if isinstance(error, RefusedError) and error.status in (404, 409):
                self._say(f"Job {job.id}: stopped, as {error}")
                return False
            self._note(f"{error}. Measuring goes on")
        return True

    def _finish(self) -> bool:
        deadline = time.monotonic() + self._patience_to_report
        while self._spool.waiting() and not self._stopping and time.monotonic() < deadline:
            self._sleep(1)
            with suppress(UnreachableError):
                self._spool.send()
        return self._all_is_reported()

    def _all_is_reported(self) -> bool:
        if self._spool.waiting():
            self._say(f"A report waits in {self._spool.folder}. The agent sends it when it next starts.")
        return not self._spool.waiting()

    def _note(self, text: str) -> None:
        """A state is told once, however long it lasts."""
        if text != self._last_note:
            self._say(text)
        self._last_note = text

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._stopping and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS)

    def _stop(self, *_: object) -> None:
        self._stopping = True
