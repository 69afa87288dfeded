"""The service's one log on standard error, libraries included: JSON lines, or text on a terminal."""

import logging
import sys
import threading

import stamina
import structlog
from structlog.stdlib import ProcessorFormatter
from structlog.typing import EventDict, WrappedLogger

from holdpace_service.operating.redaction import redact, safe_traceback


def start_logging() -> None:
    """Send all log records, warnings and uncaught exceptions to standard error, with secrets hidden."""
    structlog.configure(
        [ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(_formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    # Or a record that cannot be written would be printed as it came, with its secrets.
    logging.raiseExceptions = False
    logging.getLogger("alembic.runtime.plugins").setLevel(logging.WARNING)
    logging.captureWarnings(True)
    log = structlog.get_logger()
    stamina.instrumentation.set_on_retry_hooks(
        [lambda retry: log.warning("trying again", call=retry.name, cause=type(retry.caused_by).__name__)]
    )
    sys.excepthook = lambda _kind, error, _frames: log.critical("crashed", exc_info=error)
    threading.excepthook = lambda crash: log.critical("a thread crashed", exc_info=crash.exc_value)


def _formatter() -> ProcessorFormatter:
    return ProcessorFormatter(
        foreign_pre_chain=[structlog.stdlib.add_logger_name],
        processors=[
            ProcessorFormatter.remove_processors_meta,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.processors.ExceptionRenderer(lambda caught: safe_traceback(caught[1])),
            _redact_values,
            structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
        ],
    )


def _redact_values(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    return {
        name: value if value is None or isinstance(value, int | float) else redact(str(value).strip())
        for name, value in event.items()
    }
