"""Ports on loopback, and an application of this process on one of them."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(app, drain=True, **config):
    """Gives the address. Without `drain`, the end does not wait for open connections."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, **config))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit, server.force_exit = True, not drain
            thread.join()
