"""One log on standard error, ours and the libraries': JSON lines, or text on a terminal."""

import logging
import sys
import threading
from contextlib import suppress

import stamina
import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from holdpace_service.operating.redaction import redact, safe_traceback


def start_logging() -> None:
    steps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.ExceptionRenderer(lambda caught: safe_traceback(caught[1])),
        _redact_values,
        structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
    ]
    structlog.configure(
        steps,
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _StandardError(),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.INFO, handlers=[_Forward()], force=True)
    logging.getLogger("alembic.runtime.plugins").setLevel(logging.WARNING)
    logging.captureWarnings(True)
    log = structlog.get_logger()
    stamina.instrumentation.set_on_retry_hooks(
        [lambda retry: log.warning("trying again", call=retry.name, cause=type(retry.caused_by).__name__)]
    )
    sys.excepthook = lambda _kind, error, _frames: log.critical("crashed", exc_info=error)
    threading.excepthook = lambda crash: log.critical("a thread crashed", exc_info=crash.exc_value)


def _redact_values(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    return {
        name: value if value is None or isinstance(value, int | float) else redact(str(value))
        for name, value in event.items()
    }


class _StandardError:
    def msg(self, line: str) -> None:
        # A log on a full disk must stop neither a request nor the worker.
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")

    info = warning = error = critical = msg


class _Forward(logging.Handler):
    """The records of uvicorn, httpx2, Alembic and the rest."""

    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.INFO), logging.CRITICAL)
        error = record.exc_info[1] if record.exc_info else None
        structlog.get_logger().log(level, record.getMessage().strip(), logger=record.name, exc_info=error)
