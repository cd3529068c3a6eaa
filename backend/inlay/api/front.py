"""The outermost application: it refuses other sites, and sends each request to the API or to the pages."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from inlay.api.compat.openai.errors import is_openai
from inlay.api.gate import identify, is_open_to_strangers, is_public
from inlay.api.responses import refuse
from inlay.config.settings import Config
from inlay.core.errors import Forbidden, InlayError, Unauthorized
from inlay.service.access import Access


class Front:
    def __init__(
        self, config: Config, access: Access, api: ASGIApp, pages: ASGIApp | None, bound_host: str
    ) -> None:
        self._config = config
        self._access = access
        self._api = api
        self._api_for_other_sites = CORSMiddleware(
            api, allow_origin_regex=".*", allow_methods=["*"], allow_headers=["*"], expose_headers=["*"]
        )
        """Only requests from `allowed_origins` reach it."""
        self._pages = pages
        self._bound_host = bound_host.lower()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            assert self._pages is not None, "only the pages have a lifespan"
            await self._pages(scope, receive, send)
            return
        path: str = scope["path"]
        app = self._api
        try:
            if self._is_from_an_allowed_site(scope):
                # A browser may add the cookie unasked, and that site must act only with a token of its own.
                scope["headers"] = [header for header in scope["headers"] if header[0] != b"cookie"]
                app = self._api_for_other_sites
            elif self._pages is not None and not (
                path.startswith("/api/") or is_openai(path) or path == "/metrics" or is_public(path)
            ):
                if not is_open_to_strangers(scope, self._config.settings):
                    await identify(self._access, scope)
                app = self._pages
        except InlayError as error:
            if not isinstance(error, Unauthorized) or scope.get("method") != "GET" or path.startswith("/_"):
                await refuse(error, scope, receive, send)
                return
            wanted = f"{path}?{scope['query_string'].decode('latin-1')}".removesuffix("?")
            app = RedirectResponse("/signin" if wanted == "/" else f"/signin?next={quote(wanted)}", 303)
        await app(scope, receive, send)

    def _is_from_an_allowed_site(self, scope: Scope) -> bool:
        """False for Inlay's own pages and for programs. Any other site is refused."""
        settings, headers = self._config.settings, Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        known = ["localhost", self._bound_host, _name_in(settings.public_url or ""), *settings.allowed_hosts]
        name = _name_in(f"//{host}")
        # A page that rebinds its DNS to this server sends its own name, and never a bare address.
        if not name or not (name in known or _is_address(name)):
            raise Forbidden(
                "Inlay does not answer to this Host. Set public_url or allowed_hosts.", code="foreign_host"
            )
        if origin is None or origin.lower() in (f"http://{host}", f"https://{host}", settings.public_url):
            return False
        if origin.lower() in settings.allowed_origins and scope["path"].startswith(("/api/", "/v1/")):
            return True
        raise Forbidden(
            "Requests from another site are refused. Is public_url set, or the site in allowed_origins?",
            code="foreign_origin",
        )


@lru_cache(maxsize=64)
def _name_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


@lru_cache(maxsize=64)
def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
