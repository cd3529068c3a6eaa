"""The pages as an ASGI app. Whoever mounts it checks Host, Origin and sign-in first."""

import base64
import hashlib
import re

from reflex.utils.precompressed_staticfiles import PrecompressedStaticFiles
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inlay_ui.build import COMPILED, ensure_built
from inlay_ui.handlers import Handlers
from inlay_ui.preloads import Preloads

_CLIENT = COMPILED / "build" / "client"


def create_pages(api: ASGIApp) -> ASGIApp:
    """Serves the compiled pages and their event socket. Call it once in a process, and run its lifespan."""
    ensure_built()
    preloads, handlers = Preloads(_CLIENT), Handlers(api)
    files = PrecompressedStaticFiles(
        directory=_CLIENT, html=True, encodings=["brotli", "gzip"], router=preloads.page_at
    )

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await (handlers if scope["path"].startswith("/_event") else files)(scope, receive, send)
        handlers.wanted.set()

    app = Starlette(routes=[Mount("", serve)], lifespan=handlers.lifespan)
    return _with_headers(app, _content_security_policy(), preloads)


def _content_security_policy() -> str:
    """Nothing loads from elsewhere, and the only inline scripts that run are those of the build."""
    page = (_CLIENT / "index.html").read_text("utf-8")
    scripts = re.findall(r"<script[^>]*>(.+?)</script>", page, re.DOTALL)
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in hashes)
    return (
        f"default-src 'none'; script-src 'self' {allowed}; style-src 'self' 'unsafe-inline'; "
        "font-src 'self'; img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    )


def _with_headers(app: ASGIApp, policy: str, preloads: Preloads) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                named_by_content = scope["path"].startswith("/assets/") and message["status"] == 200
                headers = MutableHeaders(scope=message)
                headers["Cache-Control"] = (
                    "private, max-age=31536000, immutable" if named_by_content else "no-cache"
                )
                headers["Content-Security-Policy"] = policy
                headers["X-Content-Type-Options"] = "nosniff"
                if links := preloads.links(scope):
                    headers["Link"] = ", ".join(links)
            await send(message)

        await app(scope, receive, send_with_headers if scope["type"] == "http" else send)

    return serve
