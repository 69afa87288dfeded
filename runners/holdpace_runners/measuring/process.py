"""A child process that cannot outlive its time, and whose output cannot fill the memory."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from holdpace_runners.failures import CaseError, diagnose, recognise

_KEPT_AT_EACH_END = 1 << 20


class Process:
    """It leads a process group of its own, and the whole group ends with it.

    `output` has at least the first `keep_bytes` of what it printed, uncut.
    """

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        timeout: float,
        *,
        variables: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        keep_bytes: int = 0,
    ) -> None:
        self._timeout, self.timed_out, self._closed = timeout, False, False
        self._start, self._end = bytearray(), bytearray()
        self._keep_bytes, self.output = keep_bytes, bytearray()
        self.started = time.perf_counter()
        try:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | dict(variables or {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise CaseError("setup_error", f"cannot start {command[0]}: {error}") from error
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.id, self._time_left = self._child.pid, timeout
        self._timer: threading.Timer | None = None
        self.resume()

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def pause(self) -> None:
        """Stop the whole group, and its clock."""
        if self._timer:
            self._timer.cancel()
            self._timer, self._time_left = None, self._time_left - (time.monotonic() - self._resumed)
            self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        if self._timer is None:
            self._signal(signal.SIGCONT)
            self._resumed, self._timer = time.monotonic(), threading.Timer(self._time_left, self._time_out)
            self._timer.daemon = True
            self._timer.start()

    def wait(self) -> int:
        # With a timeout of its own, Popen.wait would poll, and round a wall time up to its next look.
        return self._child.wait()

    def close(self) -> None:
        self.pause()
        self._signal(signal.SIGKILL)
        self._child.wait()
        self._closed = True
        # A daemon that left the group may hold the pipe for ever.
        self._reader.join(timeout=2)

    def log(self) -> str:
        cut = b"\n[... cut ...]\n" if len(self._end) >= _KEPT_AT_EACH_END else b""
        return (self._start + cut + self._end).decode(errors="replace")

    def failure(self) -> CaseError:
        """Why it ended badly, from its log and its exit status."""
        code = self.wait()
        self.close()
        if self.timed_out:
            known = recognise(self.log())
            clue = f": {known[1]}" if known else ""
            return CaseError("timeout", f"not finished after {self._timeout:g} s{clue}", self.log())
        ending = (
            f"exit status {code}" if code >= 0 else f"ended by signal {-code} ({signal.strsignal(-code)})"
        )
        if code == -signal.SIGKILL:
            ending += ", which is how Linux ends a process when the host's memory runs out"
        failure = diagnose(self.log(), "crash", ending)
        failure.short_of_memory |= code == -signal.SIGKILL
        return failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _time_out(self) -> None:
        self.timed_out = True
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        # Once the group is gone, its id may be given to somebody else.
        if not self._closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.id, number)

    def _read(self) -> None:
        assert self._child.stdout
        with self._child.stdout as pipe:
            while chunk := pipe.read(1 << 16):
                if len(self.output) < self._keep_bytes:
                    self.output += chunk
                if len(self._start) < _KEPT_AT_EACH_END:
                    self._start += chunk
                else:
                    self._end += chunk
                    del self._end[:-_KEPT_AT_EACH_END]
