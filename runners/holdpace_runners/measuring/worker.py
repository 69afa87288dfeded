"""The runner's end of a launch: starts the fresh process and calls into it."""

import json
import sys
from multiprocessing import Pipe
from typing import Any, Self

from holdpace_runners.failures import CaseError
from holdpace_runners.measuring.lanes import Block
from holdpace_runners.measuring.launch import Ready
from holdpace_runners.measuring.process import Process
from holdpace_runners.measuring.tracing import Span
from holdpace_runners.suite.cases import SuiteCase

_LOOK_AT_THE_PROCESS_EVERY = 0.5


class Worker:
    def __init__(self, case: SuiteCase) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # -P: the measured repository's files must not shadow what the worker itself imports.
            command = [sys.executable, "-P", "-u", "-m", f"{__package__}.worker_main", str(theirs.fileno())]
            self._process = Process(command, case.root, case.timeout, pass_fds=[theirs.fileno()])
        self._introduction: bytes | None = case.model_dump_json().encode()

    def warm_up(self) -> Ready:
        return Ready(**self._call("warm_up"))

    def time_block(self, iterations: int) -> Block:
        return Block(**self._call("time_block", iterations))

    def peak_memory(self) -> int | None:
        peak: int | None = self._call("peak_memory")
        return peak

    def trace(self) -> list[Span]:
        return [Span(**span) for span in self._call("trace")]

    def check(self) -> list[str]:
        remarks: list[str] = self._call("check")
        return remarks

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()
        self._connection.close()

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            if self._introduction:
                self._connection.send_bytes(self._introduction)
                self._introduction = None
            self._connection.send_bytes(json.dumps([method, *arguments]).encode())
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
