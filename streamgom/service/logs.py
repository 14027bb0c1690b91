"""The service's log: one JSON object a line, on stderr."""

import json
import logging
from datetime import UTC, datetime

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_QUIET_SECONDS = 30


class JsonFormatter(logging.Formatter):
    """Whatever a call passes as `extra` becomes a field."""

    def __init__(self, **context: str) -> None:
        super().__init__()
        self._context = context

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "logger": record.name,
            **self._context,
            **{k: v for k, v in vars(record).items() if k not in _STANDARD_ATTRIBUTES},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        # ASCII only, so no key or file name can put a control character on a terminal.
        return json.dumps(line, default=str)


class LibraryRepeats(logging.Filter):
    """Lets each of a library's messages through now and then. In an outage they come in floods."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("streamgom."):
            return True
        call = record.pathname, record.lineno
        if call in self._shown_at and 0 <= record.created - self._shown_at[call] < _QUIET_SECONDS:
            return False
        self._shown_at[call] = record.created
        return True


def configure_logs(pipeline: str, role: str, level: str = "info", **context: str) -> None:
    """`level` is streamgom's own. Libraries log only warnings: below that they print requests."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(pipeline=pipeline, role=role, **context))
    handler.addFilter(LibraryRepeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("streamgom").setLevel(level.upper())
    logging.captureWarnings(True)
