"""A route that looks only at the parameters which a request gives.

FastAPI works through each declared one on every request, which takes a seventh of the time to open a chat.
"""

import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from inlay.api.responses import JsonResponse


class QuickRoute(APIRoute):
    """For async endpoints with optional single-valued parameters, plain dependencies and at most one body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        explain = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                arguments = await _arguments(self.dependant, request)
            except (ValueError, RecursionError):
                return await explain(request)
            answer = await self.endpoint(**arguments)
            return answer if isinstance(answer, Response) else JsonResponse(answer, self.status_code or 200)

        return handle


async def _arguments(dependant: Dependant, request: Request) -> dict[str, Any]:
    """Raises ValueError for a request that is not plainly valid."""
    given = [(field, request.path_params[field.alias]) for field in dependant.path_params]
    for fields, values in (
        (dependant.query_params, request.query_params),
        (dependant.header_params, request.headers),
    ):
        given += [(field, values[field.alias]) for field in fields if field.alias in values]
    for field in dependant.body_params:
        if request.headers.get("content-type") != "application/json":
            raise ValueError
        given.append((field, json.loads(await request.body())))
    arguments = {}
    for field, value in given:
        arguments[field.name], errors = field.validate(value, as_string=isinstance(value, str))
        if errors:
            raise ValueError
    if dependant.http_connection_param_name:
        arguments[dependant.http_connection_param_name] = request
    for each in dependant.dependencies:
        assert each.name and each.call
        arguments[each.name] = await each.call(**await _arguments(each, request))
    return arguments
