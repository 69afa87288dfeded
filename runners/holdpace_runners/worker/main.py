"""The worker process of one sample. It gets a case, and then answers calls to its `LoadedCase`.

The calls travel on a socket of their own, so nothing that the measured code prints can disturb them.
"""

import faulthandler
import json
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from pydantic_core import to_json

from holdpace.errors import HoldpaceError
from holdpace.failures import recognise
from holdpace.text import one_line
from holdpace_runners.devices.base import DeviceError
from holdpace_runners.failures import CaseError
from holdpace_runners.process.reaper import die_with_parent
from holdpace_runners.suite.cases import SuiteCase
from holdpace_runners.worker.loaded_case import LoadedCase


def serve(connection: Connection) -> None:
    """Load the case and answer calls, until the first failure."""
    case = SuiteCase.model_validate_json(connection.recv_bytes())
    sys.path[:0] = [*case.import_folders(), str(case.root)]
    try:
        loaded = LoadedCase(case)
        connection.send_bytes(to_json({"value": None}))
        while True:
            method, *arguments = json.loads(connection.recv_bytes())
            connection.send_bytes(to_json({"value": getattr(loaded, method)(*arguments)}))
    except Exception as error:
        if not isinstance(error, CaseError) or error.__cause__:
            traceback.print_exc()
        failure = _as_failure(error)
        connection.send_bytes(to_json({"status": failure.status, "message": failure.message}))


def _as_failure(error: Exception) -> CaseError:
    """The status and message for an exception of the measured code."""
    if isinstance(error, CaseError):
        return error
    if isinstance(error, HoldpaceError):
        return CaseError("setup_error", one_line(str(error), 1000))
    text = f"{type(error).__name__}: {error}"
    if known := recognise(text):
        return CaseError(*known)
    first_line = one_line(text.partition("\n")[0], 400)
    return CaseError("kernel_error" if isinstance(error, DeviceError) else "crash", first_line)


if __name__ == "__main__":
    faulthandler.enable()
    die_with_parent()
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
