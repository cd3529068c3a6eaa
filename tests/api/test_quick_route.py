"""QuickRoute stands in for FastAPI's own solver, so it must find the same arguments and errors."""

from functools import wraps
from inspect import signature
from itertools import product

import httpx
from fastapi import FastAPI, Response
from fastapi.routing import APIRoute

from inlay.api.quick_route import QuickRoute
from inlay.api.routes.conversations import router

ROUTES = [route for route in router.routes if isinstance(route, QuickRoute)]
QUERIES = [
    "",
    "limit=2&limit=3&agent=a&interrupt=yes&after_seq=0&merge=1&status=failed&pinned=false&q=",
    "limit=&agent=&interrupt=&after_seq=",
    "limit=0&limit=1.0&after_seq=%201&allow_foreign_agent=on&conversation_id=other&body=1",
]
HEADERS = [
    [("idempotency-key", "a"), ("idempotency-key", "b"), ("last-event-id", "1"), ("last-event-id", "2")],
    [("idempotency-key", ""), ("last-event-id", "")],
    [("idempotency_key", "a"), ("last_event_id", "1")],
]
BODIES = [b"", b"null", b'"{}"', b"[]", b"{}", b'{"text": "a"}', b'{"turn": "1"}', b"\xff", b"[" * 100_000]
TYPES = ["application/json", "application/json; charset=utf-8", "text/plain"]


def echo_of(endpoint):
    @wraps(endpoint)
    async def echo(context, **arguments):
        given = signature(endpoint).bind(context=None, **arguments)
        given.apply_defaults()
        return Response(repr(given.arguments))

    return echo


def echoing(route_class):
    app = FastAPI()
    app.state.resources = app.state.access = None
    app.router.routes += [
        route_class(each.path, echo_of(each.endpoint), methods=each.methods, response_model=None)
        for each in ROUTES
    ]
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://inlay")


async def test_every_route_takes_and_refuses_what_fastapi_would():
    plain = [("content-type", TYPES[0])]
    cases = [(query, plain, body) for query, body in product(QUERIES, [b"{}", b'{"text": "a"}'])]
    cases += [("", plain + headers, b'{"text": "a"}') for headers in HEADERS]
    cases += [("", plain, body) for body in BODIES]
    cases += [("", [("content-type", each)], b'{"text": "a"}') for each in TYPES]
    statuses = set()
    async with echoing(QuickRoute) as quick, echoing(APIRoute) as usual:
        for route, (query, headers, body) in product(ROUTES, cases):
            asked = *route.methods, f"{route.path.format(conversation_id='c')}?{query}"
            ours, theirs = [
                await each.request(*asked, headers=headers, content=body) for each in (quick, usual)
            ]
            assert (ours.status_code, ours.text) == (theirs.status_code, theirs.text), (asked, headers)
            statuses.add(ours.status_code)
    assert statuses >= {200, 422}
