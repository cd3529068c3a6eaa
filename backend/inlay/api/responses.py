"""JSON answers, and errors as RFC 9457 problems."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from inlay.api.compat.openai.errors import error_of, is_openai, status_of
from inlay.core.errors import InlayError, Invalid, Problem, describe_field_error
from inlay.core.text import sanitize_text

logger = logging.getLogger(__name__)


class JsonResponse(Response):
    """Serializes a model in one step, which FastAPI would validate again first. Bytes are JSON already."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return content if isinstance(content, bytes) else to_json(content, inf_nan_mode="null")


def problem_of(error: BaseException) -> Problem:
    if isinstance(error, RequestValidationError):
        error = Invalid("; ".join(_describe(each) for each in error.errors()[:10]))
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, InlayError):
            return error.__cause__.problem()
        status = HTTPStatus(error.status_code)
        detail = f"{error.detail}. /api/openapi.json describes the API."
        return Problem(title=status.phrase, status=status, code=status.name.lower(), detail=detail)
    if not isinstance(error, InlayError):
        logger.error("A request failed unexpectedly", exc_info=error)
        error = InlayError("The request failed on an error in the server. Its log has the cause.")
    error.detail = sanitize_text(error.detail)
    return error.problem()


def _describe(error: Any) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not JSON: {error['ctx']['error']}"
    if error["loc"] == ("body",) and error["type"] != "value_error":
        return "The body must be a JSON object, sent with Content-Type: application/json"
    return describe_field_error({**error, "loc": error["loc"][1:]})


def problem_response(error: BaseException, path: str) -> Response:
    problem = problem_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if problem.status == 401 else getattr(error, "headers", None)
    if is_openai(path):
        return JsonResponse({"error": error_of(problem)}, status_of(problem), headers)
    return JsonResponse(problem, problem.status, headers, media_type="application/problem+json")


async def handle_error(connection: HTTPConnection, error: Exception) -> Response:
    return problem_response(error, connection.scope["path"])


async def refuse(error: InlayError, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer from a middleware, before a request or a WebSocket's handshake reaches a route."""
    await problem_response(error, scope["path"])(scope, receive, send)
