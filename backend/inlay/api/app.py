"""The FastAPI application."""

import importlib
import pkgutil

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response

from inlay.api import routes
from inlay.api.gate import SESSION_COOKIE, Gate
from inlay.api.responses import handle_error
from inlay.core.errors import InlayError, Problem
from inlay.runtime.resources import Resources
from inlay.service.access import Access

# Routes are tried in order, so those of every turn come first.
_MODULES = dict.fromkeys(["conversations", *(each.name for each in pkgutil.iter_modules(routes.__path__))])
_ROUTES = [
    route for name in _MODULES for route in importlib.import_module(f"{routes.__name__}.{name}").router.routes
]
_PROBLEM = {
    "description": "A problem (RFC 9457) with a stable `code`, and a `detail` that says what to do",
    "content": {"application/problem+json": {"schema": Problem.model_json_schema()}},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, object]:
        description = super().openapi()
        for operation in (each for path in description["paths"].values() for each in path.values()):
            # FastAPI describes errors of its own, which no caller gets.
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": _PROBLEM, "5XX": _PROBLEM}
        for unused in ("HTTPValidationError", "ValidationError"):
            description["components"]["schemas"].pop(unused, None)
        description["security"] = [{"token": []}, {"session": []}]
        description["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer"},
            "session": {"type": "apiKey", "in": "cookie", "name": SESSION_COOKIE},
        }
        return description


async def _nobody_is_listening(_connection: HTTPConnection, _error: Exception) -> Response:
    return Response(status_code=400)


def create_api(resources: Resources, access: Access) -> FastAPI:
    api = _Api(
        title="Inlay",
        openapi_url="/api/openapi.json",
        # The bundled documentation pages load scripts from another site.
        docs_url=None,
        redoc_url=None,
        # URLs hold sign-in links and searches, and would go to any tracer that a tool's library sets up.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
    )
    # `include_router` would analyse every route a second time, during the first request.
    api.router.routes += _ROUTES
    api.state.resources, api.state.access, api.state.draining = resources, access, False
    for kind in (InlayError, RequestValidationError, HTTPException, Exception):
        api.add_exception_handler(kind, handle_error)
    api.add_exception_handler(ClientDisconnect, _nobody_is_listening)
    api.add_middleware(Gate, resources, access, _ROUTES)
    return api
