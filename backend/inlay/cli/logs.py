"""Logs on standard error: a JSON object a line, or plain lines on a terminal.

No log holds message text or a secret. Exceptions and libraries quote whatever they were given, so of
an exception only its type and frames are kept, and of a library's message only its fixed wording.
"""

import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=not sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("inlay").setLevel(logging.INFO)
    warnings.showwarning = _log_warning
    # Python's own reports of these, and of a logging call with the wrong arguments, print the values.
    logging.raiseExceptions = False
    threading.excepthook = sys.unraisablehook = _log_uncaught


def _log_warning(
    message: Any, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any
) -> None:
    facts = {"category": category.__name__, "source": f"{filename}:{lineno}"}
    logging.getLogger(__name__).warning("Python code gave a warning", extra={"facts": facts})


def _log_uncaught(caught: Any) -> None:
    logging.getLogger(__name__).error("An exception was not caught", exc_info=caught.exc_value)


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        facts: dict[str, Any] = {}
        if record.name.partition(".")[0] in ("inlay", "inlay_ui"):
            message = record.getMessage()
            facts |= getattr(record, "facts", {})
        else:
            message = _fixed_wording(record)
            facts["source"] = f"{record.pathname}:{record.lineno}"
        error = record.exc_info[1] if record.exc_info else None
        trace = "".join(_trace(error, set())).rstrip() if error else None
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self._as_json:
            line = {
                "time": moment,
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": message,
            }
            return json.dumps({**line, **facts, **({"error": trace} if trace else {})}, default=str)
        pairs = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in facts.items())
        return f"{moment} {record.levelname} {record.name}: {message}{pairs}" + (
            f"\n{trace}" if trace else ""
        )


def _fixed_wording(record: logging.LogRecord) -> str:
    """The message with its placeholders unfilled, if the caller's source spells it out."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        code = frame.f_code
        if code.co_filename == record.pathname and any(each is record.msg for each in code.co_consts):
            return str(record.msg).strip()
    return "(withheld, since it may quote a message)"


def _trace(error: BaseException, seen: set[int]) -> list[str]:
    if id(error) in seen:
        return []
    seen.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    earlier = [
        *([cause] if cause else []),
        *(error.exceptions if isinstance(error, BaseExceptionGroup) else ()),
    ]
    # Source lines are left out: a tool's may hold a key, and a template's is an operator's prompt.
    frames = [
        f'  File "{frame.f_code.co_filename}", line {number}, in {frame.f_code.co_name}\n'
        for frame, number in traceback.walk_tb(error.__traceback__)
    ]
    number = f" (errno {error.errno})" if isinstance(error, OSError) and isinstance(error.errno, int) else ""
    return [
        *(line for each in earlier for line in _trace(each, seen)),
        "Traceback (most recent call last):\n",
        *frames,
        f"{type(error).__module__}.{type(error).__qualname__}{number}\n".removeprefix("builtins."),
    ]
