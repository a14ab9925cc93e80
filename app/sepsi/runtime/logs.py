"""One JSON line per event, from Sepsi and from its libraries, with no patient data."""

import logging
import sys
import threading
import traceback
from pathlib import Path

import structlog
from structlog.typing import EventDict


def _without_exception_text(logger: object, method: str, event: EventDict) -> EventDict:
    """An exception's message can quote the data that caused it, so only its place is logged."""
    details = event.pop("exc_info", None)
    if details:
        error = details if isinstance(details, BaseException) else sys.exception()
        error = details[1] if isinstance(details, tuple) else error
        if error is not None:
            event["error"] = type(error).__name__
            event["at"] = [
                f"{Path(frame.filename).name}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)[-8:]
            ]
    return event


def _first_line_only(logger: object, method: str, event: EventDict) -> EventDict:
    """Libraries go on to quote objects, queries and rows."""
    event["event"] = str(event["event"]).strip().partition("\n")[0]
    return event


def _log_crash(error: BaseException | None) -> None:
    structlog.get_logger("sepsi").critical("crashed", exc_info=error)


def configure_logs(level: str) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        _without_exception_text,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(),
            foreign_pre_chain=[*shared, _first_line_only],
        )
    )
    # Libraries log addresses and queries below this level, and those can name patients.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sepsi").setLevel(level.upper())
    logging.captureWarnings(True)
    # Python's own hooks would print the message of an exception that nothing caught.
    sys.excepthook = lambda kind, error, trace: _log_crash(error)
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = lambda details: _log_crash(details.exc_value)
