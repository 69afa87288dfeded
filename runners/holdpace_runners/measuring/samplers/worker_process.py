"""The parent's end of a worker: starting it, calling its `LoadedCase`, and making a sample of the answers."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from typing import Any, Self

import numpy as np

from holdpace.params import params_text
from holdpace.schema import Conditions
from holdpace.statistics.robust import median
from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.samples import Reading, Sample
from holdpace_runners.process.supervisor import Process
from holdpace_runners.profiling.timeline import Span
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.worker.loaded_case import WarmUpResult
from holdpace_runners.workload.lanes import Block

_POLL_SECONDS = 0.5
# Some races show only when a copy is quicker than a launch.
_TINY_SIZES = {"batch": 1, "sequence": 8, "size": 8}


class WorkerProcess:
    """A fresh process that holds one case. It starts loading at once; calls raise `CaseError` if it fails."""

    def __init__(self, case: SuiteCase) -> None:
        self._connection, workers_end = Pipe()
        with workers_end:
            # -P: the measured repository's files must not shadow what the worker itself imports.
            python = [case.interpreter or sys.executable, "-P", "-u"]
            command = [*python, "-m", "holdpace_runners.worker.main"]
            self._process = Process(
                command, case.root, case.timeout, variables=case.variables, channel=workers_end.fileno()
            )
        self._case, self.process_id = case, self._process.id
        self._send(case.model_dump_json())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Let the worker run within the block. Afterwards it is paused until the next such block."""
        self._process.resume()
        yield
        self._process.pause()

    def wait_until_loaded(self) -> None:
        self._receive()

    def warm_up(self, core: int | None = None) -> WarmUpResult:
        return WarmUpResult(**self._call("warm_up", core))

    def time_block(self, iterations: int, *, lead_in: bool = False) -> Block:
        return Block(**self._call("time_block", iterations, lead_in))

    def peak_memory(self) -> int | None:
        peak: int | None = self._call("peak_memory")
        return peak

    def trace(self) -> list[Span]:
        return [Span(**span) for span in self._call("trace")]

    def check(self) -> list[str]:
        """Check the outputs, raise if they are wrong, and return remarks. Call it last: it may unload."""
        if not self._call("check"):
            return ["its output is not checked"]
        params = self._case.params
        tiny = {
            name: tiny_size
            for name, tiny_size in _TINY_SIZES.items()
            if type(size := params.get(name)) is int and size > tiny_size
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
            while not self._connection.poll(_POLL_SECONDS):
                if not self._process.running:
                    raise EOFError
            answer = json.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise self._process.failure() from None
        if "status" in answer:
            self._process.close()
            raise CaseError(answer["status"], answer["message"], self._process.log())
        return answer["value"]


def sample_of(
    warmed_up: WarmUpResult, blocks: Sequence[Block], peak_memory: int | None, conditions: Conditions | None
) -> Sample:
    """The sample of one worker: its rate, latencies, start-up times and peak memory."""
    rates = [warmed_up.items / block.seconds_each for block in blocks]
    latencies = [latency for block in blocks for latency in block.latencies]
    readings = {
        "rate": Reading(median(rates), warmed_up.unit, "higher", rates),
        **{f"latency_p{p}": Reading(float(np.percentile(latencies, p)), "s") for p in (50, 90, 99)},
        "first_iteration": Reading(warmed_up.first_iteration, "s"),
        "load_time": Reading(warmed_up.load_time, "s"),
    }
    if peak_memory is not None:
        readings["peak_memory"] = Reading(peak_memory, "B")
    remarks = [] if warmed_up.steady else ["still getting faster when the warm-up ran out of time"]
    return Sample(readings, conditions, remarks)
