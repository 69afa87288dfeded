"""`holdpace serve`."""

import logging
import socket
import sys
from typing import Annotated

import typer

from holdpace.errors import HoldpaceError, needs_extra

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")] = 8000,
) -> None:
    """Serve the REST API and the pages.

    The data lives in HOLDPACE_DATABASE_URL, by default a SQLite file in your data folder.
    """
    with needs_extra("server"):
        import structlog
        import uvicorn

        from holdpace.limits import Limits
        from holdpace_service.app import create_app
        from holdpace_service.background import create_worker
        from holdpace_service.outbox.worker import Context
        from holdpace_service.settings import ServiceSettings
        from holdpace_service.storage.migrate import open_database

    with open_database() as database, _listen(host, port) as listener:
        # Standard output holds only the address, so that whoever reads it need not go on reading.
        logging.basicConfig(
            level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", stream=sys.stderr
        )
        structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        settings = ServiceSettings.load()
        settings = settings.model_copy(update={"public_url": settings.public_url or address})
        server = uvicorn.Server(
            uvicorn.Config(create_app(database, Limits.load(), settings), log_config=None)
        )
        print(f"database: {database}", file=sys.stderr)
        print(address, flush=True)
        with create_worker(Context(database, settings)).running():
            server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError, ValueError) as error:
        raise HoldpaceError(f"cannot listen on {host} port {port}: {error}") from error
    # Inherited by connections. Without it, every answer on a reused connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
