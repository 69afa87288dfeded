"""`holdpace serve` in a process of its own, forked from one that has done its imports.

That saves two seconds a start, for the tests that start it again and again.
"""

import multiprocessing
import os
import sys

from holdpace.cli.main import main
from tests.support.service import Service

_forks = multiprocessing.get_context("forkserver")
_IMPORTS = """pytest uvicorn psycopg alembic.command holdpace.cli.main holdpace_service.app
    holdpace_service.background holdpace_service.operating.logs"""
_forks.set_forkserver_preload(_IMPORTS.split())


def _run(arguments, env, output, log):
    os.environ.clear()
    os.environ.update(env)
    sys.stdout = os.fdopen(os.dup(output.fileno()), "w")
    if log:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    sys.argv = ["holdpace", *arguments]
    main()


class _Process(_forks.Process):
    """As much of `Popen` as a `Service` uses."""

    def wait(self, timeout=None):
        self.join(timeout)
        assert self.exitcode is not None, "the service did not stop"
        return self.exitcode


class ForkedService(Service):
    def _launch(self, arguments):
        reader, writer = _forks.Pipe(duplex=False)
        with reader, writer:
            process = _Process(target=_run, args=[arguments, self._env, writer, self._log and self._log.name])
            process.start()
            return process, os.fdopen(os.dup(reader.fileno()))
