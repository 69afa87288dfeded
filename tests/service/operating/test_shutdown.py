import json
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from sqlalchemy import select

from holdpace_service.outbox.tables import outbox
from tests.support.service import Service
from tests.support.uploads import numbered_run
from tests.support.waiting import eventually

# The service, with a background task that lasts until a file exists.
WITH_A_LONG_TASK = """
import os, time
from holdpace.cli.main import main
from holdpace_service.operating.tasks import HANDLERS, Handler, TaskKind

def wait(context, task):
    while not os.path.exists("go"):
        time.sleep(0.01)

HANDLERS[TaskKind.prune] = Handler(wait, recurring=True)
main()
"""


def is_closed(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_request_and_a_task_in_flight_are_finished_before_exit_0(sqlite_api, tmp_path, stop):
    api, body = sqlite_api, json.dumps(numbered_run(1)).encode()

    def held():
        with api.database.reading() as connection:
            return connection.scalars(select(outbox.c.kind).where(outbox.c.holder.is_not(None))).all()

    command = [sys.executable, "-c", WITH_A_LONG_TASK]
    with Service(str(api.database), command, cwd=tmp_path, log=subprocess.PIPE) as service:
        address = ("127.0.0.1", urlsplit(service.url).port)
        eventually(lambda: "prune" in held())
        with socket.create_connection(address) as sender, sender.makefile("rb") as answer:
            sender.sendall(
                f"POST {api.root}/runs HTTP/1.1\r\nHost: x\r\n"
                f"Authorization: {api.headers['Authorization']}\r\n"
                f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            )
            assert b" 100 " in answer.readline()
            service.process.send_signal(stop)
            eventually(lambda: is_closed(address))
            sender.sendall(body)
            assert b"HTTP/1.1 201" in answer.read()
        with service.process.stderr as log:
            assert any("Finished server process" in line for line in log)
            assert "prune" in held()
            (tmp_path / "go").touch()
            assert json.loads(log.readlines()[-1])["event"] == "stopped"
        assert service.process.wait(60) == 0
    assert held() == []
    assert api.get("runs/upload-1")["id"] == "upload-1"
