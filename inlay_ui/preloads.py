"""Tells the browser at once what a page will need, which it would otherwise find out in three more steps."""

import json
import re
from pathlib import Path

from starlette.datastructures import Headers
from starlette.types import Scope

_CONVERSATION = re.compile(r"/c/([\w-]{1,64})", re.ASCII)
# Chromium stores the code that it has compiled, but for a module it reads that back only if the module was
# preloaded as a plain script. Other browsers may not match such a preload with its module.
_IN_CHROMIUM, _ELSEWHERE = "rel=preload; as=script; crossorigin", "rel=modulepreload"


class Preloads:
    def __init__(self, client: Path) -> None:
        """`client` is the build's folder, whose route manifest names the scripts of each page."""
        [file] = client.glob("assets/manifest-*.js")
        manifest = json.loads(file.read_text("utf-8").partition("=")[2].rstrip(";"))
        self._scripts = {
            re.sub(r":\w+", "[^/]+", f"/{route.get('path', '')}/?"): [
                *route["imports"],
                manifest["entry"]["module"],
                route["module"],
            ]
            for route in manifest["routes"].values()
            if route.get("index")
        }

    def page_at(self, path: str) -> str | None:
        """The pattern of the page that has this address."""
        return next((pattern for pattern in self._scripts if re.fullmatch(pattern, path)), None)

    def links(self, scope: Scope) -> list[str]:
        """The values of a Link header."""
        how = _IN_CHROMIUM if "Chrome/" in Headers(scope=scope).get("user-agent", "") else _ELSEWHERE
        links = [f"<{script}>; {how}" for script in self._scripts.get(self.page_at(scope["path"]) or "", [])]
        if (conversation := _CONVERSATION.fullmatch(scope["path"])) and b"at=" not in scope["query_string"]:
            return [f"</api/conversations/{conversation[1]}>; rel=preload; as=fetch; crossorigin", *links]
        return links
