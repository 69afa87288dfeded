"""Starting measured code as a fork of a process that has already done its imports. Linux only."""

import itertools
import json
import os
import signal
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from holdpace_runners.process.children import Child, StartOptions
from holdpace_runners.process.reaper import die_with_parent, watchdog
from holdpace_runners.process.supervisor import Process

_MAX_MESSAGE_BYTES = 1 << 16
_START_SECONDS = 600


class ForkServer:
    """The runner's end of a command that calls `serve_forks`. Its forks end when it does."""

    def __init__(self, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = Process(
                command, folder, _START_SECONDS, variables=variables, channel=theirs.fileno()
            )
        self._numbers = itertools.count()

    def ready(self) -> bool:
        """Wait until it has started. False if it has ended instead, or since."""
        answers = self.ask("ready") is not None
        self._process.stop_clock()
        return answers

    def fork(self, start: StartOptions) -> Child:
        """Start a child with this folder, channel and output. It has the server's code and variables."""
        return _ForkedChild(self, start)

    def ask(self, question: str, argument: object = None, files: Sequence[int] = ()) -> list[int] | None:
        """The server's answer, or None if it is gone."""
        number = next(self._numbers)
        with suppress(OSError):
            socket.send_fds(self._socket, [json.dumps([number, question, argument]).encode()], files)
            # Ctrl-C may have left an earlier answer unread.
            while message := self._socket.recv(_MAX_MESSAGE_BYTES):
                answered, *answer = json.loads(message)
                if answered == number:
                    return list(answer)
        return None

    def close(self) -> None:
        self._process.close()
        self._socket.close()


class _ForkedChild(Child):
    """A child of the server, which alone can learn its exit status."""

    def __init__(self, server: ForkServer, start: StartOptions) -> None:
        assert start.channel is not None
        self._server, self._watchdog, self.started = server, watchdog(), time.perf_counter()
        self._code: int | None = None
        output, childs_end = os.pipe()
        answer = server.ask("fork", str(start.folder), [start.channel, childs_end])
        os.close(childs_end)
        if not answer:
            os.close(output)
            raise OSError("the process that it was to be forked from has ended")
        [self.id] = answer
        self._follow(os.fdopen(output, "rb", buffering=0), start.output)

    @property
    def running(self) -> bool:
        return self._exit_code("poll") is None

    def wait(self) -> int:
        code = self._exit_code("wait")
        assert code is not None
        return code

    def _exit_code(self, question: str) -> int | None:
        if self._code is None:
            answer = self._server.ask(question, self.id)
            # The kernel kills a fork whose server has ended.
            self._code = -signal.SIGKILL if answer is None else next(iter(answer), None)
        return self._code


def serve_forks(channel: int) -> int:
    """Answer a `ForkServer`. This returns only in a new fork, with the number of that fork's channel."""
    server, codes = socket.socket(fileno=channel), dict[int, int]()
    while True:
        message, files, _, _ = socket.recv_fds(server, _MAX_MESSAGE_BYTES, 2)
        if not message:
            os._exit(0)
        number, question, argument = json.loads(message)
        answer = []
        if question == "fork":
            if not (child := _fork(server, argument, *files)):
                return files[0]
            codes.pop(child, None)
            answer = [child]
        elif question in ("poll", "wait"):
            if argument not in codes:
                ended, status = os.waitpid(argument, os.WNOHANG if question == "poll" else 0)
                if ended:
                    codes[argument] = os.waitstatus_to_exitcode(status)
            answer = [codes[argument]] if argument in codes else []
        server.send(json.dumps([number, *answer]).encode())


def _fork(server: socket.socket, folder: str, channel: int, output: int) -> int:
    """Fork, and return once the child leads its own session, so that no signal to its group is lost."""
    settled, childs_end = os.pipe()
    if child := os.fork():
        for file in (childs_end, channel, output):
            os.close(file)
        os.read(settled, 1)
        os.close(settled)
        return child
    server.close()
    os.setsid()
    die_with_parent()
    os.dup2(output, 1)
    os.dup2(output, 2)
    for file in (output, settled, childs_end):
        os.close(file)
    os.chdir(folder)
    return 0
