"""The runner's end of a launch: starts the fresh process and calls into it."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from typing import Any, Self

from holdpace.params import params_text
from holdpace_runners.failures import CaseError
from holdpace_runners.process.supervisor import Process
from holdpace_runners.profiling.timeline import Span
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.worker.launch import Ready
from holdpace_runners.workload.lanes import Block

_LOOK_AT_THE_PROCESS_EVERY = 0.5
# Some races show only when a copy is quicker than a launch.
_TINY = {"batch": 1, "sequence": 8, "size": 8}


class Worker:
    """It starts loading its case at once."""

    def __init__(self, case: SuiteCase) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # -P: the measured repository's files must not shadow what the worker itself imports.
            python = [case.interpreter or sys.executable, "-P", "-u"]
            command = [*python, "-m", "holdpace_runners.worker.main"]
            self._process = Process(
                command, case.root, case.timeout, variables=case.variables, channel=theirs.fileno()
            )
        self._case, self.process_id = case, self._process.id
        self._send(case.model_dump_json())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Afterwards it is stopped, until this is entered again."""
        self._process.resume()
        yield
        self._process.pause()

    def wait_until_loaded(self) -> None:
        self._receive()

    def warm_up(self, core: int | None = None) -> Ready:
        return Ready(**self._call("warm_up", core))

    def time_block(self, iterations: int, *, lead_in: bool = False) -> Block:
        return Block(**self._call("time_block", iterations, lead_in))

    def peak_memory(self) -> int | None:
        peak: int | None = self._call("peak_memory")
        return peak

    def trace(self) -> list[Span]:
        return [Span(**span) for span in self._call("trace")]

    def check(self) -> list[str]:
        """Raises if the outputs are wrong. Returns remarks. It ends the launch: call it last."""
        if not self._call("check"):
            return ["its output is not checked"]
        params = self._case.params
        tiny = {
            name: most
            for name, most in _TINY.items()
            if type(size := params.get(name)) is int and size > most
        }
        if tiny and self._case.definition.hunt_races:
            try:
                self._call("hunt_at", tiny)
            except CaseError as error:
                if error.status == "wrong_output":
                    raise
                # The case is right at its own size. It need not work, or even survive, at another.
                return [f"no race hunt at {params_text(tiny)}: {error.message}"]
        return []

    def close(self) -> None:
        self._process.close()
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, *arguments: object) -> Any:
        self._send(json.dumps([method, *arguments]))
        return self._receive()

    def _send(self, message: str) -> None:
        # If the worker has died, waiting for its answer says how.
        with suppress(OSError):
            self._connection.send_bytes(message.encode())

    def _receive(self) -> Any:
        try:
            # A child that it forked keeps the socket open, so a dead worker need not mean end of file.
            while not self._connection.poll(_LOOK_AT_THE_PROCESS_EVERY):
                if not self._process.running:
                    raise EOFError
            answer = json.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise self._process.failure() from None
        if "status" in answer:
            self._process.close()
            raise CaseError(answer["status"], answer["message"], self._process.log())
        return answer["value"]
