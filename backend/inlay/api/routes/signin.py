"""Signing in from a browser."""

from fastapi import APIRouter, Response
from starlette.responses import PlainTextResponse, RedirectResponse

from inlay.api.gate import SESSION_COOKIE
from inlay.api.parameters import Called
from inlay.service import accounts

router = APIRouter(include_in_schema=False)


@router.get("/signin")
async def explain() -> Response:
    return PlainTextResponse("Open a sign-in link. An operator makes one with `inlay user link NAME`.")


@router.get("/signin/link")
async def open_link(called: Called, token: str = "") -> Response:
    response = RedirectResponse("/", 303)
    secure = (called.resources.config.settings.public_url or "").startswith("https:")
    session = await accounts.redeem_link(called.resources, token)
    response.set_cookie(
        SESSION_COOKIE, session, max_age=accounts.SESSION_LASTS_S, httponly=True, secure=secure
    )
    return response
