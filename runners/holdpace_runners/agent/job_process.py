"""The agent's end of a job's process."""

import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError

from holdpace.limits import Limits
from holdpace.text import cut_middle, one_line, strip_colours
from holdpace_runners.agent.env_allowlist import allowed_variables
from holdpace_runners.agent.job_protocol import JobOrder, JobResult

_SECONDS_TO_STOP = 20


class JobProcess:
    """One attempt at a job, in a process of its own. `progress` is the last line that it logged.

    The process shares `locks`, so that they outlast a killed agent until the device is free.
    """

    def __init__(self, order: JobOrder, locks: Sequence[int]) -> None:
        self.progress, self._log, self._answer = "", "", b""
        self._max_log_bytes = min(Limits.load().max_message_bytes, 1 << 20)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.job_main"],
            env=allowed_variables(order.setup.passed) | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=locks,
            start_new_session=True,
        )
        self._readers = [
            threading.Thread(target=read, daemon=True) for read in (self._read_log, self._read_answer)
        ]
        for reader in self._readers:
            reader.start()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(order.model_dump_json().encode() + b"\n")
            self._process.stdin.flush()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def log(self) -> str:
        return cut_middle(self._log, self._max_log_bytes)

    def close(self) -> None:
        """Ask the process to stop, by ending its input, and kill it if it does not."""
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        for reader in self._readers:
            reader.join(_SECONDS_TO_STOP)

    def result(self) -> JobResult:
        """What the process answered, or a retry if it died without an answer. Call `close` first."""
        try:
            return JobResult.model_validate_json(self._answer)
        except ValidationError:
            error = f"the job's process ended with status {self._process.returncode}: {self.progress}"
            return JobResult(ending="retry", error=error)

    def _read_log(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            for data in pipe:
                line = one_line(strip_colours(data.decode(errors="replace").rstrip().expandtabs()), 4000)
                self._log += line + "\n"
                if len(self._log) > 4 * self._max_log_bytes:
                    self._log = cut_middle(self._log, 2 * self._max_log_bytes)
                self.progress = one_line(line.strip()) or self.progress
                with suppress(OSError):
                    print(f"  {line}", file=sys.stderr, flush=True)

    def _read_answer(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            self._answer = pipe.read()
